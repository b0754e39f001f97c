"""The number formats of the operators that multiply data by weights and add a bias."""

import numpy as np
from numpy import float32, int8, int16, uint8

from .oracle import KERNEL_SETS, LiteRT, agree, bias_of, computes, covering, float_result, quantized, symmetric, values
from .writer import constant, single

FORMATS = ["float", "uint8", "int8", "int8 per channel", "int16", "dynamic range", "dynamic range per channel"]


def agree_in(form, name, data, weights, *, axis=0, bias=True, arrange=lambda *operands: list(operands), **options):
    """The operator agrees with LiteRT in one of FORMATS. `axis` is that of the weights' output channels.

    `arrange` puts (data, weights, bias) in the order of the operator's inputs.
    """
    weights = constant(values(weights, low=-1, high=1.2))
    bias = constant(values(weights.data.shape[axis])) if bias else None
    if form == "float":
        return agree(name, arrange(data, weights, bias), float32, **options)
    stored = quantized(weights, uint8) if form == "uint8" else symmetric(weights, axis if form != "int8" else None)
    if form.startswith("dynamic range"):
        stored = stored if form.endswith("channel") else symmetric(weights)
        return agree_in_dynamic_range(name, arrange(data, stored, bias), arrange(data, stored.real(), bias), **options)
    dtype = {"uint8": uint8, "int16": int16}.get(form, int8)
    unclamped = {key: value for key, value in options.items() if key != "fusedActivationFunction"}
    out = covering(float_result(name, arrange(data, weights, bias), **unclamped), dtype)
    data = quantized(data, dtype)
    return agree(name, arrange(data, stored, bias and bias_of(bias, data, stored)), out, **options)


def agree_in_dynamic_range(name, operands, float_operands, **options):
    """No further from the float operator on the same weights than twice as far as LiteRT's own kernels are."""
    model = single(name, operands, **options)
    exact = float_result(name, float_operands, **options)
    peers = [LiteRT(model, kernels).run(model.main.feeds)[0] for kernels in KERNEL_SETS[:2]]
    spread = max(np.linalg.norm(peer - exact) for peer in peers) / np.linalg.norm(exact)
    assert spread < 0.02
    computes(model, exact, bound=max(2 * spread, 1e-4))
