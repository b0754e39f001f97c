"""The QDQ, QOperator and dynamic styles, and the com.microsoft operators that ONNX Runtime's quantizer writes."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from contract import QUANTIZED_INPUTS, assert_among_peers, assert_close
from onnx_import.graphs import (
    BACKENDS,
    MICROSOFT,
    Stored,
    assert_agrees,
    check,
    check_with_the_standard,
    declare,
    fallbacks,
    float_products,
    integers,
    load,
    make_model,
    node,
    normal,
    one_node,
    open_peer,
    run,
)

BYTES = pytest.mark.parametrize("dtype", [np.uint8, np.int8])
STORED_OR_NOT = pytest.mark.parametrize("wrap", [Stored, np.asarray], ids=["stored", "input"])


def parameters(dtype, scale=0.05, shift=0, count=None, wrap=Stored):
    """[scale, zero point], with the zero point `shift` from the middle of the type; or `count` of each."""
    zero = np.array(shift + (128 if dtype == np.uint8 else 0), dtype)
    if count:
        return [wrap(np.linspace(scale, 2 * scale, count, dtype=np.float32)), wrap(np.full(count, zero))]
    return [wrap(np.float32(scale)), wrap(zero)]


def operand(dtype, *shape, **options):
    return [integers(dtype, *shape), *parameters(dtype, **options)]


def weights(*shape, count=None, wrap=Stored):
    # Seven bits, so that ONNX Runtime's sums cannot saturate.
    return [Stored(integers(np.int8, *shape, low=-63, high=63)), *parameters(np.int8, 0.01, count=count, wrap=wrap)]


@BYTES
@STORED_OR_NOT
@pytest.mark.parametrize("count", [None, 6])
@pytest.mark.parametrize("group", [1, 6])
def test_quantized_conv(dtype, wrap, count, group):
    x = operand(dtype, 2, 6, 7, 8, shift=-9, wrap=wrap)
    bias = Stored(integers(np.int32, 6, low=-3000, high=3000))
    w = weights(6, 6 // group, 3, 3, count=count, wrap=wrap)
    check("QLinearConv", *x, *w, *parameters(dtype, 0.3, 5, wrap=wrap), bias, pads=[1, 0, 2, 1], group=group, steps=1)


@BYTES
@STORED_OR_NOT
@pytest.mark.parametrize("count", [None, 5])
def test_quantized_matmul(dtype, wrap, count):
    x = operand(dtype, 2, 3, 9, shift=7, wrap=wrap)
    check("QLinearMatMul", *x, *weights(9, 5, count=count, wrap=wrap), *parameters(dtype, 0.2, wrap=wrap), steps=1)


@pytest.mark.parametrize("x_wrap", [Stored, np.asarray], ids=["stored", "input"])
@STORED_OR_NOT
def test_integer_products_are_exact_with_any_zero_points(x_wrap, wrap):
    zero, zeros = x_wrap(np.uint8(131)), wrap(integers(np.uint8, 4))
    x, w = integers(np.uint8, 2, 3, 6, 7), integers(np.uint8, 7, 4)
    expected = (x.astype(np.int32) - 131) @ (w.astype(np.int32) - integers(np.uint8, 4))
    for backend in BACKENDS:
        assert_close(run(*one_node("MatMulInteger", [x, Stored(w), zero, zeros]), backend)[0], expected)
    filters = Stored(integers(np.uint8, 4, 3, 3, 2))
    check_with_the_standard("ConvInteger", x, filters, zero, zeros, pads=[1, 2, 0, 1], strides=[2, 1])


@BYTES
@pytest.mark.parametrize("op", ["QLinearAdd", "QLinearMul"])
def test_quantized_arithmetic_broadcasts(op, dtype):
    a, b = operand(dtype, 2, 3, 4, shift=3), operand(dtype, 3, 1, scale=0.02, shift=-20)
    check(op, *a, *b, *parameters(dtype, 0.08, 4), domain=MICROSOFT, steps=1)


@BYTES
@pytest.mark.parametrize(
    ("op", "scale", "shift", "attributes"),
    [
        ("QLinearSigmoid", 1 / 256, -128, {}),
        ("QLinearLeakyRelu", 0.04, -50, {"alpha": 0.2}),
        ("QLinearSoftmax", 1 / 256, -128, {"axis": 1, "opset": 13}),
        ("QLinearSoftmax", 1 / 256, -128, {"axis": 2, "opset": 11}),
        ("QLinearGlobalAveragePool", 0.01, 3, {"channels_last": 0}),
        ("QLinearGlobalAveragePool", 0.01, 3, {"channels_last": 1}),
        ("QLinearAveragePool", 0.03, 3, {"kernel_shape": [3, 2], "pads": [1, 1, 0, 1], "count_include_pad": 1}),
        ("QLinearAveragePool", 0.03, 3, {"kernel_shape": [2, 2], "strides": [2, 2], "channels_last": 1}),
    ],
)
def test_quantized_unary_operators(op, scale, shift, attributes, dtype):
    operands = [*operand(dtype, 2, 3, 5, 4, shift=6), *parameters(dtype, scale, shift)]
    model, feeds = one_node(op, operands, domain=MICROSOFT)
    model.graph.node[0].attribute.extend(onnx.helper.make_attribute(*item) for item in attributes.items())
    assert_agrees(model, feeds, steps=1)


@BYTES
def test_quantized_concat_and_where(dtype):
    a, b = operand(dtype, 2, 3, shift=3), operand(dtype, 1, 3, scale=0.02, shift=-20)
    check("QLinearConcat", *parameters(dtype, shift=3), *a, *b, axis=0, domain=MICROSOFT, steps=1)
    check("QLinearWhere", normal(2, 3) > 0, *a, *b, *parameters(dtype, 0.04), domain=MICROSOFT, steps=1)


def test_quantized_reduce_mean():
    x = operand(np.int8, 2, 7, 3)
    model, feeds = one_node("QLinearReduceMean", [*x, *parameters(np.int8)], axes=[1], keepdims=0, domain=MICROSOFT)
    assert_close(run(model, feeds)[0], np.round(x[0].mean(1)).astype(np.int8))


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize("alpha", [1.0, 0.5])
@pytest.mark.parametrize("count", [None, 5])
def test_quantized_gemm(transposed, alpha, count):
    w = weights(*((5, 9) if transposed else (9, 5)), count=count)
    operands = [*operand(np.uint8, 3, 9, shift=7), *w, Stored(integers(np.int32, 5, low=-3000, high=3000))]
    check("QGemm", *operands, transB=transposed, alpha=alpha, domain=MICROSOFT)
    check("QGemm", *operands, *parameters(np.uint8, 0.2), transB=transposed, alpha=alpha, domain=MICROSOFT, steps=1)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("shape", "block_size"), [((), 0), ((10,), 0), ((3, 3), 4)])
@pytest.mark.parametrize("negative", [False, True])
def test_quantize_then_dequantize(dtype, shape, block_size, negative):
    scale = np.abs(normal(*shape)) / 4 + np.float32(0.1)
    constants = {"scale": -scale if negative else scale, "zero": integers(np.int8, *shape, low=0, high=3).astype(dtype)}
    constants["w"] = integers(np.int8, 3, 10, low=0, high=7).astype(dtype)
    nodes = [
        node("QuantizeLinear", ["x", "scale", "zero"], ["q"], block_size=block_size),
        node("DequantizeLinear", ["q", "scale", "zero"], ["y"], block_size=block_size),
        node("DequantizeLinear", ["w", "scale", "zero"], ["real"], block_size=block_size),
    ]
    feeds = {"x": normal(3, 10) * 3}
    assert_agrees(make_model(nodes, feeds, ["y", "real"], constants), feeds)


@pytest.mark.parametrize(
    "after",
    [
        node("Pad", ["real", "pads", "odd"], ["y"]),
        node("Clip", ["real", "", "odd"], ["y"]),
        node("Cast", ["real"], ["y"], to=onnx.TensorProto.INT32),
        node("Concat", ["real", "floats"], ["y"], axis=0),
        node("Where", ["mask", "real", "odd"], ["y"]),
        node("ScatterElements", ["real", "index", "floats"], ["y"]),
        node("CumSum", ["real", "axis"], ["y"]),
        node("TopK", ["real", "index"], ["y", "ranks"]),
    ],
    ids=lambda after: after.op_type,
)
def test_a_dequantized_value_is_a_float_to_what_follows(after):
    constants = {"scale": np.float32(0.5), "zero": np.uint8(100), "odd": np.float32(0.3), "floats": normal(1)}
    constants |= {"pads": np.int64([1, 2]), "index": np.int64([2]), "axis": np.int64(0), "mask": normal(6) > 0}
    feeds = {"x": integers(np.uint8, 6)}
    dequantize = node("DequantizeLinear", ["x", "scale", "zero"], ["real"])
    assert_agrees(make_model([dequantize, after], feeds, ["y"], constants), feeds)


@BYTES
def test_an_embedding_with_a_scale_for_each_row_stays_quantized(dtype):
    constants = {"table": integers(dtype, 50, 8), "scale": np.abs(normal(50)) + 0.1, "zero": integers(dtype, 50)}
    feeds = {"tokens": np.int64([[3, -1, 49], [0, 7, 7]])}
    dequantize = node("DequantizeLinear", ["table", "scale", "zero"], ["real"], axis=0)
    model = make_model([dequantize, node("Gather", ["real", "tokens"], ["y"])], feeds, ["y"], constants)
    assert_agrees(model, feeds)
    session = load(model)
    session.run(feeds)
    assert any(step["kind"] == "gather" and "int8" in step["output"] for step in session.plan()["steps"])


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zero_points", ["none", "packed", "float"])
def test_matmul_with_blocks_of_narrow_weights(bits, zero_points):
    outputs, inputs, blocks = 5, 40, 3
    codes = integers(np.uint8, outputs, blocks * 16, high=2**bits - 1)
    zeros = (
        integers(np.uint8, outputs, 4, high=2**bits - 1) if zero_points != "none" else np.full((5, 4), 2 ** (bits - 1))
    )
    scales = normal(outputs, blocks) / 8  # Of both signs, as the quantizer makes them.
    scales[1, 1] = 0

    def pack(values):
        return Stored((values.reshape(outputs, -1, 8 // bits) << np.arange(0, 8, bits)).sum(2), np.uint8)

    stored_zeros = {
        "none": None,
        "packed": pack(zeros[:, : 3 if bits == 8 else 4]),
        "float": Stored(zeros[:, :blocks], np.float32),
    }
    x, bias = normal(2, 3, inputs), normal(outputs)
    operands = [x, pack(codes), Stored(scales), stored_zeros[zero_points], None, Stored(bias)]
    model, feeds = one_node("MatMulNBits", operands, N=outputs, K=inputs, bits=bits, block_size=16, domain=MICROSOFT)
    real = (codes.reshape(outputs, blocks, 16) - zeros[:, :blocks, None].astype(np.float32)) * scales[..., None]
    for backend in BACKENDS:
        assert_close(run(model, feeds, backend)[0], x @ real.reshape(outputs, -1)[:, :inputs].T + bias)


@pytest.mark.parametrize("with_zero_points", [False, True])
@pytest.mark.parametrize(("dtype", "bits"), [(np.uint8, 4), (np.uint8, 8), (ml_dtypes.int4, 4), (ml_dtypes.uint4, 4)])
def test_gather_from_blocks(dtype, bits, with_zero_points):
    per_byte = 8 // bits if dtype == np.uint8 else 1
    table, zeros = (integers(np.uint8, 7, width // per_byte).astype(dtype) for width in (32, 2))
    operands = [
        Stored(table),
        np.int64([[6, 0], [-2, 0]]),
        Stored(normal(7, 2)),
        Stored(zeros) if with_zero_points else None,
    ]
    check("GatherBlockQuantized", *operands, bits=bits, block_size=16, domain=MICROSOFT)


@pytest.mark.parametrize("quant_type", [0, 1])
def test_matmul_with_bitsandbytes_weights(quant_type):
    operands = [normal(3, 24), Stored(integers(np.uint8, 60)), Stored(np.abs(normal(8)))]
    check("MatMulBnb4", *operands, N=5, K=24, block_size=16, quant_type=quant_type, domain=MICROSOFT)


def classifier():
    """A float network with most of what the quantizer has integer forms of."""
    nodes = [
        node("Conv", ["x", "w0", "b0"], ["c0"], pads=[1, 1, 1, 1]),
        node("Relu", ["c0"], ["r0"]),
        node("MaxPool", ["r0"], ["p0"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", ["p0", "w1"], ["c1"], pads=[1, 1, 1, 1], group=8),
        node("LeakyRelu", ["c1"], ["l1"]),
        node("Add", ["l1", "p0"], ["sum"]),
        node("Sigmoid", ["sum"], ["gate"]),
        node("Mul", ["sum", "gate"], ["gated"]),
        node("Concat", ["gated", "p0"], ["both"], axis=1),
        node("AveragePool", ["both"], ["p1"], kernel_shape=[2, 2]),
        node("Conv", ["p1", "w2"], ["c2"]),
        node("GlobalAveragePool", ["c2"], ["mean"]),
        node("Flatten", ["mean"], ["flat"]),
        node("Gemm", ["flat", "w3", "b3"], ["hidden"], transB=1),
        node("MatMul", ["hidden", "w4"], ["y"]),
    ]
    shapes = {
        "w0": (8, 3, 3, 3),
        "b0": (8,),
        "w1": (8, 1, 3, 3),
        "w2": (8, 16, 1, 1),
        "w3": (12, 8),
        "b3": (12,),
        "w4": (12, 10),
    }
    constants = {name: normal(*shape) / 3 for name, shape in shapes.items()}
    return make_model(nodes, [declare("x", shape=[1, 3, 12, 12])], [declare("y", shape=[1, 10])], constants, opset=17)


IMAGES = [{"x": normal(1, 3, 12, 12, seed=seed)} for seed in range(QUANTIZED_INPUTS)]


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = iter(IMAGES)

    def get_next(self):
        return next(self.feeds, None)


def assert_quantized_model_agrees(model, feeds, step):
    peers = [
        [peer.run(None, feed)[0] for feed in feeds] for peer in (open_peer(model), open_peer(model, optimize=True))
    ]
    for backend in BACKENDS:
        session = load(model, backend)
        assert_among_peers([session.run(feed)["y"] for feed in feeds], peers, step=step)
    assert not fallbacks(session)
    return session


@pytest.mark.parametrize("style", [quantization.QuantFormat.QDQ, quantization.QuantFormat.QOperator], ids=str)
@pytest.mark.parametrize("activations", [quantization.QuantType.QUInt8, quantization.QuantType.QInt8], ids=str)
@pytest.mark.parametrize("per_channel", [False, True])
def test_statically_quantized_models_run_on_integer_kernels(style, activations, per_channel, tmp_path):
    path = tmp_path / "model.onnx"
    options = {"quant_format": style, "activation_type": activations, "per_channel": per_channel, "reduce_range": True}
    quantization.quantize_static(classifier(), path, Calibration(), **options)
    model = onnx.load(path)
    step = next(onnx.numpy_helper.to_array(x) for x in model.graph.initializer if x.name == "y_scale")
    assert not float_products(assert_quantized_model_agrees(model, IMAGES, step))


def test_a_dynamically_quantized_model_runs_on_integer_kernels(tmp_path):
    path = tmp_path / "model.onnx"
    quantization.quantize_dynamic(classifier(), path, weight_type=quantization.QuantType.QUInt8)
    step = np.abs(open_peer(classifier()).run(None, IMAGES[0])[0]).max() / 255
    assert not float_products(assert_quantized_model_agrees(onnx.load(path), IMAGES, step))


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamically_quantized_lstm_is_as_near_to_the_float_one(per_channel, tmp_path):
    constants = {"w": normal(2, 32, 6) / 2, "r": normal(2, 32, 8) / 2, "b": normal(2, 64) / 2}
    feeds = {"x": normal(5, 2, 6)}
    lstm = node("LSTM", ["x", *constants], ["y"], hidden_size=8, direction="bidirectional", name="lstm")
    exact = make_model([lstm], feeds, [declare("y")], constants, opset=17)
    quantization.quantize_dynamic(exact, tmp_path / "model.onnx", per_channel=per_channel)
    model = onnx.load(tmp_path / "model.onnx")
    assert model.graph.node[0].op_type == "DynamicQuantizeLSTM"
    # ONNX Runtime quantizes the activations too, and Dunnock does not.
    assert_close(run(model, feeds)[0], open_peer(exact).run(None, feeds)[0], peer=open_peer(model).run(None, feeds)[0])
