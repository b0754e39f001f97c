"""Exports each PyTorch architecture to Circle through tico, and checks Dunnock against PyTorch.

Needs tico, torch, torchvision, transformers and dunnock. Files that are already in the folder are not made again.
"""

import argparse
import sys
from pathlib import Path

import tico
import torch
from architectures import ARCHITECTURES, Architecture, build, vision
from check_onnx import check
from torch import Tensor, nn

import dunnock


class PlainUNet(nn.Module):
    """With batch norms, because tico has no group norm."""

    def __init__(self) -> None:
        super().__init__()
        self.top = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.LeakyReLU())
        self.bottom = nn.Sequential(
            nn.MaxPool2d(2),
            nn.Conv2d(8, 16, 3, 2, 1),
            nn.ELU(),
            nn.ConvTranspose2d(16, 8, 4, 2, 1),
            nn.Upsample(None, 2),
        )
        self.head = nn.Conv2d(16, 2, 1)

    def forward(self, image: Tensor) -> Tensor:
        top = self.top(image)
        return self.head(torch.cat([top, self.bottom(top)], 1)).sigmoid()


class PlainDetr(nn.Module):
    """Without the resized masks that tico cannot export."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = nn.Sequential(nn.Conv2d(3, 32, 4, 4), nn.ReLU(), nn.AvgPool2d(2), nn.Flatten(2))
        self.queries = nn.Parameter(torch.randn(5, 2, 32))
        self.transformer = nn.Transformer(32, 4, 1, 1, 64)
        self.boxes = nn.Sequential(nn.RMSNorm(32, 1e-5), nn.Linear(32, 4), nn.Sigmoid())

    def forward(self, image: Tensor) -> Tensor:
        return self.boxes(self.transformer(self.backbone(image).permute(2, 0, 1), self.queries))


ARCHITECTURES.update(plain_unet=lambda: vision(PlainUNet(), 32), plain_detr=lambda: vision(PlainDetr(), 32))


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
