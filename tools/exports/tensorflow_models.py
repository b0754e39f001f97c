"""Converts Keras models with TensorFlow's converter, in each number format, and checks Dunnock's results.

Float models must agree with Keras, and the rest with LiteRT's kernel sets, under the numerical contract.
Needs tensorflow, dunnock and what the tests need.
"""

import argparse
import contextlib
import io
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from keras_architectures import ARCHITECTURES, VOCABULARY, make
from numpy.typing import NDArray

sys.path.append(str(Path(__file__).parents[2] / "tests/python"))
import dunnock
from contract import QUANTIZED_INPUTS, assert_among_peers, assert_close
from tflite.oracle import KERNEL_SETS
from tflite.writer import Model

Inputs = dict[str, NDArray[Any]]
FORMS = ["float32", "float16", "dynamic_range", "int8", "int16x8"]
SIGNATURE = "serving_default"


def sample(model: Any, batch: int, seed: int) -> Inputs:
    rng = np.random.default_rng(seed)
    bounds = {"int32": (0, VOCABULARY), "float32": (-1, 1)}
    return {x.name: rng.uniform(*bounds[x.dtype], (batch, *x.shape[1:])).astype(x.dtype) for x in model.inputs}


def convert(saved: Path, form: str, samples: list[Inputs]) -> bytes:
    converter = tf.lite.TFLiteConverter.from_saved_model(str(saved))
    if form != "float32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if form == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if form.startswith("int"):
        converter.representative_dataset = lambda: iter(samples)
    if form == "int16x8":
        kinds = tf.lite.OpsSet
        wide = kinds.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        converter.target_spec.supported_ops = [wide, kinds.TFLITE_BUILTINS]
    return bytes(converter.convert())


def litert_results(model: bytes, kernels: Any, samples: list[Inputs]) -> list[NDArray[Any]]:
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=kernels)
    run = interpreter.get_signature_runner(SIGNATURE)
    return [next(iter(run(**inputs).values())) for inputs in samples]


def output_step(path: Path, session: dunnock.Session) -> float:
    """The scale of the output before the model dequantizes it, or 0."""
    if session.operators[-1].type != "DEQUANTIZE":
        return 0
    quantization = dunnock.Session(path, outputs=session.operators[-2].outputs[-1:]).outputs[0].quantization
    return quantization.scale if quantization else 0


def check(path: Path, form: str, model: Any, samples: list[Inputs]) -> None:
    session = dunnock.Session(path, signature=SIGNATURE)
    ours = [next(iter(session.run(inputs).values())) for inputs in samples]
    fallen = {step["kind"] for step in session.plan()["steps"] if step["backend"] != "cpu"}
    assert not fallen, f"steps of {fallen} are not on the cpu backend"
    if form == "float32":
        for actual, inputs in zip(ours[:2], samples, strict=False):
            assert_close(actual, model(list(inputs.values())).numpy())
        return
    peers = []
    for kernels in KERNEL_SETS:
        with contextlib.suppress(RuntimeError, ValueError):
            peers.append(litert_results(path.read_bytes(), kernels, samples))
    if not peers:
        raise NotImplementedError("LiteRT cannot run it")
    if form in ("dynamic_range", "int16x8"):
        # For these the kernel sets round alike, and so do not show how far apart two right answers can be.
        peers.append(litert_results(bytes(Model.read(path).dequantize()), KERNEL_SETS[1], samples))
    assert_among_peers(ours, peers, step=output_step(path, session))


def main() -> int:
    by_name = {build.__name__: build for build in ARCHITECTURES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all: {', '.join(by_name)}")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--folder", type=Path, default=Path("build/exports/tensorflow"), help="models here are reused")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)

    failures = 0
    for name in arguments.names or by_name:
        # The converter takes recurrent layers only with a fixed batch, and its calibration crashes in their loops.
        fixed = "lstm" in name or "gru" in name
        model = make(by_name[name], 1 if fixed else None)
        samples = [sample(model, 2 if seed == 1 and not fixed else 1, seed) for seed in range(QUANTIZED_INPUTS)]
        with tempfile.TemporaryDirectory() as folder:
            saved = Path(folder, name)
            for form in (form for form in arguments.forms if not (fixed and form.startswith("int"))):
                path = arguments.folder / f"{name}_{form}.tflite"
                try:
                    if not path.exists():
                        with contextlib.redirect_stdout(io.StringIO()):
                            if not saved.exists():
                                model.export(
                                    str(saved),
                                    input_signature=[[tf.TensorSpec(x.shape, x.dtype, x.name) for x in model.inputs]],
                                )
                            path.write_bytes(convert(saved, form, samples))
                    check(path, form, model, samples)
                    outcome = "agrees"
                except (AssertionError, dunnock.Error) as error:
                    outcome = f"FAILED: {error}"
                    failures += 1
                except Exception as error:  # The converter's errors have no common class.
                    outcome = f"no result from TensorFlow: {str(error).strip().splitlines()[0][:200]}"
                print(f"{name:20} {form:14} {outcome}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
