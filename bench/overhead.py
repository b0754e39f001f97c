"""Times calls that have next to no work to do, from Python and from C++."""

import argparse
import os
import subprocess
import sys
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

import dunnock
from bench import options, report

CALLS, REPEATS = 20_000, 5
ROOT = Path(__file__).resolve().parent.parent


def from_python() -> dict[str, float]:
    builder = dunnock.Builder()
    builder.output("y", builder.relu(builder.input("x", "float32", (1, 4))))
    x, y, b = np.ones((1, 4), np.float32), np.empty((1, 4), np.float32), np.ones((4, 4), np.float32)
    session, packed = dunnock.Session(builder), dunnock.Gemm(b)
    calls: dict[str, Callable[[], object]] = {
        "Session.run, into the caller's memory": lambda: session.run([x], [y]),
        "Session.run, to a new array": lambda: session.run([x]),
        "Gemm.run, into the caller's memory": lambda: packed.run(x, out=y),
        "gemm, to a new array": lambda: dunnock.gemm(x, b),
    }
    return {name: min(timeit.repeat(call, number=CALLS, repeat=REPEATS)) / CALLS for name, call in calls.items()}


def from_cpp() -> list[float]:
    """The same calls, in the same order."""
    library, program = ROOT / "build" / "release" / "lib", options.BUILD / "overhead"
    options.BUILD.mkdir(parents=True, exist_ok=True)
    flags = ["-std=c++20", "-O2", f"-I{ROOT / 'include'}", f"-L{library}", f"-Wl,-rpath,{library}", "-ldunnock"]
    source = Path(__file__).with_suffix(".cpp")
    subprocess.run([os.environ.get("CXX", "c++"), source, *flags, "-o", program], check=True)
    return [float(word) for word in subprocess.check_output([program]).split()]


def main() -> int:
    argparse.ArgumentParser(prog="./dev bench overhead", description=__doc__).parse_args()
    lines = [["Call", "Python", "C++"]]
    for (name, python), cpp in zip(from_python().items(), from_cpp(), strict=True):
        lines.append([name, f"{python * 1e9:.0f} ns", f"{cpp * 1e9:.0f} ns"])
    print("\n".join(report.grid(lines)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
