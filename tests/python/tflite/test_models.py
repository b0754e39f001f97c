"""Published models, whole, under the numerical contract."""

import re
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

import dunnock
from bench import engines
from contract import INT16_INPUT_REACH, QUANTIZED_INPUTS, assert_among_peers, assert_close

from .oracle import KERNEL_SETS, XNNPACK, LiteRT, assert_all_on_cpu, gives, matches, rng, values
from .writer import Model

STREAMING_CALLS = 100
STREAMING = [
    "dtln_lstm_int8",
    "keyword_svdf_scrambled_int8",
    "microwakeword_okay_nabu_int8",
    "mnist_lstm_float",
    "mnist_lstm_int8",
]
SMALL = [
    "dtln_stage1_float",
    "kws_basic_lstm_int8",
    "kws_dscnn_int16x8",
    "micro_speech_int8",
    "mlperf_anomaly_float",
    "mlperf_anomaly_int8",
    "mlperf_kws_dscnn_dynrange",
    "mlperf_kws_dscnn_int8",
    "mlperf_resnet8_float",
    "mlperf_resnet8_int8",
    "mlperf_vww_float",
    "mlperf_vww_int8",
    "person_detect_int8",
    "speech_recognition_float",
    "text_classification_float",
    "one_circle_plus_sample",
    "one_vscode_test_onnx",
    "speech_recognition_early",
]
LARGE = [
    "blazeface_short_fp16",
    "deeplabv3_257_float",
    "face_landmark_fp16",
    "hand_landmark_lite_fp16",
    "mobilenet_v1_025_224_float",
    "mobilenet_v2_int8",
    "mobilenet_v2_uint8",
    "movenet_lightning_int8",
    "palm_detection_lite_fp16",
    "selfie_segmentation_fp16",
    "ssd_mobilenet_v1_uint8",
    "ssd_mobilenet_v3_int8",
    "style_transfer_int8",
    "yamnet",
    "yolox_nano_dynrange",
]
PHOTOS = ["grace_hopper.bmp", "chelsea_cat.png", "coffee.png", "astronaut.png"]


def path_of(data, name):
    return max((data / "models").glob(f"{name}.*"))  # The TFLite one, where there are both.


def for_litert(path):
    """The model, with what LiteRT refuses put right: Circle's identifier, and the quantized axis of a vector."""
    model = Model.read(path)
    model.root.version = 3
    for tensor in model.root.subgraphs[0].tensors:
        if tensor.quantization and tensor.shape is not None and len(tensor.shape) == 1:
            tensor.quantization.quantizedDimension = 0
    return bytes(model)


def in_openvino(path, runs):
    engines.OpenVino.start()
    ports = [engines.Port("", array.dtype, array.shape) for array in runs[0]]
    engine = engines.OpenVino(path, engines.Model(path, ports, []), 1)
    return [engine.run(dict(enumerate(inputs))) for inputs in runs]


def up_to(path, operator):
    """The model, with the result of one of its operators as its output."""
    model = Model.read(path)
    graph = model.root.subgraphs[0]
    graph.outputs, model.root.signatureDefs = graph.operators[operator].outputs, None
    return model


def as_input(image, info, low=0.0, high=1.0):
    """Pixels, as an 8-bit input stores them or scaled to a range."""
    shape = info.default_shape
    first = shape[1] == 3
    height, width = shape[2:] if first else shape[1:3]
    pixels = np.asarray(image.convert("L" if shape[3] == 1 else "RGB").resize((width, height), Image.BILINEAR))
    pixels = (pixels.transpose(2, 0, 1) if first else pixels).reshape(shape).astype(np.float32)
    if info.dtype.kind == "f":
        return np.ascontiguousarray(low + pixels * ((high - low) / 255))
    return (pixels + np.iinfo(info.dtype).min).astype(info.dtype)


