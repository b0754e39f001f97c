"""Times the OpenCL backend on an NVIDIA GPU beside PyTorch with cuDNN, cuBLAS and CLBlast. docs/gpu.md has the method.

Run it as `PYTHONPATH=tests/python python -m bench.gpu`, where PyTorch has CUDA. Of Dunnock it needs only the command.
"""

import argparse
import copy
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import transformers
from tqdm import tqdm

from bench import gpu_clblast
from bench.architectures import Architecture
from bench.export import FirstOutput, convolutional, picture
from contract import FLOAT16_BOUND, FLOAT32_BOUND, relative_l2

NETWORKS = ("mobilenetv2_100", "mobilenetv3_large_100", "efficientnet_b0", "resnet18", "resnet50", "minilm")
TOKENS = 128
BOUNDS = {"fp32": FLOAT32_BOUND, "fp16": FLOAT16_BOUND}

# (M, N, K): squares, and then layers of ResNet-50, MobileNetV2 and transformers.
SQUARES = [(n, n, n) for n in (256, 512, 1024, 2048, 4096)]
LAYERS = [(3136, 64, 576), (784, 512, 128), (196, 1024, 256), (49, 512, 2048), (12544, 96, 16), (128, 1536, 384)]
LAYERS += [(197, 768, 3072), (1, 1000, 2048)]


@dataclass
class Job:
    """A model file with its inputs, and what PyTorch does in its place."""

    name: str
    precision: str
    model: Path
    inputs: list[Path]
    expected: np.ndarray[Any, Any]
    peers: Callable[[], dict[str, float]]


def device_seconds(work: Callable[[], Any]) -> tuple[float, torch.cuda.CUDAGraph, Any]:
    """The time of one replay of `work` as a CUDA graph, among many that are queued back to back."""
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()
    samples, replays = [], 10
    for _ in range(15):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        graph.replay()
        start.record()
        for _ in range(replays):
            graph.replay()
        end.record()
        end.synchronize()
        samples.append(start.elapsed_time(end) / 1e3 / replays)
    return statistics.median(samples), graph, result


def forms(model: torch.nn.Module, inputs: Sequence[torch.Tensor]) -> Iterator[torch.nn.Module]:
    """As it is; with its batch norms folded; and with cuDNN's fused convolution, addition and ReLU as well."""
    yield model
    for optimize in (torch.jit.freeze, torch.jit.optimize_for_inference) if inputs[0].dim() == 4 else ():
        yield optimize(torch.jit.trace(model, tuple(inputs), check_trace=False))


def time_network(
    model: torch.nn.Module, inputs: Sequence[torch.Tensor], precision: str, expected: Any
) -> dict[str, float]:
    """In the quickest of its forms and the two memory formats."""
    dtype = torch.float16 if precision == "fp16" else torch.float32
    timings = []
    for layout in (torch.contiguous_format, torch.channels_last)[: 2 if inputs[0].dim() == 4 else 1]:
        moved = copy.deepcopy(model).to("cuda", dtype, memory_format=layout)
        placed = [x.to("cuda", dtype, memory_format=layout) if x.is_floating_point() else x.cuda() for x in inputs]
        for form in forms(moved, placed):
            seconds, graph, result = device_seconds(partial(form, *placed))
            samples = []
            for _ in range(100):
                start = time.perf_counter()
                for target, source in zip(placed, inputs, strict=True):
                    target.copy_(source.cuda())
                graph.replay()
                result.cpu()
                samples.append(time.perf_counter() - start)
            error = relative_l2(result.cpu().numpy(), expected)
            timings.append({"torch": seconds, "torch host": statistics.median(samples), "torch error": error})
    best = min(timings, key=lambda timing: timing["torch"])
    return best | {"torch host": min(timing["torch host"] for timing in timings)}


