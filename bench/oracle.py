"""Seeded inputs, what the model's own framework makes of them, and the verdict on another engine's results."""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import contract
from bench.engines import Array, Feeds, LiteRT, Model, OnnxRuntime, OpenVino, Port
from bench.suite import Case

FLOAT_INPUTS = 2
# A peer that misses the contract still counts as a baseline within these relative errors: it runs the same model, with
# rough transcendentals or with int8 sums that saturate.
INEXACT_FLOAT, INEXACT_QUANTIZED = 1e-2, 0.5


def make_inputs(case: Case, ports: list[Port], given: list[Array] | None = None) -> list[Feeds]:
    """Random ones, unless the case has its own."""
    if given is not None:
        return [{port.name: array for port, array in zip(ports, given, strict=True)}]
    random = np.random.default_rng(0)

    def fill(port: Port) -> Array:
        if port.dtype.kind == "f":
            return np.asarray(random.uniform(-1, 1, port.shape), port.dtype)
        is_data = port.dtype.kind != "b" and port.dtype.itemsize <= 2
        whole_range = (np.iinfo(port.dtype).min, np.iinfo(port.dtype).max) if is_data else (0, 1)
        if port.dtype == np.int16:
            whole_range = -contract.INT16_INPUT_REACH, contract.INT16_INPUT_REACH
        least, most = case.integers.get(port.name, whole_range)
        return np.asarray(random.integers(least, most, port.shape, endpoint=True), port.dtype)

    count = contract.QUANTIZED_INPUTS if case.quantized else FLOAT_INPUTS
    return [{port.name: fill(port) for port in ports} for _ in range(count)]


@dataclass
class Oracle:
    case: Case
    model: Model
    results: list[list[list[Array]]]
    """By kernel set or peer, then input, then output."""

    def judge(self, results: list[list[Array]]) -> tuple[str, str]:
        """The verdict, which is "ok", "inexact" or "wrong", and its reason."""
        try:
            columns = [
                (port, [_like(run[i], first[i]) for run, first in zip(results, self.results[0], strict=True)], i)
                for i, port in enumerate(self.model.outputs)
            ]
        except (ValueError, IndexError):
            return "wrong", "its outputs have other shapes"
        verdict = "ok", ""
        for port, actual, i in columns:
            peers = [[run[i] for run in kernel_set] for kernel_set in self.results]
            try:
                self._hold_to_contract(port, actual, peers)
            except AssertionError as error:
                pairs = zip(actual, peers[0], strict=True)
                typical = np.median([contract.relative_l2(_real(a, port), _real(e, port)) for a, e in pairs])
                if not typical <= (INEXACT_QUANTIZED if self.case.quantized else INEXACT_FLOAT):
                    return "wrong", f"{port.name} has relative L2 error {typical:.3g}"
                verdict = "inexact", str(error).strip().splitlines()[0]
        return verdict

    def _hold_to_contract(self, port: Port, actual: list[Array], peers: list[list[Array]]) -> None:
        if self.case.quantized:
            step = 1.0 if peers[0][0].dtype.kind != "f" else _grid_step(peers[0])
            contract.assert_among_peers(actual, peers, step=step, name=port.name)
            return
        for ours, expected, second in zip(actual, peers[0], peers[-1], strict=True):
            contract.assert_close(ours, expected, peer=second, name=port.name)


def _like(array: Array, expected: Array) -> Array:
    """Peers drop the batch axis or narrow a type, which is no error in the result."""
    with np.errstate(invalid="ignore"):
        return np.asarray(array).reshape(expected.shape).astype(expected.dtype)


def _real(array: Array, port: Port) -> Array:
    return array - float(port.zero_point)


def _grid_step(arrays: list[Array]) -> float:
    """The scale of an output that the model dequantizes. For any other, it is next to nothing."""
    gaps = np.diff(np.unique(np.concatenate([array.ravel() for array in arrays])))
    return float(gaps.min()) if gaps.size else 0.0


class Consultation:
    """Runs the model's own framework with each of its kernel sets, and OpenVINO where those are one: in int16."""

    def oracle(self, case: Case, path: Path, given: list[Array] | None) -> Oracle:
        framework: type[LiteRT | OnnxRuntime] = OnnxRuntime if path.suffix == ".onnx" else LiteRT
        framework.start()
        unknown = Model(path, [], [])
        declared, outputs = framework(path, unknown, 1).ports()
        inputs = [replace(x, shape=case.shapes.get(x.name, tuple(map(abs, x.shape)))) for x in declared]
        oracle = Oracle(case, Model(path, inputs, outputs), [])
        runs = make_inputs(case, inputs, given)
        for kernels in framework.kernel_sets:
            # LiteRT's reference kernels lack a few operators, and add nothing to a float model's verdict.
            with contextlib.suppress(*((RuntimeError,) if oracle.results else ())):
                if case.quantized or kernels != "BUILTIN_REF":
                    oracle.results.append([*map(framework(path, unknown, 1, kernels).run, runs)])
        if framework is LiteRT and "int16" in path.name and given is None:
            OpenVino.start()
            oracle.results.append([*map(OpenVino(path, oracle.model, 1).run, runs)])
        return oracle
