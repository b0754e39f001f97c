"""Convolutions, pools, resizing and sampling, over more options than the standard's tests have."""

import numpy as np
import pytest

from onnx_import.graphs import (
    Stored,
    assert_agrees,
    check,
    check_with_the_standard,
    floats,
    integers,
    ints,
    load,
    make_model,
    node,
    normal,
)

SEEDS = range(24)


def random_window(seed, dilated=True):
    """(image size, kernel, attributes) in one to three dimensions."""
    rng = np.random.default_rng(seed)
    rank = 1 + seed % 3
    kernel = rng.integers(1, 4, rank)
    attributes = {"strides": rng.integers(1, 4, rank).tolist()}
    if seed % 4 == 3:
        attributes["auto_pad"] = ["SAME_UPPER", "SAME_LOWER", "VALID"][seed // 4 % 3]
        attributes["strides"] = np.minimum(attributes["strides"], kernel).tolist()
    else:
        attributes["pads"] = rng.integers(0, np.tile(kernel, 2)).tolist()
        if dilated:
            attributes["dilations"] = rng.integers(1, 3, rank).tolist()
    return rng.integers(5, 10, rank).tolist(), kernel.tolist(), attributes


@pytest.mark.parametrize("seed", SEEDS)
def test_conv(seed):
    image, kernel, attributes = random_window(seed)
    groups = [1, 2, 6, 1, 3][seed % 5]
    weights = Stored(normal(12, 6 // groups, *kernel))
    check("Conv", normal(2, 6, *image), weights, Stored(normal(12)), group=groups, **attributes)


@pytest.mark.parametrize("seed", SEEDS)
def test_conv_transpose(seed):
    image, kernel, attributes = random_window(seed)
    groups = [1, 2, 6, 1, 3][seed % 5]
    if seed % 2 == 0:
        attributes["output_padding"] = [stride - 1 for stride in attributes["strides"]]
    weights = Stored(normal(6, 12 // groups, *kernel))
    check("ConvTranspose", normal(2, 6, *image), weights, Stored(normal(12)), group=groups, **attributes)


@pytest.mark.parametrize("auto_pad", ["NOTSET", "SAME_UPPER", "SAME_LOWER"])
def test_conv_transpose_to_a_given_size(auto_pad):
    weights = Stored(normal(2, 3, 4, 3))
    check("ConvTranspose", normal(1, 2, 5, 4), weights, strides=[2, 2], output_shape=[11, 6], auto_pad=auto_pad)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("ceil_mode", [0, 1])
@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("MaxPool", {}),
        ("MaxPool", {"outputs": 2}),
        ("MaxPool", {"outputs": 2, "storage_order": 1}),
        ("AveragePool", {}),
        ("AveragePool", {"count_include_pad": 1}),
        ("LpPool", {"p": 3}),
    ],
)
def test_pools(op, options, ceil_mode, seed):
    image, kernel, attributes = random_window(seed)
    check(op, normal(2, 3, *image), kernel_shape=kernel, ceil_mode=ceil_mode, **attributes, **options)


def test_max_pool_takes_the_first_of_equal_elements_and_never_padding():
    x = integers(np.uint8, 1, 2, 5, 5, high=1)
    check("MaxPool", x, kernel_shape=[2, 3], pads=[1, 1, 1, 1], outputs=2)


@pytest.mark.parametrize(
    "target", [[None, floats(1, 1, 2, 0.7)], [None, None, ints(2, 3, 4, 13)]], ids=["scales", "sizes"]
)
@pytest.mark.parametrize(
    "transform", ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
@pytest.mark.parametrize(
    "mode",
    [
        *({"nearest_mode": rounding} for rounding in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")),
        {"mode": "linear"},
        {"mode": "cubic"},
        {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
    ],
    ids=str,
)
def test_resize(mode, transform, target):
    check("Resize", normal(2, 3, 7, 10), *target, coordinate_transformation_mode=transform, **mode)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    ("shape", "sizes"),
    [((2, 3, 5), (2, 3, 12)), ((1, 5, 6, 3), (1, 8, 4, 3)), ((1, 2, 3, 4, 5), (1, 2, 6, 6, 3)), ((3, 4), (4, 9))],
)
@pytest.mark.parametrize("antialias", [0, 1])
def test_resize_any_axes(shape, sizes, mode, antialias):
    options = {"antialias": antialias} if mode != "nearest" else {}
    check_with_the_standard("Resize", normal(*shape), None, None, ints(*sizes), mode=mode, **options)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_bytes(mode):
    check("Resize", integers(np.uint8, 1, 2, 5, 6), None, floats(1, 1, 2, 3), mode=mode, steps=int(mode == "linear"))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [0, 1])
def test_grid_sample_far_outside_the_image(mode, padding_mode, align_corners):
    operands = [normal(2, 3, 5, 6), normal(2, 4, 7, 2) * 2]
    check("GridSample", *operands, mode=mode, padding_mode=padding_mode, align_corners=align_corners)


REGIONS = np.array([[1, 2, 9, 14], [-6, -3, 5, 4], [10, 3, 40, 30], [4, 4, 4.5, 4.2]], np.float32)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("sampling_ratio", [0, 2])
@pytest.mark.parametrize("transform", ["half_pixel", "output_half_pixel"])
def test_roi_align(mode, sampling_ratio, transform):
    options = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5, "coordinate_transformation_mode": transform}
    images = np.array([0, 1, 1, 0])
    check("RoiAlign", normal(2, 3, 9, 11), REGIONS, images, mode=mode, sampling_ratio=sampling_ratio, **options)


def test_max_roi_pool():
    regions = np.column_stack([[0, 1, 1, 0], REGIONS]).astype(np.float32)
    check("MaxRoiPool", normal(2, 3, 9, 11), regions, pooled_shape=[3, 2], spatial_scale=0.5)


def test_deform_conv_with_groups_strides_and_a_mask():
    operands = [normal(2, 4, 6, 7), Stored(normal(6, 2, 3, 2)), normal(2, 24, 3, 6), normal(6), normal(2, 12, 3, 6)]
    options = {"group": 2, "offset_group": 2, "strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 1]}
    check_with_the_standard("DeformConv", *operands, kernel_shape=[3, 2], **options)


def test_group_norms_between_convolutions_need_no_transposes():
    nodes = [
        node("Conv", ["x", "w"], ["a"]),
        node("GroupNormalization", ["a", "six", "six"], ["b"], num_groups=2),
        node("Conv", ["b", "w"], ["c"]),
        node("Reshape", ["c", "grouped"], ["d"]),  # As PyTorch spells it.
        node("InstanceNormalization", ["d", "three", "three"], ["e"]),
        node("Shape", ["c"], ["shape"]),
        node("Reshape", ["e", "shape"], ["f"]),
        node("Conv", ["f", "w"], ["y"]),
    ]
    constants = {"w": normal(6, 6, 2, 2), "six": normal(6), "three": normal(3), "grouped": np.int64([0, 3, -1])}
    feeds = {"x": normal(2, 6, 7, 9)}
    model = make_model(nodes, feeds, ["y"], constants)
    assert_agrees(model, feeds)
    image_copies = [step for step in load(model).plan()["steps"] if step["kind"] == "copy" and step["bytes"] > 500]
    assert len(image_copies) == 2  # At the input and output.
