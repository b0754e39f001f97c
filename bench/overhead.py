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
from dunnock.litert import Interpreter
from dunnock.onnxruntime import InferenceSession
from onnx_import.graphs import make_model, node
from tflite.writer import given, single

CALLS, REPEATS = 20_000, 5
ROOT = Path(__file__).resolve().parent.parent


def seconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=CALLS, repeat=REPEATS)) / CALLS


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
    return {name: seconds(call) for name, call in calls.items()}


def through_drop_ins() -> dict[str, tuple[float, float]]:
    """For each way to call, the time of `Session.run` and of the same work through the drop-in, copies included."""
    x = np.ones((1, 4), np.float32)
    tflite = single("RELU", [given(x)])
    tflite.signature("main", tflite.main, {"x": 0}, {"y": 1})
    onnx = make_model([node("Relu", ["x"], ["y"])], {"x": x}, ["y"]).SerializeToString()
    interpreter, runtime = Interpreter(model_content=bytes(tflite)), InferenceSession(onnx)
    interpreter.allocate_tensors()
    runner, direct = interpreter.get_signature_runner(), dunnock.Session(onnx)

    def set_invoke_get() -> object:
        interpreter.set_tensor(0, x)
        interpreter.invoke()
        return interpreter.get_tensor(1)

    calls: dict[str, Callable[[], object]] = {
        "InferenceSession.run": lambda: runtime.run(["y"], {"x": x}),
        "set_tensor, invoke, get_tensor": set_invoke_get,
        "A signature runner": lambda: runner(x=x),
    }
    return {name: (seconds(lambda: direct.run({"x": x})), seconds(call)) for name, call in calls.items()}


def from_cpp() -> list[float]:
    """The same calls, in the same order."""
    library, program = ROOT / "build" / "release" / "lib", options.BUILD / "overhead"
    options.BUILD.mkdir(parents=True, exist_ok=True)
    flags = ["-std=c++23", "-O2", f"-I{ROOT / 'include'}", f"-L{library}", f"-Wl,-rpath,{library}", "-ldunnock"]
    source = Path(__file__).with_suffix(".cpp")
    subprocess.run([os.environ.get("CXX", "c++"), source, *flags, "-o", program], check=True)
    return [float(word) for word in subprocess.check_output([program]).split()]


def main() -> int:
    argparse.ArgumentParser(prog="./dev bench overhead", description=__doc__).parse_args()
    lines = [["Call", "Python", "C++"]]
    for (name, python), cpp in zip(from_python().items(), from_cpp(), strict=True):
        lines.append([name, f"{python * 1e9:.0f} ns", f"{cpp * 1e9:.0f} ns"])
    print("\n".join(report.grid(lines)))
    lines = [["Drop-in", "Session.run", "Through it"]]
    lines += [[name, *(f"{time * 1e9:.0f} ns" for time in times)] for name, times in through_drop_ins().items()]
    print("", *report.grid(lines), sep="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