def sample(data, info, number):
    """A part of a photo for an image, and noise for anything else."""
    shape = info.default_shape
    if len(shape) == 4 and sorted(shape)[2] >= 32 and min(shape[1], shape[3]) <= 3:
        image = Image.open(data / "inputs" / PHOTOS[number % len(PHOTOS)])
        margins = rng.integers(0, 40, 4)
        return as_input(image.crop(np.append(margins[:2], image.size - margins[2:]).tolist()), info)
    if info.dtype == np.int16:
        return values(shape, info.dtype, -INT16_INPUT_REACH, INT16_INPUT_REACH)
    if info.quantization:
        return values(shape, info.dtype, np.iinfo(info.dtype).min // 2, np.iinfo(info.dtype).max // 2)
    return values(shape, info.dtype, 0, 1000) if info.dtype.kind == "i" else values(shape, low=-1, high=1)


def output_steps(model):
    """For each output: 1 if it is quantized, the scale if the model dequantizes it, and otherwise 0."""
    graph = schema.ModelT.InitFromPackedBuf(model, 0).subgraphs[0]
    sources = {op.outputs[0]: op.inputs[0] for op in graph.operators if len(op.inputs) == len(op.outputs) == 1}

    def scale(index):
        quantization = graph.tensors[index].quantization
        return quantization.scale[0] if quantization and quantization.scale is not None else 0

    return [1 if scale(index) else scale(sources.get(index, index)) for index in graph.outputs]


def assert_agrees(data, name, backend, calls):
    path = path_of(data, name)
    session, model = dunnock.Session(path, backends=[backend]), for_litert(path)
    is_quantized = re.search("int8|int16|dynrange|yamnet", name)
    runs = [[sample(data, info, i) for info in session.inputs] for i in range(calls)]
    ours = [list(session.run(inputs).values()) for inputs in runs]
    if backend == "cpu":
        assert_all_on_cpu(session)

    # Only XNNPACK has MediaPipe's operators.
    kernel_sets = [XNNPACK] if b"Convolution2DTransposeBias" in model else KERNEL_SETS
    peers = [
        list(map(LiteRT(model, kernels).run, runs)) for kernels in (kernel_sets if is_quantized else kernel_sets[-1:])
    ]
    if "int16" in name:  # LiteRT's kernel sets all have the same int16 kernels.
        peers.append(in_openvino(path, runs))
    for i, (info, step) in enumerate(zip(session.outputs, output_steps(model), strict=True)):
        actual, *expected = ([outputs[i] for outputs in engine] for engine in (ours, *peers))
        if is_quantized:
            assert_among_peers(actual, expected, step=step, name=info.name)
        else:
            for one, right in zip(actual, expected[0], strict=True):
                assert_close(one, right, name=info.name)


def test_every_published_model_is_tested(data):
    found = {path.stem for path in (data / "models").iterdir() if path.suffix in (".tflite", ".circle")}
    assert found == {*STREAMING, *SMALL, *LARGE, "one_vscode_while"}


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("name", SMALL)
def test_small_model(data, name, backend):
    assert_agrees(data, name, backend, QUANTIZED_INPUTS)


@pytest.mark.parametrize("name", LARGE)
def test_large_model_on_a_few_inputs(data, name):
    assert_agrees(data, name, "cpu", 2)


@pytest.mark.full
@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("name", LARGE)
def test_large_model(data, name, backend):
    assert_agrees(data, name, backend, QUANTIZED_INPUTS)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("name", STREAMING)
def test_streaming(data, name, backend):
    assert_agrees(data, name, backend, STREAMING_CALLS)


def test_a_model_that_is_fed_its_own_state(data):
    path = path_of(data, "dtln_stage1_float")
    session, peer = dunnock.Session(path), LiteRT(path.read_bytes())
    ours = theirs = np.zeros(session.inputs[1].shape, np.float32)
    for _ in range(STREAMING_CALLS):
        spectrum = values((1, 1, 257), low=0, high=1)
        (mask, ours), (expected, theirs) = session.run([spectrum, ours]).values(), peer.run([spectrum, theirs])
        assert_close(mask, expected)


@pytest.mark.parametrize("name", ["mobilenet_v2_int8", "mobilenet_v2_uint8"])
def test_known_photos(data, name):
    session = dunnock.Session(path_of(data, name))
    for photo, label in zip(PHOTOS, [653, 286, 968], strict=False):
        (scores,) = session.run([as_input(Image.open(data / "inputs" / photo), session.inputs[0])]).values()
        assert scores.argmax() == label


def test_an_ssd_finds_the_cat(data):
    session = dunnock.Session(path_of(data, "ssd_mobilenet_v1_uint8"))
    photo = as_input(Image.open(data / "inputs/chelsea_cat.png"), session.inputs[0])
    _, classes, scores, _ = session.run([photo]).values()
    assert (data / "inputs/coco_labels.txt").read_text().splitlines()[int(classes[0, 0])] == "cat"
    assert scores[0, 0] > 0.5


def test_a_person_is_detected(data):
    session = dunnock.Session(path_of(data, "person_detect_int8"))
    for photo, label in [("person.bmp", 1), ("no_person.bmp", 0)]:
        pixels = np.asarray(Image.open(data / "inputs" / photo)).view(np.int8).reshape(1, 96, 96, 1)
        assert next(iter(session.run([pixels]).values())).argmax() == label


def test_arms_stored_output(data):
    given, expected = (np.load(data / f"inputs/kws_dscnn_int16x8_{which}.npy") for which in ("input", "output"))
    path = path_of(data, "kws_dscnn_int16x8")
    session = dunnock.Session(path)
    assert_among_peers(list(session.run([given]).values()), [[expected], *in_openvino(path, [[given]])])


def test_each_operator_of_an_int16_model_is_within_a_step_on_inputs_of_any_size(data):
    model = Model.read(path_of(data, "kws_dscnn_int16x8"))
    graph = model.root.subgraphs[0]
    operators, model.root.signatureDefs = graph.operators, None
    runs = [[values((1, 490), np.int16, -(2**bits), 2**bits)] for bits in range(8, 16)]
    for operator in operators:
        graph.operators, graph.inputs, graph.outputs = [operator], operator.inputs[:1], operator.outputs
        expected = list(map(LiteRT(model).run, runs))
        gives(model, runs, expected)
        runs = expected


@pytest.mark.parametrize(("name", "last"), [("dtln_lstm_int8", 1), ("mnist_lstm_int8", 0)])
def test_integer_lstms_stream_the_same_bits(data, name, last):
    model = up_to(path_of(data, name), last)
    shape = dunnock.Session(bytes(model)).inputs[0].default_shape
    matches(model, [[values(shape, np.int8, -128, 128)] for _ in range(STREAMING_CALLS)], steps=0)


@pytest.mark.parametrize("name", ["mnist_lstm_float", "mnist_lstm_int8"])
def test_a_nine_is_read(data, name):
    session = dunnock.Session(path_of(data, name))
    pixels = np.asarray(Image.open(data / "inputs/mnist_nine.bmp").convert("L"))[None] / 255
    assert next(iter(session.run([session.inputs[0].quantize(pixels)]).values())).argmax() == 9
    assert_all_on_cpu(session)


def test_published_metadata(data):
    session = dunnock.Session(path_of(data, "mobilenet_v1_025_224_float"))
    assert session.metadata
    assert (session.inputs[0].mean, session.inputs[0].std) == ((127.5,), (127.5,))
    photo = as_input(Image.open(data / "inputs/grace_hopper.bmp"), session.inputs[0], -1, 1)
    assert len(session.labels) == next(iter(session.run([photo]).values())).size
    assert session.labels[653] == "military uniform"
    assert dunnock.Session(path_of(data, "yamnet")).labels[0] == "Speech"


def test_a_circle_model_agrees_with_the_tflite_one_that_it_came_from(data):
    path, features = path_of(data, "speech_recognition_float"), [values((1, 1960), low=0, high=1)]
    session = dunnock.Session(path.with_suffix(".circle"))
    assert_close(*session.run(features).values(), *LiteRT(path.read_bytes()).run(features))
    assert_all_on_cpu(session)


def test_a_circle_loop_that_runs_while_its_counter_is_10(data):
    """Its body multiplies two [2, 3] matrices, which no engine can, so only a loop that does not run has an answer."""
    session, matrix = dunnock.Session(path_of(data, "one_vscode_while")), values((2, 3))
    assert list(session.run([np.array(3, np.int32), matrix]).values()) == [3]
    assert_all_on_cpu(session)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("name", ["if_dynamic", "while_dynamic"])
def test_nnpackages_give_their_stored_outputs(data, name, backend):
    folder = data / "nnpackages" / name
    session = dunnock.Session(folder, backends=[backend])
    with h5py.File(folder / "metadata/tc/input.h5") as given, h5py.File(folder / "metadata/tc/expected.h5") as expected:
        assert_close(
            *session.run([given["value/0"][()].astype(np.float32)]).values(), expected["value/0"][()].astype(np.float32)
        )
    peer = LiteRT((folder / f"{name}.tflite").read_bytes())
    for level in (-1, 1):
        image = [values((1, 28, 28), low=level - 0.2, high=level + 0.2)]
        assert_close(*session.run(image).values(), *peer.run(image))
        if backend == "cpu":
            assert_all_on_cpu(session)


def test_two_models_run_from_two_threads(data):
    def results(name):
        session = dunnock.Session(path_of(data, name), threads=2)
        inputs = [np.ones(info.default_shape, info.dtype) for info in session.inputs]
        return {next(iter(session.run(inputs).values())).tobytes() for _ in range(50)}

    names = ["mlperf_vww_int8", "mlperf_resnet8_float"]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(results, names)) == [results(name) for name in names]
