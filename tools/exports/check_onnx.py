"""Exports each architecture through both of PyTorch's ONNX exporters, and checks Dunnock against PyTorch.

Needs torch, torchvision, transformers, onnxscript and dunnock. Files that are already in the folder are not made again.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import torch
from architectures import ARCHITECTURES, Architecture, Inputs, build

import dunnock

EXPORTERS = ("torchscript", "dynamo")
TOLERANCE = 1e-4  # The numerical contract's bound on relative L2 error.
TORCHSCRIPT_OPSET = 20  # The newest that this exporter writes.


def export(architecture: Architecture, exporter: str, path: Path) -> None:
    names = list(architecture.inputs)
    inputs = tuple(architecture.inputs.values())
    model = architecture.model
    if exporter == "dynamo":
        shapes = tuple(architecture.dynamic.get(name) for name in names)
        torch.onnx.export(model, inputs, path, input_names=names, dynamic_shapes=(shapes,), verbose=False)
    else:
        axes = architecture.dynamic
        torch.onnx.export(
            model, inputs, path, input_names=names, dynamic_axes=axes, opset_version=TORCHSCRIPT_OPSET, dynamo=False
        )


def relative_error(session: dunnock.Session, architecture: Architecture, inputs: Inputs) -> float:
    """The greatest over the outputs."""
    expected = [x.numpy() for x in architecture.model(*inputs.values())]
    actual = session.run({name: x.numpy() for name, x in inputs.items()}).values()
    errors = [
        float(np.linalg.norm(got - want) / np.linalg.norm(want)) if got.shape == want.shape else np.inf
        for got, want in zip(actual, expected, strict=True)
    ]
    return float(np.max(errors))


def check(architecture: Architecture, path: Path, backend: str) -> tuple[bool, str]:
    try:
        session = dunnock.Session(path, backends=[backend])
        cases = [x for x in (architecture.inputs, architecture.resized) if x]
        errors = [relative_error(session, architecture, inputs) for inputs in cases]
    except dunnock.Error as error:
        return False, str(error)
    steps = session.plan()["steps"]
    fallbacks = sorted({step["kernel"] for step in steps if step["backend"] != backend})
    copies = sum(step["kind"] == "copy" for step in steps)
    summary = f"error {np.max(errors):.1e}, {len(steps)} steps, {copies} copies"
    if fallbacks:
        summary += f", fell back for {', '.join(fallbacks)}"
    return bool(np.max(errors) <= TOLERANCE) and not fallbacks, summary


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(ARCHITECTURES), help="architectures (default: all)")
    parser.add_argument("--folder", type=Path, default=Path("build/exports"), help="where the exports go")
    parser.add_argument("--backend", default="cpu")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    failures = 0
    for name in options.names:
        architecture = build(name)
        for exporter in EXPORTERS:
            path = options.folder / f"{name}.{exporter}.onnx"
            if not path.exists():
                export(architecture, exporter, path)
            passed, summary = check(architecture, path, options.backend)
            failures += not passed
            print(f"{'ok  ' if passed else 'FAIL'} {name:20} {exporter:12} {summary}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
