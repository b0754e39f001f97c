"""Writes small TFLite and Circle models, through LiteRT's bindings of the schema."""

from dataclasses import dataclass, field, replace

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from circle_schema import circle as circle_schema

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4

# The tables of options whose names do not follow from the operator's.
OPTIONS = {
    **dict.fromkeys(["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"], "Pool2D"),
    **dict.fromkeys(["MEAN", "SUM", *(f"REDUCE_{x}" for x in ("MAX", "MIN", "PROD", "ANY", "ALL"))], "Reducer"),
    "CONV_3D_TRANSPOSE": "Conv3D",
    "L2_NORMALIZATION": "L2Norm",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNN",
}


@dataclass
class Tensor:
    """A constant, an input or a variable, or with no `data`, a result. `fields` are more fields of its table."""

    dtype: object
    data: np.ndarray | None = None
    role: str = "result"
    scale: object = None
    zero_point: object = 0
    axis: int = 0
    fields: dict = field(default_factory=dict)

    def like(self):
        """A result with this type and quantization."""
        return replace(self, data=None, role="result", fields={})

    def real(self):
        along = [-1 if i == self.axis else 1 for i in range(self.data.ndim)]
        steps = self.data.astype(np.float64) - np.reshape(self.zero_point, along)
        return (steps * np.reshape(self.scale, along)).astype(np.float32)


def as_array(values):
    """Python's numbers become 32 bits wide."""
    array = np.asarray(values)
    if isinstance(values, np.ndarray | np.generic) or array.dtype == bool:
        return array
    return array.astype(np.int32 if array.dtype.kind == "i" or array.size == 0 else np.float32)


def _with_data(role):
    def make(values, scale=None, zero_point=0, axis=0, **fields):
        return Tensor(as_array(values).dtype, as_array(values), role, scale, zero_point, axis, fields)

    return make


constant, given, variable = _with_data("constant"), _with_data("input"), _with_data("variable")


def result(dtype, scale=None, zero_point=0, **fields):
    return Tensor(dtype, scale=scale, zero_point=zero_point, fields=fields)


def packed(tensor, storage, bits=4):
    """The tensor with its elements packed from the low end of each byte."""
    planes = np.unpackbits(tensor.data.view(np.uint8).reshape(-1, 1), axis=1, count=bits, bitorder="little")
    fields = {"type": storage, "shape": tensor.data.shape} | tensor.fields
    return replace(tensor, data=np.packbits(planes, bitorder="little"), fields=fields)


def table(kind, **fields):
    """One of the schema's objects. It is an error to name a field that it lacks."""
    made = kind()
    for name, value in fields.items():
        assert hasattr(made, name), f"{kind.__name__} has no {name}"
        setattr(made, name, value)
    return made


def _storage(dtype):
    if isinstance(dtype, int):
        return dtype
    return getattr(schema.TensorType, np.dtype(dtype).name.upper())


def _options(name, values):
    """The fields of an operator that hold its options."""
    wanted = (OPTIONS.get(name, name).replace("_", "") + "Options").lower()
    for union, slot in [(schema.BuiltinOptions, ""), (schema.BuiltinOptions2, "2")]:
        for kind, tag in vars(union).items():
            if kind.lower() == wanted:
                options = table(getattr(schema, kind + "T"), **values)
                return {f"builtinOptions{slot}Type": tag, f"builtinOptions{slot}": options}
    for kind, tag in vars(circle_schema.BuiltinOptions.BuiltinOptions).items():
        if kind.lower() == wanted:
            options = table(getattr(getattr(circle_schema, kind), kind + "T"), **values)
            return {"builtinOptionsType": tag, "builtinOptions": options}
    assert not values, f"{name} has no options"
    return {}


