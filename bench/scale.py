"""Times the loading of ever longer graphs, each in a new process, to show that the cost per operator stays level."""

import argparse
import multiprocessing
import sys
import time
from pathlib import Path

import dunnock
from bench import report
from safety.models import chain, tflite_chain

KINDS = {
    "ONNX, mixed": lambda count: chain(count, ("MatMul", "Add", "Tanh", "Softmax"), (1, 4)).SerializeToString(),
    "ONNX, elementwise": lambda count: chain(count, ("Add", "Tanh")).SerializeToString(),
    "TFLite, with skips": tflite_chain,
}


def peak_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def load(model: bytes) -> tuple[float, int]:
    """The seconds, and the growth of the peak resident size."""
    before, start = peak_bytes(), time.perf_counter()
    dunnock.Session(model)
    return time.perf_counter() - start, peak_bytes() - before


def main() -> int:
    argparse.ArgumentParser(prog="./dev bench scale", description=__doc__).parse_args()
    lines = [["Graph", "Operators", "Load", "Memory"]]
    for name, make in KINDS.items():
        for count in (5000, 50_000):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                seconds, memory = pool.apply(load, [make(count)])
            lines.append([name, f"{count:,}", f"{seconds * 1e3:.0f} ms", f"{memory / 2**20:.0f} MiB"])
    print("\n".join(report.grid(lines)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
