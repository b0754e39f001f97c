"""A contest that is short enough to hold hundreds of times: each engine keeps its process from case to case."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from bench.engines import Array
from bench.measure import Contest, Method, Result, Row
from bench.process import Remote
from bench.suite import Case

THIRTY_TWO_BITS_ONLY = ("mnn", "ncnn")
"""These are handed int64 and float16 inputs already converted, and would be timed on another operator."""


class Processes:
    """One for each name. It is started again after it has failed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._remotes: dict[str, Remote] = {}

    def get(self, name: str, factory: Callable[..., object], *arguments: object) -> Remote:
        if name not in self._remotes or self._remotes[name].closed:
            self._remotes[name] = Remote(self._folder / f"{name}.log", factory, *arguments)
        return self._remotes[name]

    def close(self) -> None:
        for remote in self._remotes.values():
            remote.close()


class Heat(Contest):
    """Dunnock writes into the caller's arrays here, as the peers write into their own."""

    def __init__(self, case: Case, written: tuple[bytes, list[Array]], method: Method, processes: Processes) -> None:
        model, inputs = written
        self._processes = processes
        path = method.cache / case.file
        if not path.exists() or path.read_bytes() != model:  # its date decides whether the conversions are kept
            path.write_bytes(model)
        super().__init__(case, path, method, inputs)

    def hold(self, names: list[str], threads: int) -> Row:
        converts = any(port.dtype.name in ("int64", "float16") for port in self._oracle.model.inputs)
        return super().hold([name for name in names if not (converts and name in THIRTY_TWO_BITS_ONLY)], threads)

    def _remote(self, stack: ExitStack, name: str, factory: Callable[..., object], *arguments: object) -> Remote:
        return self._processes.get(name, factory, *arguments)

    def _start(self, name: str, threads: int, result: Result, stack: ExitStack) -> Remote:
        remote = super()._start(name, threads, result, stack)
        if name == "dunnock":
            remote.call("work_in_place")
        return remote
