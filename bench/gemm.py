"""Times `dunnock.gemm` on square matrices, as a share of the machine's measured peak."""

import argparse
import os
import sys
from functools import partial
from typing import Any

import numpy as np

import contract
import dunnock
from bench import options, report
from bench.engines import Array
from bench.machine import Machine
from bench.measure import median_seconds

FORMATS = {
    "float32": (np.float32, np.float32, np.float32),
    "uint8 by int8 to int32": (np.uint8, np.int8, np.int32),
    "int8 by int8 to int32": (np.int8, np.int8, np.int32),
    "int8 by int8 to int8": (np.int8, np.int8, np.int8),
}
CHECKED_ROWS = 8


def operand(size: int, dtype: Any, seed: int) -> Array:
    values = np.random.default_rng(seed).uniform(-1, 1, (size, size))
    return values.astype(dtype) if dtype == np.float32 else (values * 127).astype(np.int8).view(dtype)


def seconds_of(types: tuple[Any, Any, Any], size: int, threads: int, duration: float) -> list[float]:
    """With b packed beforehand, and with b given to each call."""
    a, b, out = operand(size, types[0], 0), operand(size, types[1], 1), np.empty((size, size), types[2])
    scale = 100 * size**0.5 if out.dtype == np.int8 else 1
    rows = slice(0, size, max(size // CHECKED_ROWS, 1))
    exact = a[rows].astype(np.float64) @ b / scale
    settings: dict[str, Any] = {"threads": threads, "out_scale": scale}
    times = []
    for call in (partial(dunnock.Gemm(b, **settings).run, a), partial(dunnock.Gemm(**settings).run, a, b)):
        out[...] = 0
        times.append(median_seconds(partial(call, out=out), duration))
        if out.dtype == np.int8:
            contract.assert_within_steps(out[rows], np.rint(exact).clip(-128, 127).astype(np.int8))
        else:
            contract.assert_close(out[rows], exact.astype(out.dtype))
    return times


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench gemm", description=__doc__)
    add, default = parser.add_argument, "default: %(default)s"
    add("--sizes", type=options.counts, default="256,512,1024,2048", help=default)
    add("--threads", type=options.counts, default="1", help=default)
    add("--seconds", type=float, default=0.1, help=f"for each figure ({default})")
    args = parser.parse_args()
    options.BUILD.mkdir(parents=True, exist_ok=True)
    machine = Machine(options.BUILD).describe([])
    lines = [["Types", "Size", "Threads", "Packed b, GMAC/s", "Share of peak", "Plain b, GMAC/s", "Share of peak"]]
    for name, types in FORMATS.items():
        peak = machine["float32_macs_per_second" if name == "float32" else "int8_macs_per_second"]
        for size in args.sizes:
            for threads in args.threads:
                cores = min(threads, len(os.sched_getaffinity(0)))
                lines.append([name, str(size), str(threads)])
                for seconds in seconds_of(types, size, threads, args.seconds):
                    lines[-1] += [f"{size**3 / seconds / 1e9:.0f}", f"{size**3 / seconds / peak / cores:.0%}"]
    print("\n".join([f"{machine['cpu']}. {report.peaks(machine)}", "", *report.grid(lines)]))
    return 0


if __name__ == "__main__":
    sys.exit(main())