class Encoder(FirstOutput):
    """Makes the additive mask itself, since the library's own way waits for the device and cannot be captured."""

    def forward(self, *inputs: torch.Tensor) -> Any:
        states = self.model.embeddings(input_ids=inputs[0])
        mask = (1 - inputs[1][:, None, None, :].to(states.dtype)) * -1e4
        return self.model.encoder(states, attention_mask=mask)[0]


def make_network(name: str) -> tuple[torch.nn.Module, list[torch.Tensor]]:
    torch.manual_seed(0)
    if name != "minilm":
        return convolutional(Architecture(name, 224), trained=False).eval(), [picture(224)]
    config = transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    tokens = torch.randint(1000, 2000, (1, TOKENS))
    return Encoder(transformers.BertModel(config), []).eval(), [tokens, torch.ones_like(tokens)]


def save_inputs(stem: Path, inputs: Sequence[torch.Tensor]) -> list[Path]:
    paths = [stem.with_suffix(f".{i}.npy") for i in range(len(inputs))]
    for path, tensor in zip(paths, inputs, strict=True):
        np.save(path, tensor.numpy())
    return paths


def network_jobs(name: str, folder: Path) -> Iterator[Job]:
    model, inputs = make_network(name)
    path = folder / f"{name}.onnx"
    torch.onnx.export(model, tuple(inputs), path, dynamo=False, opset_version=17, output_names=["output"])
    files, expected = save_inputs(path, inputs), model.eval()(*inputs).numpy()
    for precision in BOUNDS:
        yield Job(name, precision, path, files, expected, partial(time_network, model, inputs, precision, expected))


def gemm_job(size: tuple[int, int, int], kind: str, folder: Path) -> Job:
    m, n, k = size
    if kind == "int8":
        a, b = (torch.randint(-127, 128, shape, dtype=torch.int8) for shape in ((m, k), (k, n)))
    else:
        a, b = (torch.randn(shape).to(torch.float16 if kind == "fp16" else torch.float32) for shape in ((m, k), (k, n)))
    element = onnx.helper.np_dtype_to_tensor_dtype(a.numpy().dtype)
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("MatMulInteger" if kind == "int8" else "MatMul", ["a", "b"], ["output"])],
        "gemm",
        [onnx.helper.make_tensor_value_info("a", element, (m, k))],
        [onnx.helper.make_tensor_value_info("output", onnx.TensorProto.INT32 if kind == "int8" else element, (m, n))],
        [onnx.numpy_helper.from_array(b.numpy(), "b")],
    )
    name = f"{m}x{n}x{k}_{kind}"
    path = folder / f"{name}.onnx"
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)]), path)

    def peers() -> dict[str, float]:
        left, multiply = a.cuda(), torch._int_mm if kind == "int8" else torch.mm
        rights = (b.cuda(), b.t().contiguous().cuda().t())
        timings = {"torch": min(device_seconds(lambda: multiply(left, right))[0] for right in rights)}  # noqa: B023
        return timings | ({"clblast": gpu_clblast.seconds(a.numpy(), b.numpy())} if kind == "fp32" else {})

    expected = (a.cuda().double() @ b.cuda().double()).cpu().numpy()
    return Job(name, "fp16" if kind == "fp16" else "fp32", path, save_inputs(path, [a]), expected, peers)


class Command:
    def __init__(self, path: Path, device: str, cache: Path) -> None:
        self.path, self.device, self.cache = path, device, cache

    def __call__(self, verb: str, job: Job, *options: str | Path) -> str:
        session = [
            "--backend",
            "opencl",
            "--device",
            self.device,
            "--precision",
            job.precision,
            "--cache-dir",
            str(self.cache),
        ]
        words = [str(word) for word in (self.path, verb, job.model, *job.inputs, *session, *options)]
        # An ICD loader in this process may cut its variables short, so the child gets them as they were at the start.
        return subprocess.check_output(words, text=True, env=os.environ)

    def error(self, job: Job) -> float:
        """Also builds the kernels."""
        folder = job.model.with_suffix(f".{job.precision}")
        self("run", job, "-o", folder)
        return float(relative_l2(np.load(folder / "output.npy"), job.expected))

    def measure(self, job: Job) -> dict[str, Any]:
        steps = json.loads(self("profile", job, "--json", "--runs", "100" if job.name in NETWORKS else "15"))["steps"]
        timings = {"dunnock": sum(step.get("seconds", 0) for step in steps if step["kind"] != "transfer")}
        if job.name in NETWORKS:
            bench = json.loads(self("bench", job, "--json", "--runs", "300"))
            timings |= {"dunnock host": bench["latency_seconds"]["p50"], "first result": bench["first_result_seconds"]}
        return timings | {"steps": steps}


