"""Exports each PyTorch architecture to Circle through tico, and checks Dunnock against PyTorch.

Needs tico, torch, torchvision, transformers and dunnock. Files that are already in the folder are not made again.
"""

import argparse
import sys
from pathlib import Path

import tico
from architectures import ARCHITECTURES, Architecture, build
from check_onnx import check

import dunnock


def check_circle(architecture: Architecture, path: Path) -> tuple[bool, str]:
    """tico chooses the inputs' names, and fixes their shapes."""
    try:
        names = [info.name for info in dunnock.Session(path).inputs]
    except dunnock.Error as error:
        return False, str(error)
    inputs = dict(zip(names, architecture.inputs.values(), strict=True))
    return check(Architecture(architecture.model, inputs), path, "cpu")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(ARCHITECTURES), help="architectures (default: all)")
    parser.add_argument("--folder", type=Path, default=Path("build/exports"), help="where the exports go")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    failures = 0
    for name in options.names:
        architecture, path = build(name), options.folder / f"{name}.circle"
        try:
            if not path.exists():
                tico.convert(architecture.model, tuple(architecture.inputs.values())).save(path)
        except Exception as error:  # tico's errors have no common class.
            print(f"skip {name:20} tico cannot export it: {str(error).strip().splitlines()[0][:200]}", flush=True)
            continue
        passed, summary = check_circle(architecture, path)
        failures += not passed
        print(f"{'ok  ' if passed else 'FAIL'} {name:20} {summary}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
