"""Checks and times the engines on one model."""

import hashlib
import inspect
import pickle
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

import numpy as np

from bench.engines import ENGINES, Array, Dunnock, Feeds, Model
from bench.machine import Work
from bench.oracle import Consultation, Oracle, make_inputs
from bench.process import Remote, RemoteError
from bench.suite import Case

LEAST_MEMORY = 1 << 20  # so that an engine which never reads part of a file does not get an endless ratio
LEAST_CALLS = 3
"""In one turn, however slow the model."""
WARM_UP = 0.2
"""The share of a turn that brings caches and threads back after the other engines' turns."""


@dataclass(frozen=True)
class Method:
    rounds: int
    seconds: float
    """For each engine on each model, over all rounds."""
    starts: int
    cache: Path


@dataclass
class Result:
    """One engine on one model."""

    status: str = "ok"
    """One of "ok", "inexact", "wrong" and "failed"."""
    note: str = ""
    latency_seconds: float | None = None
    round_seconds: list[float] = field(default_factory=list)
    first_result_seconds: float | None = None
    peak_memory_bytes: int | None = None
    extra_memory_bytes: int | None = None
    """The peak, less one copy of the model's file."""


@dataclass
class Row:
    """One model at one thread count."""

    model: str
    group: str
    threads: int
    engines: dict[str, Result]
    work: Work = field(default_factory=Work)
    limit_seconds: float | None = None
    """The least time that this machine's arithmetic or memory allows."""


def memory_bytes(name: str) -> int:
    """One of this process's sizes, such as "VmRSS" or its peak, "VmHWM"."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(name))


def median_seconds(call: Callable[[], object], seconds: float) -> float:
    """The median time of a call, over about this long."""
    clock = time.perf_counter
    warm = clock() + seconds * WARM_UP
    call()
    while clock() < warm:
        call()
    samples: list[float] = []
    end = clock() + seconds * (1 - WARM_UP)
    while (began := clock()) < end or len(samples) < LEAST_CALLS:
        call()
        samples.append(clock() - began)
    return statistics.median(samples)


def _aligned(array: Array, line: int = 64) -> Array:
    room = np.empty(array.nbytes + line, np.uint8)
    copy = room[-room.ctypes.data % line :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


class Trial:
    """One engine, with the latest model that it was started on. It lives in a process of its own."""

    def __init__(self, name: str) -> None:
        self._type = ENGINES[name]
        self._type.start()

    def start(self, model: Model, threads: int, folder: Path, feeds: Feeds) -> tuple[float, int]:
        """The time from opening the file to the first result, and the most memory that took."""
        file = self._type.convert(model, folder)
        self._feeds = feeds
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = memory_bytes("VmRSS")
        began = time.perf_counter()
        self._engine = self._type(file, model, threads)
        self._first = self._engine.run(feeds)
        return time.perf_counter() - began, memory_bytes("VmHWM") - before

    def results(self, others: list[Feeds]) -> list[list[Array]]:
        """For the first input and these, in turn, so that a model with state is checked too."""
        results = [self._first, *map(self._engine.run, others)]
        self._engine.run(self._feeds)
        self.settle()
        return results

    def work(self) -> Work:
        assert isinstance(self._engine, Dunnock)
        products = [step for step in self._engine.session.plan()["steps"] if step["macs"]]
        floats = sum(step["macs"] for step in products if "f32" in step["kernel"])
        return Work(floats, sum(step["macs"] for step in products) - floats, sum(step["bytes"] for step in products))

    def work_in_place(self) -> None:
        """From now on, Dunnock reads and writes arrays that start on cache lines, as a peer's own tensors do."""
        assert isinstance(self._engine, Dunnock)
        self._feeds = {name: _aligned(array) for name, array in self._feeds.items()}
        self._engine.buffers = self._first

    def turn(self, seconds: float) -> float:
        median = median_seconds(self._engine.lean_call(self._feeds), seconds)
        self.settle()
        return median

    @staticmethod
    def settle(interval: float = 0.005, longest: float = 1.0) -> None:
        """Waits until this process's threads have stopped spinning."""
        for _ in range(int(longest / interval)):
            used = time.process_time()
            time.sleep(interval)
            if time.process_time() - used < interval / 10:
                return


@cache
def _versions() -> list[str]:
    return sorted(f"{package.name} {package.version}" for package in distributions())


class Contest:
    """The engines on one model. The framework's results and the peers' conversions are kept for the next run."""

    def __init__(self, case: Case, path: Path, method: Method, given: list[Array] | None = None) -> None:
        self._case, self._method = case, method
        identity = repr((case, path, path.stat().st_mtime_ns, _versions())).encode()
        self._folder = method.cache / f"{case.name}-{hashlib.sha256(identity).hexdigest()[:12]}"
        self._folder.mkdir(parents=True, exist_ok=True)
        self._oracle = self._consult(path, given)
        self._inputs = make_inputs(case, self._oracle.model.inputs, given)

    def _remote(self, stack: ExitStack, name: str, factory: Callable[..., object], *arguments: object) -> Remote:
        """A new process, which lasts as long as `stack`."""
        return stack.enter_context(closing(Remote(self._folder / f"{name}.log", factory, *arguments)))

    def _consult(self, path: Path, given: list[Array] | None) -> Oracle:
        rules = hashlib.sha256(Path(inspect.getfile(Oracle)).read_bytes()).hexdigest()[:12]
        file = self._folder / f"oracle-{rules}.pickle"
        if not file.exists():
            with ExitStack() as stack:
                answer = self._remote(stack, "oracle", Consultation).call("oracle", self._case, path, given)
            partial = file.with_suffix(".partial")
            partial.write_bytes(pickle.dumps(answer))
            partial.replace(file)
        oracle: Oracle = pickle.loads(file.read_bytes())
        return oracle

    def _start(self, name: str, threads: int, result: Result, stack: ExitStack) -> Remote:
        """Starts the engine afresh several times, and checks the last."""
        starts = []
        for remaining in reversed(range(self._method.starts)):
            remote = self._remote(stack, name, Trial, name)
            starts.append(remote.call("start", self._oracle.model, threads, self._folder, self._inputs[0]))
            if remaining:
                remote.close()
        result.first_result_seconds = statistics.median(seconds for seconds, _ in starts)
        result.peak_memory_bytes = statistics.median_low(memory for _, memory in starts)
        result.extra_memory_bytes = max(result.peak_memory_bytes - self._oracle.model.path.stat().st_size, LEAST_MEMORY)
        result.status, result.note = self._oracle.judge(remote.call("results", self._inputs[1:]))
        return remote

    def hold(self, names: list[str], threads: int) -> Row:
        names = [name for name in names if self._oracle.model.path.suffix in ENGINES[name].formats]
        row = Row(self._case.name, self._case.group, threads, {name: Result() for name in names})
        with ExitStack() as stack:
            running = {}
            for name, result in row.engines.items():
                try:
                    running[name] = self._start(name, threads, result, stack)
                except RemoteError as error:
                    row.engines[name] = Result("failed", str(error))
            if "dunnock" in running:
                row.work = running["dunnock"].call("work")
            for shift in range(self._method.rounds):
                order = list(running)
                for name in order[shift % len(names) :] + order[: shift % len(names)]:
                    try:
                        seconds = running[name].call("turn", self._method.seconds / self._method.rounds)
                        row.engines[name].round_seconds.append(seconds)
                    except RemoteError as error:
                        row.engines[name] = Result("failed", str(error))
                        del running[name]
            for name in running:
                row.engines[name].latency_seconds = statistics.median(row.engines[name].round_seconds)
        return row
