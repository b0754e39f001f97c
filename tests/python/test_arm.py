"""Whole models on the arm64 build under qemu, against this machine's build."""

import json
import subprocess

import numpy as np
import pytest

import dunnock
from contract import FLOAT16_BOUND, assert_among_peers, assert_close, assert_within_steps
from tflite.oracle import LiteRT

pytestmark = pytest.mark.arm

CORES = ["cortex-a53", "cortex-a76", "max"]
SHAPES = {
    "ppocr_v2_cls": {"x": (1, 3, 48, 192)},
    "ppocr_v3_det": {"x": (1, 3, 96, 128)},
    "silero_vad": {"input": (1, 576)},
}
INTEGERS = {"sr": 16000}
NOT_EXACT = {"softmax", "normalize", "fft", "attention"}
"""Kinds of step that round differently from level to level, as float products do."""


def inputs_for(session, shapes):
    random = np.random.default_rng(0)
    feeds = {}
    for port in session.inputs:
        shape = shapes.get(port.name) or [size if isinstance(size, int) else 1 for size in port.shape or ()]
        if port.dtype.kind == "f":
            values = random.uniform(-1, 1, shape)
        elif port.dtype.itemsize == 1:
            values = random.integers(0, 256, shape)
        else:
            values = np.full(shape, INTEGERS[port.name]) if port.name in INTEGERS else random.integers(0, 200, shape)
        feeds[port.name] = np.asarray(values).astype(port.dtype)
    return feeds


@pytest.fixture
def on_arm(root, tmp_path):
    def run(core, command, path, feeds, *options):
        for i, (name, array) in enumerate(feeds.items()):
            np.save(tmp_path / f"{i}.npy", array)
            options += ("-i", f"{name}={tmp_path}/{i}.npy")
        emulator = [
            "qemu-aarch64",
            "-L",
            root / "build/compilers/aarch64-linux-gnu/usr/aarch64-linux-gnu",
            "-cpu",
            core,
        ]
        program = root / "build/arm64/bin/dunnock"
        return json.loads(subprocess.check_output([*emulator, program, command, path, "--json", *options]))

    def outputs(core, path, feeds, *options):
        report = run(core, "run", path, feeds, "-o", tmp_path / "out", *options)
        return [np.load(output["file"]) for output in report["outputs"]]

    outputs.plan = lambda core, path, *options: run(core, "inspect", path, {}, "--plan", *options)
    return outputs


def last_exact_tensor(path, operators, feeds):
    """The last of the model's small integers that only integer operators lead to, and its value."""
    for name in [name for operator in operators for name in operator.outputs][:-13:-1]:
        session = dunnock.Session(path, outputs=[name], shapes={key: array.shape for key, array in feeds.items()})
        if session.outputs[0].dtype in (np.int8, np.uint8, np.int16):
            steps = session.plan()["steps"]
            if not any(step["kind"] in NOT_EXACT or "f32" in step["kernel"] for step in steps):
                return name, session.run(feeds)[name]
    return None, None


def check(on_arm, path, core):
    session = dunnock.Session(path)
    feeds = inputs_for(session, SHAPES.get(path.stem, {}))
    if path.stem == "one_vscode_while":  # only the way past its loop is valid
        feeds = {name: np.full_like(array, 100) for name, array in feeds.items()}
    expected = session.run(feeds)
    quantized = "int" in path.stem
    exact, value = last_exact_tensor(path, session.operators, feeds) if quantized else (None, None)
    names = list(dict.fromkeys([*expected, *filter(None, [exact])]))
    options = [word for name in names if exact for word in ("--output", name)]
    actual = dict(zip(names, on_arm(core, path, feeds, *options), strict=True))
    if exact:
        np.testing.assert_array_equal(actual[exact], value)
    for i, (port, (name, ours)) in enumerate(zip(session.outputs, expected.items(), strict=True)):
        if "dynrange" in path.stem or path.stem == "yamnet":  # floats are quantized on the way, where a last bit counts
            peer = LiteRT(path.read_bytes()).run(list(feeds.values()))[i]
            assert_among_peers([actual[name]], [[ours], [peer]], step=0, name=name)
        elif port.quantization:
            assert_within_steps(actual[name], ours, name=name)
        else:
            assert_close(
                actual[name], ours, **({"bound": FLOAT16_BOUND} if ours.dtype == np.float16 else {}), name=name
            )


@pytest.mark.parametrize("core", CORES)
@pytest.mark.parametrize("name", ["mlperf_vww_int8", "mlperf_resnet8_float", "kws_dscnn_int16x8", "dtln_lstm_int8"])
def test_small_models_agree_on_every_core(on_arm, data, name, core):
    check(on_arm, data / "models" / f"{name}.tflite", core)


@pytest.mark.full
def test_every_model_agrees(on_arm, data, subtests):
    for i, path in enumerate(sorted((data / "models").iterdir())):
        with subtests.test(path.name):
            check(on_arm, path, CORES[i % len(CORES)])


def check_float16(on_arm, path):
    session = dunnock.Session(path)
    shapes = SHAPES.get(path.stem, {})
    feeds = inputs_for(session, shapes)
    actual = on_arm("cortex-a76", path, feeds, "--precision", "fp16")
    for ours, (name, expected) in zip(actual, session.run(feeds).items(), strict=True):
        assert_close(ours, expected, bound=FLOAT16_BOUND, name=name)


def test_float16_is_native_where_the_core_has_it(on_arm, data):
    path = data / "models" / "face_landmark_fp16.tflite"
    for core, mark in (("cortex-a76", " f16"), ("cortex-a53", "has no fp16")):
        assert mark in json.dumps(on_arm.plan(core, path, "--precision", "fp16"))
    check_float16(on_arm, path)


def test_float16_leaves_the_narrow_layers_alone_whose_errors_would_grow(on_arm, data):
    check_float16(on_arm, data / "models" / "mobilenet_v1_025_224_float.tflite")


@pytest.mark.full
def test_every_model_that_rounds_to_float16_keeps_its_bound(on_arm, data, subtests):
    for path in sorted((data / "models").iterdir()):
        shapes = [f"--shape={name}={'x'.join(map(str, dims))}" for name, dims in SHAPES.get(path.stem, {}).items()]
        # The branch that silero_vad takes is only planned when it runs.
        if path.stem == "silero_vad" or " f16" in json.dumps(
            on_arm.plan("cortex-a76", path, "--precision=fp16", *shapes)
        ):
            with subtests.test(path.name):
                check_float16(on_arm, path)
