"""Dunnock and its peers behind one interface, each in float32 and with its telemetry off.

A peer is timed on its leanest call, with the inputs already in place where it allows that. Dunnock is timed on all of
`Session.run`. Each engine is imported only in its own process.
"""

import importlib
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Feeds = dict[str, Array]


@dataclass(frozen=True)
class Port:
    """An input or output, as the model's own framework declares it. An open dimension is -1."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    scale: float = 0
    zero_point: int = 0


@dataclass(frozen=True)
class Model:
    path: Path
    inputs: list[Port]
    """At the shapes that are timed."""
    outputs: list[Port]


class Engine:
    """One loaded model."""

    title: ClassVar[str]
    package: ClassVar[str]
    """The distribution whose version is reported."""
    module: ClassVar[str]
    formats: ClassVar[tuple[str, ...]] = (".tflite", ".onnx")
    api: ClassVar[Any]

    @classmethod
    def start(cls) -> None:
        """Imports the engine."""
        cls.api = importlib.import_module(cls.module)

    @classmethod
    def convert(cls, model: Model, folder: Path) -> Path:
        """The file to load, made in `folder` if the engine has a format of its own."""
        return model.path

    def __init__(self, file: Path, model: Model, threads: int) -> None:
        raise NotImplementedError

    def run(self, feeds: Feeds) -> list[Array]:
        raise NotImplementedError

    def lean_call(self, feeds: Feeds) -> Callable[[], object]:
        """What is timed. `run` has just been given the same inputs."""
        raise NotImplementedError


class Dunnock(Engine):
    title, package, module = "Dunnock", "dunnock", "dunnock"

    def __init__(self, file: Path, model: Model, threads: int) -> None:
        self.session = self.api.Session(file, threads=threads)
        self.buffers: list[Array] | None = None
        """What the timed call writes into. By default it allocates its outputs."""

    def run(self, feeds: Feeds) -> list[Array]:
        return list(self.session.run(list(feeds.values())).values())

    def lean_call(self, feeds: Feeds) -> Callable[[], object]:
        return partial(self.session.run, list(feeds.values()), self.buffers)


class LiteRT(Engine):
    title, package, module = "LiteRT", "ai-edge-litert", "ai_edge_litert.interpreter"
    formats = (".tflite",)
    kernel_sets = ("AUTO", "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "BUILTIN_REF")
    """The first uses XNNPACK."""

    def __init__(self, file: Path, model: Model, threads: int, kernels: str = kernel_sets[0]) -> None:
        resolver = self.api.OpResolverType[kernels]
        self.interpreter = self.api.Interpreter(str(file), num_threads=threads, experimental_op_resolver_type=resolver)
        self.interpreter.allocate_tensors()
        self.details = self.interpreter.get_input_details(), self.interpreter.get_output_details()

    def ports(self) -> list[list[Port]]:
        return [
            [Port(x["name"], np.dtype(x["dtype"]), tuple(x["shape"].tolist()), *x["quantization"]) for x in side]
            for side in self.details
        ]

    def run(self, feeds: Feeds) -> list[Array]:
        for detail, array in zip(self.details[0], feeds.values(), strict=True):
            self.interpreter.set_tensor(detail["index"], array)
        self.interpreter.invoke()
        return [self.interpreter.get_tensor(detail["index"]) for detail in self.details[1]]

    def lean_call(self, feeds: Feeds) -> Callable[[], object]:
        return partial(self.interpreter.invoke)


class OnnxRuntime(Engine):
    title, package, module = "ONNX Runtime", "onnxruntime", "onnxruntime"
    formats = (".onnx",)
    kernel_sets = ("ORT_ENABLE_ALL", "ORT_DISABLE_ALL")

    @classmethod
    def start(cls) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        super().start()
        cls.api.disable_telemetry_events()

    def __init__(self, file: Path, model: Model, threads: int, kernels: str = kernel_sets[0]) -> None:
        options = self.api.SessionOptions()
        options.intra_op_num_threads = threads
        options.graph_optimization_level = getattr(self.api.GraphOptimizationLevel, kernels)
        self.session = self.api.InferenceSession(file, options, providers=["CPUExecutionProvider"])

    def ports(self) -> list[list[Port]]:
        def port(x: Any) -> Port:
            name = x.type.removeprefix("tensor(").removesuffix(")")
            shape = tuple(size if isinstance(size, int) else -1 for size in x.shape)
            return Port(x.name, np.dtype("float32" if name == "float" else name), shape)

        return [[port(x) for x in side] for side in (self.session.get_inputs(), self.session.get_outputs())]

    def run(self, feeds: Feeds) -> list[Array]:
        return list(self.session.run(None, feeds))

    def lean_call(self, feeds: Feeds) -> Callable[[], object]:
        return partial(self.session.run, [output.name for output in self.session.get_outputs()], feeds)


class OpenVino(Engine):
    title, package, module = "OpenVINO", "openvino", "openvino"

    @classmethod
    def start(cls) -> None:
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # it then uses its own empty stand-in
        super().start()

    def __init__(self, file: Path, model: Model, threads: int) -> None:
        core = self.api.Core()
        graph = core.read_model(file)
        if graph.is_dynamic():
            graph.reshape({i: self.api.PartialShape(list(port.shape)) for i, port in enumerate(model.inputs)})
        settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
        self.request = core.compile_model(graph, "CPU", settings).create_infer_request()

    def run(self, feeds: Feeds) -> list[Array]:
        return list(self.request.infer(list(feeds.values())).to_tuple())

    def lean_call(self, feeds: Feeds) -> Callable[[], object]:
        # The compiled base class, since the Python wrapper takes longer than a small model.
        infer = self.api._pyopenvino.InferRequest.infer
        return partial(infer, self.request, {}, share_outputs=True, decode_strings=False)


class Mnn(Engine):
    title, package, module = "MNN", "mnn", "MNN"

    @classmethod
    def convert(cls, model: Model, folder: Path) -> Path:
        file = folder / "model.mnn"
        # The converter itself: the `mnnconvert` command around it uploads a report of each use.
        arguments = ["-f", model.path.suffix[1:].upper(), "--modelFile", str(model.path), "--MNNModel", str(file)]
        code = "import sys, _tools; _tools.mnnconvert(sys.argv)"
        return _converted(file, [sys.executable, "-c", code, *arguments])

    def __init__(self, file: Path, model: Model, threads: int) -> None:
        self.model, self.expr = model, self.api.expr
        runtime = self.api.nn.create_runtime_manager(({"backend": "CPU", "numThread": threads, "precision": "high"},))
        names = [port.name for port in model.inputs], [port.name for port in model.outputs]
        self.net = self.api.nn.load_module_from_file(str(file), *names, runtime_manager=runtime)
        self.declared = self.net.get_info()["inputs"]

    def run(self, feeds: Feeds) -> list[Array]:
        # MNN may take and give a quantized edge as real numbers, and it narrows int64.
        expr = self.expr
        self.inputs = []
        for declared, port, given in zip(self.declared, self.model.inputs, feeds.values(), strict=True):
            is_real = port.scale and declared.dtype == expr.float
            array = (given - float(port.zero_point)) * port.scale if is_real else given
            ours, theirs = (np.float32, expr.float) if declared.dtype == expr.float else (np.int32, expr.int)
            layout = expr.NHWC if declared.data_format == expr.NHWC else expr.NCHW
            variable = expr.const(np.array(array, ours), list(array.shape), layout, theirs)
            self.inputs.append(expr.convert(expr.cast(variable, declared.dtype), declared.data_format))
            self.inputs[-1].fix_as_const()
        results = []
        for port, variable in zip(self.model.outputs, self.net.forward(self.inputs), strict=True):
            layout = expr.NCHW if self.model.path.suffix == ".onnx" else expr.NHWC
            plain = expr.convert(variable, layout) if variable.data_format == expr.NC4HW4 else variable
            array = np.array((plain if plain.dtype == expr.float else expr.cast(plain, expr.int)).read())
            is_real = port.scale and array.dtype.kind == "f"
            results.append(np.rint(array / port.scale + port.zero_point) if is_real else array)
        return results

    def lean_call(self, feeds: Feeds) -> Callable[[], object]:
        return partial(self.net.forward, self.inputs)


class Ncnn(Engine):
    title, package, module = "ncnn", "ncnn", "ncnn"
    formats = (".onnx",)

    @classmethod
    def convert(cls, model: Model, folder: Path) -> Path:
        source = folder / "model.onnx"  # pnnx writes beside its input
        source.unlink(missing_ok=True)
        source.symlink_to(model.path)
        codes = {"float32": "f32", "int32": "i32", "int64": "i64", "uint8": "u8"}
        shapes = ",".join(f"{list(port.shape)}{codes[port.dtype.name]}" for port in model.inputs).replace(" ", "")
        converter = str(distribution("pnnx").locate_file("pnnx/pnnx"))
        return _converted(folder / "model.ncnn.param", [converter, source.name, f"inputshape={shapes}", "fp16=0"])

    def __init__(self, file: Path, model: Model, threads: int) -> None:
        self.net = self.api.Net()
        options = self.net.opt
        options.num_threads = threads
        options.use_vulkan_compute = options.use_bf16_storage = False
        options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = False
        if self.net.load_param(str(file)) or self.net.load_model(str(file.with_suffix(".bin"))):
            raise RuntimeError("ncnn lacks a layer that the model needs")
        self.outputs = [f"out{i}" for i in range(len(model.outputs))]

    def _extract(self) -> list[Any]:
        with self.net.create_extractor() as extractor:
            for i, mat in enumerate(self.inputs):
                extractor.input(f"in{i}", mat)
            return [extractor.extract(name)[1] for name in self.outputs]

    def run(self, feeds: Feeds) -> list[Array]:
        # ncnn has no batch axis and no int64.
        arrays = [np.atleast_1d(x[0] if x.ndim > 1 and len(x) == 1 else x) for x in feeds.values()]
        arrays = [x.astype(np.int32) if x.dtype == np.int64 else x for x in arrays]
        self.inputs = [self.api.Mat(array).clone() for array in arrays]
        return [np.array(mat) for mat in self._extract()]

    def lean_call(self, feeds: Feeds) -> Callable[[], object]:
        return self._extract


def _converted(file: Path, command: list[str]) -> Path:
    """The file that `command` makes. It is run once, even if it fails."""
    if not (tried := file.with_suffix(".tried")).exists():
        subprocess.run(command, cwd=file.parent, check=False)
        tried.touch()
    if not file.exists():
        raise RuntimeError("its converter refuses the model")
    return file


PEERS: dict[str, type[Engine]] = {
    "litert": LiteRT,
    "onnxruntime": OnnxRuntime,
    "openvino": OpenVino,
    "mnn": Mnn,
    "ncnn": Ncnn,
}
ENGINES: dict[str, type[Engine]] = {"dunnock": Dunnock, **PEERS}