class Graph:
    """A subgraph. Its methods take and return the numbers of tensors."""

    def __init__(self, model):
        self.model = model
        self.index = len(model.root.subgraphs)
        self.table = table(schema.SubGraphT, tensors=[], inputs=[], outputs=[], operators=[])
        self.feeds = []
        model.root.subgraphs.append(self.table)

    def add(self, tensor):
        """Takes a Tensor, the values of a constant, the number of a tensor as a `Ref`, or None to leave one out."""
        if tensor is None or isinstance(tensor, Ref):
            return -1 if tensor is None else tensor
        if not isinstance(tensor, Tensor):
            tensor = constant(tensor)
        index = Ref(len(self.table.tensors))
        fields = {"name": f"t{index}", "type": _storage(tensor.dtype), "isVariable": tensor.role == "variable"}
        fields |= {"shape": []} if tensor.data is None else {"shape": list(tensor.data.shape), "hasRank": True}
        if tensor.role == "constant":
            fields["buffer"] = self.model.buffer(tensor.data.tobytes())
        if tensor.scale is not None:
            scales = np.ravel(tensor.scale).astype(np.float32)
            zero_points = np.broadcast_to(tensor.zero_point, scales.shape).astype(np.int64)
            fields["quantization"] = table(
                schema.QuantizationParametersT, scale=scales, zeroPoint=zero_points, quantizedDimension=tensor.axis
            )
        self.table.tensors.append(table(schema.TensorT, **fields | tensor.fields))
        if tensor.role == "input":
            self.table.inputs.append(index)
            self.feeds.append(tensor.data)
        return index

    def op(self, name, operands, out=np.float32, *, custom=None, intermediates=(), **options):
        """Adds an operator. `out` is a type or a Tensor, or a list of those to get a list back."""
        inputs = [self.add(x) for x in operands]
        declared = out if isinstance(out, list) else [out]
        outputs = [self.add(x if isinstance(x, Tensor) else result(x)) for x in declared]
        fields = _options(name, options) if custom is None else {"customOptions": np.frombuffer(custom, np.uint8)}
        self.table.operators.append(
            table(
                schema.OperatorT,
                opcodeIndex=self.model.code(name, custom is not None),
                inputs=inputs,
                outputs=outputs,
                intermediates=[self.add(x) for x in intermediates],
                **fields,
            )
        )
        return outputs if isinstance(out, list) else outputs[0]

    def returns(self, *outputs):
        self.table.outputs = list(outputs)
        return self


class Ref(int):
    """The number of a tensor, as opposed to a constant integer."""


class Model:
    def __init__(self, circle=False):
        self.circle = circle
        self.root = table(schema.ModelT, version=3, subgraphs=[], operatorCodes=[], buffers=[schema.BufferT()])
        self.main = Graph(self)

    @classmethod
    def read(cls, path):
        model = cls()
        model.root = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
        return model

    def dequantize(self):
        """Makes every quantized tensor float32, with the same real values."""
        stored_types = {_storage(dtype): dtype for dtype in (np.uint8, np.int8, np.int16, np.int32, np.int64)}
        for tensor in (tensor for graph in self.root.subgraphs for tensor in graph.tensors):
            scaling, stored = tensor.quantization, self.root.buffers[tensor.buffer].data
            if scaling and scaling.scale is not None:
                if stored is not None:
                    steps = stored.view(stored_types[tensor.type]).reshape(tensor.shape)
                    reals = constant(steps, scaling.scale, scaling.zeroPoint, scaling.quantizedDimension).real()
                    tensor.buffer = self.buffer(reals.tobytes())
                tensor.type, tensor.quantization = schema.TensorType.FLOAT32, None
        for code in self.root.operatorCodes:
            if code.builtinCode in (schema.BuiltinOperator.QUANTIZE, schema.BuiltinOperator.DEQUANTIZE):
                code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.CAST
                code.version = 1
        return self

    def buffer(self, data):
        self.root.buffers.append(table(schema.BufferT, data=np.frombuffer(data, np.uint8)))
        return len(self.root.buffers) - 1

    def code(self, name, custom):
        codes = circle_schema.BuiltinOperator.BuiltinOperator if self.circle else schema.BuiltinOperator
        code = getattr(codes, "CUSTOM" if custom else name)
        fields = {"deprecatedBuiltinCode": min(code, 127), "builtinCode": code, "customCode": name if custom else None}
        self.root.operatorCodes.append(table(schema.OperatorCodeT, version=1 + (name == "BROADCAST_TO"), **fields))
        return len(self.root.operatorCodes) - 1

    def signature(self, key, graph, inputs, outputs):
        def ports(named):
            return [table(schema.TensorMapT, name=name, tensorIndex=index) for name, index in named.items()]

        fields = {"signatureKey": key, "subgraphIndex": graph.index, "inputs": ports(inputs), "outputs": ports(outputs)}
        self.root.signatureDefs = [*(self.root.signatureDefs or []), table(schema.SignatureDefT, **fields)]

    def metadata(self, name, data):
        self.root.metadata = [*(self.root.metadata or []), table(schema.MetadataT, name=name, buffer=self.buffer(data))]

    def __bytes__(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.root.Pack(builder), b"CIR0" if self.circle else b"TFL3")
        return bytes(builder.Output())


def single(name, operands, out=np.float32, *, circle=False, **options):
    """A model of one operator."""
    model = Model(circle)
    model.main.returns(*model.main.op(name, operands, out if isinstance(out, list) else [out], **options))
    return model
