"""What this machine is, and the most that it can do."""

import os
import platform
import re
import subprocess
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from bench.engines import ENGINES

_SOURCE = Path(__file__).with_name("limits.cpp")


@dataclass
class Work:
    """What a model's convolutions and matrix products do, counted as plain ones."""

    float_macs: int = 0
    integer_macs: int = 0
    bytes: int = 0


class Machine:
    def __init__(self, folder: Path) -> None:
        self._probe = folder / "limits"
        native = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
        flags = ["-std=c++23", "-O2", "-ffp-contract=fast", native]
        subprocess.run([os.environ.get("CXX", "c++"), *flags, _SOURCE, "-o", self._probe], check=True)
        self._float_peak, self._int8_peak, _ = self._rates(1 << 16)

    def _rates(self, size: int) -> list[float]:
        return [float(word) for word in subprocess.check_output([self._probe, str(size)]).split()]

    def limit_seconds(self, work: Work, file_bytes: int, threads: int) -> float:
        """The longer of doing the arithmetic at the peak and reading the weights once, if threads scale perfectly."""
        weight_bytes = min(file_bytes, work.bytes)
        floats, integers, reading = self._rates(weight_bytes)
        # The clock varies, so the peak is the most that has been seen.
        self._float_peak, self._int8_peak = max(self._float_peak, floats), max(self._int8_peak, integers)
        arithmetic = work.float_macs / self._float_peak + work.integer_macs / self._int8_peak
        return max(arithmetic, weight_bytes / reading) / threads

    def describe(self, engines: list[str]) -> dict[str, Any]:
        import dunnock  # noqa: PLC0415  # the peers' processes import this module too, and should not load it

        processor = subprocess.check_output(["lscpu"], text=True, env={**os.environ, "LC_ALL": "C"})
        return {
            "cpu": " and ".join(re.findall(r"^\s*Model name:\s*(.*)", processor, re.MULTILINE)),
            "devices": [asdict(device) for device in dunnock.devices()],
            "cores": len(os.sched_getaffinity(0)),
            "float32_macs_per_second": self._float_peak,
            "int8_macs_per_second": self._int8_peak,
            "versions": {
                name: dunnock.__version__ if name == "dunnock" else version(ENGINES[name].package) for name in engines
            },
        }
