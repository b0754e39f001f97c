"""An object that lives in a process of its own, so that engines share no memory, threads or crashes."""

import multiprocessing
import os
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

LONGEST_CALL_SECONDS = 900


class RemoteError(Exception):
    """The object raised an exception, crashed or hung."""


def _serve(pipe: Connection, log: Path, factory: Callable[..., object], arguments: tuple[object, ...]) -> None:
    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    try:
        target = factory(*arguments)
        pipe.send((None, None))
        while True:
            method, arguments = pipe.recv()
            pipe.send((None, getattr(target, method)(*arguments)))
    except EOFError:
        pass
    except Exception as error:
        lines = [line for line in str(error).splitlines() if line.strip()]
        pipe.send((lines[-1] if lines else type(error).__name__, None))


class Remote:
    """Makes `factory(*arguments)` in a new process, whose output goes to `log`. After an error it is of no more use."""

    def __init__(self, log: Path, factory: Callable[..., object], *arguments: object) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, log, factory, arguments), daemon=True)
        self._process.start()
        theirs.close()
        self._answer()

    def call(self, method: str, *arguments: object) -> Any:
        self._pipe.send((method, arguments))
        return self._answer()

    def _answer(self) -> Any:
        try:
            error, result = self._pipe.recv() if self._pipe.poll(LONGEST_CALL_SECONDS) else ("it hung", None)
        except (EOFError, ConnectionError):
            error, result = "it crashed", None
        if error is not None:
            self.close()
            raise RemoteError(error)
        return result

    @property
    def closed(self) -> bool:
        return self._pipe.closed

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()
