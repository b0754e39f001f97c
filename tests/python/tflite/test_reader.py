"""What a file says about itself, how its entry points and tensors are chosen, and what happens to a bad one."""

import contextlib
import io
import re
import zipfile

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from numpy import float32, int8, int32

import dunnock

from .oracle import gives, quantized, rng, values, x
from .writer import SAME, Graph, Model, constant, given, result, single


def chain():
    """The tensors "in", "doubled" and "out"."""
    model = Model()
    data = given(values((1, 3)), name="in", shapeSignature=[-1, 3])
    doubled = model.main.op("ADD", [model.main.add(data)] * 2, result(float32, name="doubled"))
    model.main.returns(model.main.op("NEG", [doubled], result(float32, name="out")))
    return model


def test_inputs_and_operators_are_described():
    session = dunnock.Session(bytes(chain()))
    (info,) = session.inputs
    assert (info.name, info.shape, info.default_shape, info.index) == ("in", (None, 3), (1, 3), 0)
    assert [(op.type, op.outputs) for op in session.operators] == [("ADD", ["doubled"]), ("NEG", ["out"])]
    assert session.format == "tflite"


def test_quantization_is_described():
    (info,) = dunnock.Session(bytes(single("DEQUANTIZE", [given(values(3, int8), 0.5, -3)]))).inputs
    assert (info.dtype, info.quantization.scale, info.quantization.zero_point) == (int8, 0.5, -3)


def test_any_tensor_can_be_an_output():
    data = values((4, 3))
    gives(chain(), [[data]], [[-2 * data, 2 * data, data]], outputs=["out", 1, "in"])
    for wrong in ("nothing", 3, -1):
        with pytest.raises(dunnock.InputError, match="there is no tensor"):
            dunnock.Session(bytes(chain()), outputs=[wrong])


def test_operators_after_the_chosen_outputs_need_not_be_supported():
    model, data = chain(), values((1, 3))
    model.main.returns(model.main.op("Mystery", model.main.table.outputs, custom=b""))
    gives(model, [[data]], [[2 * data]], outputs=["doubled"])


def test_missing_and_repeated_names_are_told_apart():
    outputs = [result(float32, name=name) for name in ("same", "same", None)]
    session = dunnock.Session(bytes(single("UNPACK", [x(3)], outputs, num=3)))
    assert list(session.run([values(3)])) == ["same", "same_2", "tensor_3"]


def test_an_output_may_be_listed_twice():
    model, data = chain(), values((1, 3))
    gives(model.main.returns(2, 2).model, [[data]], [[-2 * data, -2 * data]])


def test_a_signature_picks_a_subgraph_and_names_its_ports():
    model = chain()
    other = Graph(model)
    a, b = other.add(x(2)), other.add(x(2))
    difference = other.op("SUB", [a, b])
    model.signature("double", model.main, {"x": 0}, {"y": 2})
    model.signature("subtract", other.returns(difference), {"right": b, "left": a}, {"difference": difference})

    session = dunnock.Session(bytes(model), signature="subtract")
    assert session.signatures == ["double", "subtract"]
    outputs = session.run({"left": np.array([5, 6], float32), "right": np.array([1, 3], float32)})
    assert outputs["difference"].tolist() == [4, 3]
    with pytest.raises(dunnock.InputError, match="no signature 'add': the model has double, subtract"):
        dunnock.Session(bytes(model), signature="add")


def description():
    """A TFLITE_METADATA entry, with the normalisation of an input and the labels of an output."""
    builder = flatbuffers.Builder()

    def table(offsets, byte_fields=()):
        builder.StartObject(8)
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, value in byte_fields:
            builder.PrependUint8Slot(slot, value, 0)
        return builder.EndObject()

    def listed(offset):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    mean, deviation = (builder.CreateNumpyVector(np.array(v, float32)) for v in ([120, 110, 100], [60]))
    image = table({4: listed(table({1: table({0: mean, 1: deviation})}, [(0, 1)]))})
    scores = table({6: listed(table({0: builder.CreateString("names.txt")}, [(2, 2)]))})
    subgraph = table({2: listed(image), 3: listed(scores)})
    builder.Finish(table({0: builder.CreateString("Birds"), 3: listed(subgraph)}), b"M001")
    return bytes(builder.Output())


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_metadata_and_labels(compression):
    model = chain()
    model.metadata("TFLITE_METADATA", description())
    model.metadata("min_runtime_version", b"1.5.0\0\0\0")
    model.metadata("binary", b"\1\0\2")
    assert dunnock.Session(bytes(model)).labels == []

    file = io.BytesIO(bytes(model))
    with zipfile.ZipFile(file, "a", compression) as archive:
        archive.writestr("other.txt", "not these")
        archive.writestr("names.txt", "wren\r\n\r\nhedge sparrow\r\n")
    session = dunnock.Session(file.getvalue())
    assert session.labels == ["wren", "", "hedge sparrow"]
    assert session.metadata == {"name": "Birds", "min_runtime_version": "1.5.0"}
    assert (session.inputs[0].mean, session.inputs[0].std) == ((120, 110, 100), (60,))


def test_one_error_lists_every_unsupported_operator():
    model = Model()
    branch = Graph(model)
    branch.returns(branch.op("STABLEHLO_SORT", [x(3)]))
    data = model.main.op("LSH_PROJECTION", [model.main.op("FlexErf", [x(3)], custom=b"")])
    model.main.returns(model.main.op("CALL", [model.main.op("RANDOM_UNIFORM", [data])], subgraph=branch.index))
    with pytest.raises(dunnock.UnsupportedError, match=r"FlexErf, LSH_PROJECTION, RANDOM_UNIFORM, STABLEHLO_SORT$"):
        dunnock.Session(bytes(model))