def report(title: str, rows: Sequence[dict[str, Any]], peer: str) -> None:
    rows = [row for row in rows if peer in row]
    if not rows:
        return
    print(f"\n{title:<32}{'dunnock':>9}{peer:>9}  ratio   host to host, both   error, both (microseconds)")
    for row in rows:
        times = "".join(f"{row[key] * 1e6:9.1f}" for key in ("dunnock", peer))
        hosts = "".join(f"{row.get(key, float('nan')) * 1e6:10.0f}" for key in ("dunnock host", f"{peer} host"))
        errors = "".join(f"{row.get(key, float('nan')):9.1e}" for key in ("error", f"{peer} error"))
        ratio = row[peer] / row["dunnock"]
        print(f"{row['name']:<27}{row['precision']:<5}{times}{ratio:7.2f} {hosts}{errors}")
    print(f"{'geometric mean':<50}{statistics.geometric_mean(row[peer] / row['dunnock'] for row in rows):7.2f}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help="networks or gemm (default: both)")
    parser.add_argument("--command", type=Path, default=Path("build/release/bin/dunnock"))
    parser.add_argument("--out", type=Path, default=Path("build/bench/gpu"), help="for the models and results.json")
    parser.add_argument("--tune", action="store_true", help="run `dunnock tune` first")
    args = parser.parse_args()
    args.command = args.command.resolve()
    args.out.mkdir(parents=True, exist_ok=True)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    devices = json.loads(subprocess.check_output([args.command, "devices", "--json"]))
    name = next(device["name"] for device in devices if device["backend"] == "opencl")
    if name != torch.cuda.get_device_name():
        parser.error(f"OpenCL would run on {name}, and PyTorch on {torch.cuda.get_device_name()}")
    print(f"{name}, PyTorch {torch.__version__}")

    jobs: list[Job] = []
    if "networks" in (args.groups or ["networks"]):
        jobs += [job for network in NETWORKS for job in network_jobs(network, args.out)]
    if "gemm" in (args.groups or ["gemm"]):
        jobs += [gemm_job(size, "fp32", args.out) for size in SQUARES + LAYERS]
        jobs += [gemm_job(size, kind, args.out) for kind in ("fp16", "int8") for size in SQUARES[2:]]
    command = Command(args.command, name, args.out / ("tuned" if args.tune else "untuned"))
    for job in jobs if args.tune else []:
        command("tune", job)
    with ThreadPoolExecutor() as pool:
        errors = list(pool.map(command.error, jobs))
    rows = []
    for job, error in zip(tqdm(jobs), errors, strict=True):
        rows.append({"name": job.name, "precision": job.precision, "error": error} | job.peers() | command.measure(job))
        (args.out / "results.json").write_text(json.dumps(rows))
    for precision in BOUNDS:
        report("cuDNN", [row for row in rows if row["name"] in NETWORKS and row["precision"] == precision], "torch")
    for kind in ("fp32", "fp16", "int8"):
        report("cuBLAS", [row for row in rows if row["name"].endswith(kind)], "torch")
    report("CLBlast", rows, "clblast")
    return int(not all(row["error"] <= BOUNDS[row["precision"]] for row in rows))


if __name__ == "__main__":
    with torch.no_grad():
        sys.exit(main())
