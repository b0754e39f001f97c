"""The public models, whole, on OpenCL against the CPU."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dunnock
from contract import FLOAT16_BOUND, FLOAT32_BOUND, largest_difference, relative_l2

pytestmark = pytest.mark.filterwarnings("ignore:OpenCL has no GPU")

MODELS = sorted(path.name for path in Path(os.environ.get("DUNNOCK_TEST_DATA", ""), "models").glob("*"))
QUICK = {"mlperf_resnet8_int8.tflite", "mnist.onnx", "one_vscode_while.circle", "dtln_stage1_float.tflite"}
SHAPES = {"ppocr_v2_cls.onnx": (1, 3, 48, 192), "ppocr_v3_det.onnx": (1, 3, 160, 224), "silero_vad.onnx": (1, 576)}


def is_image(shape: tuple[int, ...]) -> bool:
    return len(shape) == 4 and min(sorted(shape)[2:]) >= 28 and (shape[1] in (1, 3) or shape[3] in (1, 3))


def make_input(data: Path, info: dunnock.TensorInfo, shape: tuple[int, ...] | None) -> np.ndarray:
    shape = shape or tuple(size if isinstance(size, int) else 1 for size in info.shape or ())
    if info.name == "sr":
        return np.array(16000)
    if is_image(shape):
        planar = shape[3] > 3
        photo = Image.open(data / "inputs" / "grace_hopper.bmp").resize(shape[:1:-1] if planar else shape[2:0:-1])
        pixels = np.asarray(photo)[None, :, :, : shape[1 if planar else 3]].transpose(
            (0, 3, 1, 2) if planar else range(4)
        )
    else:
        pixels = np.random.default_rng(0).integers(0, 256, shape)
    if info.dtype.kind == "f":
        return np.ascontiguousarray(pixels / 128 - 1, info.dtype).reshape(shape)
    return np.ascontiguousarray(
        pixels.astype(int) - (128 if info.dtype in (np.int8, np.int16) else 0), info.dtype
    ).reshape(shape)


def compare(data: Path, name: str, precision: str, bound: float) -> None:
    path = data / "models" / name
    session = dunnock.Session(path, backends="opencl,cpu", precision=precision)
    # The CPU quantizes the activations of a dynamic-range model, and the GPU does not.
    cpu = dunnock.Session(path, backends="reference" if "dynrange" in name else "cpu")
    inputs = [make_input(data, info, SHAPES.get(name) if i == 0 else None) for i, info in enumerate(cpu.inputs)]
    for _ in range(2):  # the second time, with any state that the first left
        for info, actual, expected in zip(
            cpu.outputs, session.run(inputs).values(), cpu.run(inputs).values(), strict=True
        ):
            if info.quantization:
                assert largest_difference(actual, expected) <= 2, info.name
            else:
                assert relative_l2(actual, expected) <= (max(bound, 1e-3) if actual.dtype == np.float16 else bound), (
                    info.name
                )
    assert not [warning for warning in session.warnings if "passed over" in warning]
    backends = [step["backend"] for step in session.plan()["steps"]]
    assert backends.count("opencl") >= 0.95 * len(backends) or not is_image(inputs[0].shape)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.full) for name in MODELS]
)
def test_agrees_with_the_cpu(data, name):
    compare(data, name, "fp32", FLOAT32_BOUND)


def test_fp16_is_within_its_bound(data):
    compare(data, "mlperf_resnet8_float.tflite", "fp16", FLOAT16_BOUND)