def test_every_builtin_in_scope_is_known():
    out_of_scope = "STABLEHLO_(?!COMPOSITE)|HASHTABLE|RANDOM|MULTINOMIAL|LSH_|CONCAT_EMB|.*_SPARSE$|SKIP_GRAM"
    not_operators = "_|CUSTOM|DELEGATE|PLACEHOLDER"
    model = Model()
    for name in vars(schema.BuiltinOperator):
        if not re.match(f"{out_of_scope}|{not_operators}", name):
            model.main.op(name, [])
    model.main.op("Mystery", [], custom=b"")
    nothing = Graph(model)
    for operator in model.main.table.operators:
        for field in vars(operator.builtinOptions or operator.builtinOptions2 or operator):
            if "subgraph" in field.lower():
                setattr(operator.builtinOptions or operator.builtinOptions2, field, nothing.index)
    with pytest.raises(dunnock.UnsupportedError, match=r"not supported: Mystery$"):
        dunnock.Session(bytes(model))


def test_a_custom_operator_is_not_the_builtin_of_its_name():
    with pytest.raises(dunnock.UnsupportedError, match="ADD"):
        dunnock.Session(bytes(single("ADD", [x(3), x(3)], custom=b"")))


def test_strings_matter_only_where_they_are_used():
    words, model = constant([0], name="words", type=schema.TensorType.STRING), chain()
    model.main.add(words)
    dunnock.Session(bytes(model))
    with pytest.raises(dunnock.UnsupportedError, match=r"STRING tensors \(as in 'words'\)"):
        dunnock.Session(bytes(single("GATHER", [words, given(0)])))


def change(path, value):
    def apply(model):
        *parents, last = path.split(".")
        target = model.root
        for name in parents:
            target = target[int(name)] if name.isdigit() else getattr(target, name)
        setattr(target, last, value)

    return apply


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (change("subgraphs", []), "no graph"),
        (change("subgraphs.0.outputs", [9]), "tensor 9 is referred to"),
        (change("subgraphs.0.inputs", []), "'t0' is read before it has a value"),
        (change("subgraphs.0.operators.0.inputs", [0, -2]), "tensor -2 is referred to"),
        (change("subgraphs.0.operators.0.inputs", [0]), "ADD 't2': input 1 is missing"),
        (change("subgraphs.0.operators.0.inputs", [0, 2]), "'t2' is read before it has a value"),
        (change("subgraphs.0.operators.0.opcodeIndex", 4), "operator code 4"),
        (change("subgraphs.0.operators.0.builtinOptions.fusedActivationFunction", 9), "no activation 9"),
        (change("subgraphs.0.tensors.1.buffer", 7), "buffer 7"),
        (change("subgraphs.0.tensors.1.shape", [2, 3]), "tensor 't1': it has 12 bytes of data"),
        (change("subgraphs.0.tensors.1.shape", [2]), "ADD 't2': .*broadcast"),
        (change("subgraphs.0.tensors.1.shape", [-3]), "tensor 't1'"),
        (change("subgraphs.0.tensors.1.shape", [2**31 - 1] * 4), "tensor 't1'"),
        (change("subgraphs.0.tensors.1.type", 99), "tensors of type 99"),
    ],
)
def test_an_inconsistent_model_is_explained(damage, message):
    model = single("ADD", [x(3), values(3)])
    damage(model)
    with pytest.raises(dunnock.Error, match=message):
        dunnock.Session(bytes(model)).plan()


def test_scales_must_fit_their_axis():
    with pytest.raises(dunnock.ModelError, match="tensor 't0'"):
        dunnock.Session(bytes(single("DEQUANTIZE", [constant(values((2, 3), int8), [1, 1, 1])])))


def test_every_cut_of_a_file_is_refused():
    whole = bytes(single("ADD", [x(3), values(3)]))
    for length in range(len(whole) - 3):  # The last few bytes may be padding.
        with pytest.raises(dunnock.ModelError):
            dunnock.Session(whole[:length])


def test_a_foreign_file_with_the_identifier_is_refused():
    with pytest.raises(dunnock.ModelError, match="damaged"):
        dunnock.Session(b"\x89PNGTFL3" + rng.bytes(500))


def test_changed_bytes_give_a_result_or_an_error():
    model = Model()
    data = quantized(x((1, 4, 4, 2)), int8)
    weights = constant(values((3, 3, 3, 2), int8), [0.1, 0.2, 0.3])
    y = model.main.op("CONV_2D", [data, weights, None], data.like(), padding=SAME, strideH=1, strideW=1)
    y = model.main.op("STRIDED_SLICE", [y, [0, 1], [1, 4], [1, 2]], data.like())
    model.main.returns(model.main.op("ARG_MAX", [model.main.op("MEAN", [y, [1, 2]], data.like()), 1], int32))
    whole, finished = np.frombuffer(bytes(model), np.uint8), 0
    for position in range(whole.size):
        damaged = whole.copy()
        damaged[position] ^= 1 << rng.integers(8)
        with contextlib.suppress(dunnock.Error):
            dunnock.Session(damaged.tobytes(), shapes={"t0": data.data.shape}).run([data.data])
            finished += 1
    assert 0 < finished < whole.size
