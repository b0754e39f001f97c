"""Arm NN's delegate, as a set of Dunnock's options. No library is loaded."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dunnock.errors import InputError

# These ask for what Dunnock does by itself, or allow what it has no need of.
_NEEDLESS = {
    "allow-expanded-dims",
    "disable-tflite-runtime-fallback",
    "enable-fast-math",
    "infer-output-shape",
    "logging-severity",
    "memory-import",
    "reduce-fp32-to-bf16",
    "save-cached-network",
}
_PROFILING = (
    "counter-capture-period",
    "enable-external-profiling",
    "enable-internal-profiling",
    "file-only-external-profiling",
    "gpu-enable-profiling",
    "gpu-kernel-profiling-enabled",
    "incoming-capture-file",
    "internal-profiling-detail",
    "outgoing-capture-file",
    "profiling-file-format",
    "timeline-profiling",
)
_DONE_ELSEWHERE = {
    **dict.fromkeys(_PROFILING, "`dunnock profile`"),
    **dict.fromkeys(("gpu-tuning-level", "gpu-mlgo-tuning-file"), "`dunnock tune`"),
    "debug-data": "`experimental_preserve_all_tensors`",
    "dynamic-backends-path": "`dunnock.load_plugin`",
    "serialize-to-dot": "`dunnock inspect --dot`",
}
_TRUTHS = {"1": True, "true": True, "0": False, "false": False}


class DelegateError(InputError, ValueError, OSError):
    """LiteRT raises OSError for a library that it cannot open, and ValueError for a delegate that fails."""


class Delegate:
    """Stands for Arm NN's delegate. `options` holds what its own options mean to a `dunnock.Session`."""

    def __init__(self, library: str | os.PathLike[str], options: Mapping[str, object] | None = None) -> None:
        self.options: dict[str, Any] = {}
        try:
            if "armnn" not in Path(library).name.lower():
                raise ValueError("Dunnock runs no delegates, and only Arm NN's has options that it can take over")
            for key, value in (options or {}).items():
                self._take(key, str(value))
        except ValueError as error:
            raise DelegateError(f"Failed to load delegate from {library}: {error}") from None

    def _take(self, key: str, value: str) -> None:
        if key == "backends":
            self.options["backends"] = value
        elif key == "number-of-threads":
            if not value.isdecimal():
                raise ValueError(f"{key} must be a whole number, not {value!r}")
            self.options["threads"] = int(value)
        elif key == "reduce-fp32-to-fp16":
            if value.lower() not in _TRUTHS:
                raise ValueError(f"{key} must be true or false, not {value!r}")
            self.options["precision"] = "fp16" if _TRUTHS[value.lower()] else "fp32"
        elif key in ("cached-network-filepath", "gpu-tuning-file"):
            if value:  # Arm NN's own file stays as it is.
                self.options["cache_dir"] = str(Path(value).absolute().with_name("dunnock-cache"))
        elif key in _DONE_ELSEWHERE:
            if _TRUTHS.get(value.lower(), bool(value)):
                warnings.warn(f"Arm NN's option {key!r} has no effect: use {_DONE_ELSEWHERE[key]}", stacklevel=4)
        elif key not in _NEEDLESS:
            raise ValueError(f"Arm NN's delegate has no option {key!r}")

    def __repr__(self) -> str:
        return f"<dunnock.litert.Delegate {self.options}>"


def load_delegate(library: str | os.PathLike[str], options: Mapping[str, object] | None = None) -> Delegate:
    """Takes the name of Arm NN's delegate, such as "libarmnnDelegate.so", which need not be installed."""
    return Delegate(library, options)
