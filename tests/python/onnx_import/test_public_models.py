"""The public ONNX models, against ONNX Runtime."""

import wave

import numpy as np
import onnx
import pytest
from PIL import Image, ImageDraw

import dunnock
from contract import FLOAT16_BOUND, QUANTIZED_INPUTS, assert_among_peers, assert_close
from onnx_import.graphs import fallbacks, float_products, integers, normal, open_peer

SLOW_REFERENCE = ["cpu", pytest.param("reference", marks=pytest.mark.full)]


def photo(data, height, width, name="grace_hopper.bmp"):
    """uint8 [1, height, width, 3]."""
    return np.asarray(Image.open(data / "inputs" / name).convert("RGB").resize((width, height)))[None]


def planes(data, height, width, scale=1.0, shift=0.0):
    return photo(data, height, width).transpose(0, 3, 1, 2).astype(np.float32) * scale + shift


def page(height, width):
    """Dark words on white, from -1 to 1."""
    image = Image.new("RGB", (width, height), "white")
    ImageDraw.Draw(image).text((6, 8), "Dunnock\nreads\nwords", "black", font_size=22)
    return np.asarray(image, np.float32).transpose(2, 0, 1)[None] / 128 - 1


def speech(data):
    """Some seconds of words and silence at 16 kHz."""
    parts = []
    for name in ("yes", "silence", "no", "yes"):
        with wave.open(str(data / "inputs" / f"{name}_1000ms.wav")) as file:
            parts.append(np.frombuffer(file.readframes(file.getnframes()), np.int16))
    return np.concatenate(parts).astype(np.float32) / 32768


# For each model, the inputs that one session gets in turn.
FLOAT_MODELS = {
    "basic_pitch": lambda data: [speech(data)[None, :43844, None]],
    "magika_v3_3": lambda data: [integers(np.int32, batch, 2048, low=0, high=256) for batch in (1, 2)],
    "mnist": lambda data: [planes(data, 28, 28)[:, :1]],
    "ppocr_v2_cls": lambda data: [page(48, 192), normal(3, 3, 48, 100)],
    "ppocr_v3_det": lambda data: [page(160, 224), page(96, 64)],
    "yolox_nano": lambda data: [planes(data, 416, 416)],
    "yunet_n_320": lambda data: [planes(data, 320, 320)],
}


def open_both(data, name, backend):
    path = data / "models" / f"{name}.onnx"
    return dunnock.Session(path, backends=[backend]), open_peer(path), open_peer(path, optimize=True)


def assert_stays_on(backend, session):
    assert backend == "reference" or not fallbacks(session)


@pytest.mark.parametrize("backend", SLOW_REFERENCE)
@pytest.mark.parametrize("name", FLOAT_MODELS)
def test_float_models(data, name, backend):
    session, plain, optimized = open_both(data, name, backend)
    for x in FLOAT_MODELS[name](data):
        feeds = {session.inputs[0].name: x}
        results = zip(session.run(feeds).items(), plain.run(None, feeds), optimized.run(None, feeds), strict=True)
        for (output, actual), expected, peer in results:
            assert_close(actual, expected, peer=peer, name=output)
        assert_stays_on(backend, session)


@pytest.mark.parametrize("backend", SLOW_REFERENCE)
def test_a_float16_model(data, backend):
    session, peer, _ = open_both(data, "squeezenet_fp16", backend)
    feeds = {"data_0": planes(data, 224, 224, 1, -118).astype(np.float16)}
    assert_close(*session.run(feeds).values(), *peer.run(None, feeds), bound=FLOAT16_BOUND)
    assert_stays_on(backend, session)


@pytest.mark.parametrize("backend", SLOW_REFERENCE)
def test_a_model_with_no_opset(data, backend):
    """No peer loads it, so this is its arithmetic in NumPy: four convolutions and a pixel shuffle."""
    path = data / "models" / "super_resolution.onnx"
    x = planes(data, 224, 224, 1 / 255)[:, :1]
    weights = [onnx.numpy_helper.to_array(w) for w in onnx.load(path).graph.initializer]
    y = x[0]
    for i, (kernel, bias) in enumerate(zip(weights[::2], weights[1::2], strict=True)):
        margin = kernel.shape[-1] // 2
        padded = np.pad(np.maximum(y, 0) if i else y, [(0, 0), (margin, margin), (margin, margin)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, kernel.shape[2:], (1, 2))
        y = np.tensordot(kernel, windows, [(1, 2, 3), (0, 3, 4)]) + bias[:, None, None]
    session = dunnock.Session(path, backends=[backend])
    assert_close(*session.run([x]).values(), y.reshape(3, 3, 224, 224).transpose(2, 0, 3, 1).reshape(1, 1, 672, 672))
    assert_stays_on(backend, session)


@pytest.mark.parametrize("backend", SLOW_REFERENCE)
def test_a_qdq_model_runs_on_integer_kernels(data, backend):
    session, *peers = open_both(data, "mobilenet_v2_qdq_int8", backend)
    names = ["grace_hopper.bmp", "chelsea_cat.png", "coffee.png", "astronaut.png"]
    images = [np.roll(photo(data, 224, 224, names[i % 4]), i // 4 * 9, 2) for i in range(QUANTIZED_INPUTS)]
    feeds = [{session.inputs[0].name: image} for image in images]
    actual = [next(iter(session.run(feed).values())) for feed in feeds]
    assert_among_peers(actual, [[peer.run(None, feed)[0] for feed in feeds] for peer in peers], step=1 / 256)
    assert_stays_on(backend, session)
    assert not float_products(session)


@pytest.mark.parametrize("backend", SLOW_REFERENCE)
@pytest.mark.parametrize(("rate", "samples"), [(16000, 576), (8000, 288)])
def test_a_voice_detector_over_100_calls(data, backend, rate, samples):
    session, peer, _ = open_both(data, "silero_vad", backend)
    audio = speech(data)[:: 16000 // rate][: 100 * samples].reshape(100, 1, samples)
    states = [np.zeros((2, 1, 128), np.float32)] * 2
    ours, theirs = [], []
    for chunk in audio:
        feeds = [{"input": chunk, "state": state, "sr": np.array(rate)} for state in states]
        results = list(session.run(feeds[0]).values()), peer.run(None, feeds[1])
        (probability, states[0]), (expected, states[1]) = results
        assert_close(states[0], states[1], name="state")
        ours.append(probability)
        theirs.append(expected)
    assert_close(np.array(ours), np.array(theirs))
    assert min(ours) < 0.1 < 0.9 < max(ours)
    assert_stays_on(backend, session)
