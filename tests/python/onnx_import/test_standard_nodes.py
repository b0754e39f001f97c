"""The node tests that come with the ONNX standard."""

import warnings

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

import dunnock
from onnx_import.graphs import BACKENDS, run

# The cases in scope that do not pass, each with its cause.
KNOWN_FAILURES = {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "it counts what ceil_mode adds as padding; PyTorch and ONNX Runtime do not"
    ),
    "test_dft_inverse": "it expects a rounding error of 1.9e-7 where the true result is 0",
    "test_dft_inverse_opset19": "it expects a rounding error of 1.9e-7 where the true result is 0",
    **{
        f"test_logsoftmax_small_log_probability_{dtype}_axis_{axis}_expanded{version}": (
            "the graph takes log(1 + tiny), and in its own type that sum is 1"
        )
        for dtype in ("float32", "float64")
        for axis in (0, 1, -1)
        for version in ("", "_ver18")
    },
}

TYPES_IN_SCOPE = {onnx.helper.np_dtype_to_tensor_dtype(np.dtype(code)) for code in "?bBhHiIlLefd"} | {
    TensorProto.BFLOAT16
}
RANDOM = ("Bernoulli", "Multinomial", "Random")
RANDOM_DROPOUTS = {f"test_training_dropout{variant}" for variant in ("", "_default", "_default_mask", "_mask")}


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def is_in_scope(case):
    """The default domain on plain numeric and boolean tensors, without sequences, optionals or random numbers."""
    graph = case.model.graph
    excluded = (*RANDOM, "Sequence", "Optional", "ImageDecoder")
    return (
        all(value.type.tensor_type.elem_type in TYPES_IN_SCOPE for value in (*graph.input, *graph.output))
        and not any(
            node.domain or any(word in node.op_type for word in excluded)
            for node in nodes_of(graph)
            if node.op_type != "ReverseSequence"
        )
        and case.name not in RANDOM_DROPOUTS
    )


with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # The generators overflow and divide by zero on purpose.
    ALL_CASES = collect_testcases(None)
CASES = [case for case in ALL_CASES if is_in_scope(case)]


def as_arrays(values):
    return [numpy_helper.to_array(x) if isinstance(x, TensorProto) else np.asarray(x) for x in values]


def assert_matches(case, actual, expected):
    """As the standard's own runner compares."""
    for got, want in zip(actual, as_arrays(expected), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind in "biu":
            np.testing.assert_array_equal(got, want)
        else:
            rtol = max(case.rtol, 2**-6) if want.dtype.name == "bfloat16" else case.rtol
            np.testing.assert_allclose(got.astype(np.float64), want.astype(np.float64), rtol=rtol, atol=case.atol)


def parameter(case):
    cause = KNOWN_FAILURES.get(case.name)
    return pytest.param(case, id=case.name, marks=[pytest.mark.xfail(reason=cause)] if cause else [])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("case", [parameter(case) for case in CASES])
def test_passes(case, backend):
    for inputs, outputs in case.data_sets:
        assert_matches(case, run(case.model, as_arrays(inputs), backend), outputs)


@pytest.mark.parametrize("case", [parameter(case) for case in CASES if len(case.model.graph.input) > 1])
def test_passes_with_stored_parameters(case):
    """Real models keep weights, scales and axes in the file, which takes other paths than having them as inputs."""
    inputs, outputs = case.data_sets[0]
    first, *rest = as_arrays(inputs)
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    model.graph.initializer.extend(map(numpy_helper.from_array, rest, [x.name for x in model.graph.input[1:]]))
    assert_matches(case, run(model, [first]), outputs)


def test_known_failures_are_real_cases_and_under_two_percent():
    assert set(KNOWN_FAILURES) <= {case.name for case in CASES}
    assert len(KNOWN_FAILURES) <= 0.02 * len(CASES)


def test_cases_out_of_scope_are_refused_as_unsupported():
    for case in ALL_CASES:
        if not is_in_scope(case):
            inputs = as_arrays(case.data_sets[0][0]) if case.name in RANDOM_DROPOUTS else []  # The rest do not load.
            with pytest.raises(dunnock.UnsupportedError):
                run(case.model, inputs)
