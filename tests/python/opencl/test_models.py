"""The public models, whole, on OpenCL against the CPU."""

import os
import wave
from collections.abc import Sequence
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
TAKE_BYTES, TAKE_SOUND = ("yolox", "yunet"), ("yamnet", "basic_pitch", "silero")
BOUNDS = {"fp32": FLOAT32_BOUND, "fp16": FLOAT16_BOUND}


def is_image(shape: tuple[int, ...]) -> bool:
    return len(shape) == 4 and min(sorted(shape)[2:]) >= 28 and (shape[1] in (1, 3) or shape[3] in (1, 3))


def photo(data: Path, shape: tuple[int, ...]) -> np.ndarray:
    planar = shape[3] > 3
    image = Image.open(data / "inputs" / "grace_hopper.bmp").resize(shape[:1:-1] if planar else shape[2:0:-1])
    pixels = np.asarray(image, float)[None, :, :, : shape[1 if planar else 3]]
    return pixels.transpose(0, 3, 1, 2) if planar else pixels


def speech(data: Path, shape: tuple[int, ...]) -> np.ndarray:
    """From its loudest sample on, and round again."""
    with wave.open(str(data / "inputs" / "yes_1000ms.wav")) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
    return np.resize(np.roll(samples, -int(samples.argmax())), shape) / 256 + 128


def noise(shape: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, shape)


def as_input(values: np.ndarray, info: dunnock.TensorInfo) -> np.ndarray:
    """`values` are from 0 to 255."""
    if info.name == "sr":
        return np.array(16000)
    if info.dtype.kind == "f":
        return np.array(values / 128 - 1, info.dtype, order="C")
    return np.array(values - (128 if info.dtype in (np.int8, np.int16) else 0), info.dtype, order="C")


def make_feeds(data: Path, name: str, infos: Sequence[dunnock.TensorInfo]) -> dict[str, list[np.ndarray]]:
    """Noise, and what the model is meant for if that is a picture or a sound."""
    shapes = [tuple(size if isinstance(size, int) else 1 for size in info.shape or ()) for info in infos]
    shape = shapes[0] = SHAPES.get(name, shapes[0])
    feeds = {"noise": [as_input(noise(s), info) for s, info in zip(shapes, infos, strict=True)]}
    others = feeds["noise"][1:]
    if is_image(shape):
        feeds["photo"] = [as_input(photo(data, shape), infos[0]), *others]
    if name.startswith(TAKE_BYTES):
        feeds["unscaled photo"] = [np.array(photo(data, shape), infos[0].dtype, order="C"), *others]
    if name.startswith(TAKE_SOUND):
        feeds["speech"] = [as_input(speech(data, shape), infos[0]), *others]
    return feeds


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.full) for name in MODELS]
)
def test_agrees_with_the_cpu(data: Path, name: str) -> None:
    path = data / "models" / name
    sessions = {precision: dunnock.Session(path, backends="opencl,cpu", precision=precision) for precision in BOUNDS}
    # The CPU quantizes the activations of a dynamic-range model, and the GPU does not.
    cpu = dunnock.Session(path, backends="reference" if "dynrange" in name else "cpu")
    feeds = make_feeds(data, name, cpu.inputs)
    for kind, inputs in [*feeds.items(), ("noise again", feeds["noise"])]:  # each with any state that the last left
        expected = cpu.run(inputs)
        for precision, session in sessions.items():
            for info, actual in zip(cpu.outputs, session.run(inputs).values(), strict=True):
                context = f"{info.name} in {precision}, on {kind}"
                if info.quantization:
                    assert largest_difference(actual, expected[info.name]) <= 2, context
                else:
                    rounding = 1e-3 if actual.dtype == np.float16 else 0
                    assert relative_l2(actual, expected[info.name]) <= max(BOUNDS[precision], rounding), context
    for session in sessions.values():
        assert not [warning for warning in session.warnings if "passed over" in warning]
        backends = [step["backend"] for step in session.plan()["steps"]]
        assert backends.count("opencl") >= 0.95 * len(backends) or "photo" not in feeds
