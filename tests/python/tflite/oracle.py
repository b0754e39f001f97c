"""Random operands, and comparisons of Dunnock's backends with LiteRT's reference kernels or with given results."""

from dataclasses import replace

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import dunnock
from contract import FLOAT16_BOUND, FLOAT32_BOUND, assert_close, assert_within_steps

from .writer import Tensor, given, result, single

BACKENDS = ["reference", "cpu"]
KERNEL_SETS = [OpResolverType.BUILTIN_REF, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES, OpResolverType.BUILTIN]
REFERENCE, OPTIMIZED, XNNPACK = KERNEL_SETS
USUAL_TYPES = {"float32", "int8", "uint8", "int16", "int32", "int64", "bool"}

rng = np.random.default_rng(0)


def reseed():
    rng.bit_generator.state = np.random.default_rng(0).bit_generator.state


def values(shape, dtype=np.float32, low=-4, high=4):
    """Random numbers in [low, high), as far as the type has them."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        return np.asarray(rng.integers(max(low, np.iinfo(dtype).min), high, shape), dtype)
    imaginary = 1j * rng.uniform(low, high, shape) if dtype.kind == "c" else 0
    return np.asarray(rng.uniform(low, high, shape) + imaginary).astype(dtype)


def x(shape, dtype=np.float32, low=-4, high=4):
    """A random input."""
    return given(values(shape, dtype, low, high))


def covering(reals, dtype):
    """A quantized result whose range covers `reals` and zero. Int16 is symmetric."""
    low, high = min(float(np.min(reals)), 0), max(float(np.max(reals)), 1e-3)
    limits = np.iinfo(dtype)
    if limits.bits == 16:
        return result(dtype, max(high, -low) / limits.max)
    scale = (high - low) / (limits.max - limits.min)
    return result(dtype, scale, round(limits.min - low / scale))


def stored_as(tensor, element):
    """A float tensor, in the type and quantization of `element`."""
    along = [-1 if i == element.axis else 1 for i in range(tensor.data.ndim)]
    steps = np.rint(tensor.data / np.reshape(element.scale, along)) + element.zero_point
    limits = np.iinfo(element.dtype)
    return replace(element, data=np.asarray(steps.clip(limits.min, limits.max), element.dtype), role=tensor.role)


def quantized(tensor, dtype):
    return stored_as(tensor, covering(tensor.data, dtype))


def symmetric(tensor, axis=None, dtype=np.int8, greatest=None):
    """Weights with a zero point of 0, and a scale for each index of `axis` if there is one."""
    others = tuple(i for i in range(tensor.data.ndim) if i != axis)
    scale = np.abs(tensor.data).max(others) / (greatest or np.iinfo(dtype).max)
    return stored_as(tensor, Tensor(dtype, scale=scale, axis=axis or 0))


def bias_of(tensor, data, weights):
    """A bias in the unit of the sums."""
    return stored_as(tensor, result(np.int64 if data.dtype == np.int16 else np.int32, data.scale * weights.scale))


class LiteRT:
    """Runs as a Session does, on a list of inputs of any shapes."""

    def __init__(self, model, kernels=REFERENCE):
        self.interpreter = Interpreter(model_content=bytes(model), experimental_op_resolver_type=kernels, num_threads=1)
        self.allocated = False

    def run(self, inputs):
        for details, array in zip(self.interpreter.get_input_details(), inputs, strict=True):
            if tuple(details["shape"]) != array.shape:
                self.interpreter.resize_tensor_input(details["index"], array.shape)
                self.allocated = False
        if not self.allocated:
            self.interpreter.allocate_tensors()
            self.allocated = True
        for details, array in zip(self.interpreter.get_input_details(), inputs, strict=True):
            self.interpreter.set_tensor(details["index"], array)
        self.interpreter.invoke()
        return [
            self.interpreter.get_tensor(out["index"]) if out["shape"].all() else np.zeros(out["shape"], out["dtype"])
            for out in self.interpreter.get_output_details()
        ]


def assert_all_on_cpu(session):
    steps = session.plan()["steps"]
    assert not [(step["kind"], step["sources"], step["reason"]) for step in steps if step["backend"] != "cpu"]


def gives(model, runs, expected, *, steps=1, bound=None, **options):
    """On each backend, consecutive `runs` of the model give the lists in `expected`."""
    for backend in BACKENDS:
        session = dunnock.Session(bytes(model), backends=[backend], **options)
        for call, (inputs, wanted) in enumerate(zip(runs, expected, strict=True)):
            for info, actual, right in zip(session.outputs, session.run(inputs).values(), wanted, strict=True):
                name = f"{info.name} on {backend} in run {call}"
                if info.quantization:
                    assert_within_steps(actual, right, steps, name=name)
                else:
                    narrow = actual.dtype.name in ("float16", "bfloat16")
                    assert_close(actual, right, bound=bound or (FLOAT16_BOUND if narrow else FLOAT32_BOUND), name=name)
        if backend == "cpu" and {info.dtype.name for info in session.inputs + session.outputs} <= USUAL_TYPES:
            assert_all_on_cpu(session)


def computes(model, *expected, **tolerances):
    """One run, on the inputs that the model was written with, gives these outputs."""
    gives(model, [model.main.feeds], [expected], **tolerances)


def matches(model, runs=None, kernels=REFERENCE, **tolerances):
    """Consecutive runs, by default one on the inputs that the model was written with, agree with LiteRT's."""
    runs = runs or [model.main.feeds]
    peer = LiteRT(model, kernels)
    gives(model, runs, [peer.run(inputs) for inputs in runs], **tolerances)


def agree(name, operands, out=None, *, steps=1, bound=None, **options):
    """One operator agrees with LiteRT. By default its result is stored as its first operand is."""
    matches(single(name, operands, operands[0].like() if out is None else out, **options), steps=steps, bound=bound)


def float_result(name, operands, **options):
    model = single(name, operands, **options)
    return LiteRT(model).run(model.main.feeds)[0]


def agree_as(dtype, name, operands, out=None, *, shared=False, steps=1, **options):
    """An operator on float operands agrees with LiteRT when they are quantized to `dtype`, unless that is float32.

    Each operand and the result get a range that fits them, or with `shared`, all get the same.
    """
    if dtype == np.float32:
        return agree(name, operands, np.float32, **options)

    def is_real(operand):
        return isinstance(operand, Tensor) and operand.dtype == np.float32

    reals = [operand.data.ravel() for operand in operands if is_real(operand)]
    common = covering(np.concatenate(reals), dtype) if shared else None
    out = out or common or covering(float_result(name, operands, **options), dtype)
    stored = [stored_as(o, common or covering(o.data, dtype)) if is_real(o) else o for o in operands]
    return agree(name, stored, out, steps=steps, **options)
