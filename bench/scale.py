"""Times the loading of ever longer graphs, each in a new process, to show that the cost per operator stays level."""

import argparse
import multiprocessing
import sys
import time

import dunnock
from bench import report
from bench.measure import memory_bytes
from safety.models import chain, tflite_chain

KINDS = {
    "ONNX, mixed": lambda count: chain(count, ("MatMul", "Add", "Tanh", "Softmax"), (1, 4)).SerializeToString(),
    "ONNX, elementwise": lambda count: chain(count, ("Add", "Tanh")).SerializeToString(),
    "TFLite, with skips": tflite_chain,
}


def load(model: bytes) -> tuple[float, int]:
    """The seconds, and the growth of the peak resident size."""
    before, start = memory_bytes("VmHWM"), time.perf_counter()
    dunnock.Session(model)
    return time.perf_counter() - start, memory_bytes("VmHWM") - before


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
