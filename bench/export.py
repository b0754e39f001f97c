"""Exports the benchmark's large models to ONNX, in float32 and int8. Run it with `./dev bench export`.

Weights come from the Hugging Face hub. Convolutional networks are quantized statically, per channel, and transformers
dynamically, as ONNX Runtime's documentation advises. Calibration is on noise: the files are for timing only.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")

import timm
import torch
import transformers
from onnxruntime import quantization
from tqdm import tqdm

from bench.architectures import ARCHITECTURES, Architecture

CALIBRATION_INPUTS = 8


class FirstOutput(torch.nn.Module):
    """A Transformers model with positional inputs and one output."""

    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


class Noise(quantization.CalibrationDataReader):
    def __init__(self, size: int) -> None:
        self.feeds = ({"image": picture(size).numpy()} for _ in range(CALIBRATION_INPUTS))

    def get_next(self) -> dict[str, Any] | None:
        return next(self.feeds, None)


def picture(size: int, batch: int = 1) -> torch.Tensor:
    return torch.rand(batch, 3, size, size) * 2 - 1


def convolutional(architecture: Architecture, *, trained: bool) -> torch.nn.Module:
    model = timm.create_model(architecture.source.removeprefix("timm/"), pretrained=trained, exportable=True)
    if not trained:
        # Without real scales and statistics in the norms, activations vanish or whole branches are zero.
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = None
                torch.nn.init.uniform_(layer.weight, 0.25, 0.75)
        model.train()(picture(architecture.size, CALIBRATION_INPUTS))
    return model


def load(architecture: Architecture, *, trained: bool) -> tuple[torch.nn.Module, dict[str, torch.Tensor]]:
    """The model, and an example of its inputs."""
    if architecture.source.startswith("timm/"):
        return convolutional(architecture, trained=trained), {"image": picture(architecture.size)}
    # Plain attention exports as standard operators, which every converter takes.
    options = {"attn_implementation": "eager"}
    if "vit" in architecture.source:
        model = transformers.AutoModelForImageClassification.from_pretrained(architecture.source, **options)
        return FirstOutput(model, ["pixel_values"]), {"image": picture(architecture.size)}
    tokens = torch.randint(1000, 2000, (1, architecture.size))
    inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
    return FirstOutput(transformers.AutoModel.from_pretrained(architecture.source, **options), list(inputs)), inputs


def export(name: str, folder: Path, *, trained: bool) -> None:
    architecture = ARCHITECTURES[name]
    torch.manual_seed(0)
    model, inputs = load(architecture, trained=trained)
    with tempfile.TemporaryDirectory(dir=folder) as work:
        floats, integers = Path(work, f"{name}_float.onnx"), Path(work, f"{name}_int8.onnx")
        names = {"input_names": list(inputs), "output_names": ["output"]}
        torch.onnx.export(model.eval(), tuple(inputs.values()), floats, dynamo=False, opset_version=17, **names)
        if architecture.source.startswith("timm/"):
            prepared = Path(work, "prepared.onnx")
            quantization.quant_pre_process(floats, prepared, skip_symbolic_shape=True)
            unsigned = quantization.QuantType.QUInt8
            noise = Noise(architecture.size)
            quantization.quantize_static(prepared, integers, noise, per_channel=True, activation_type=unsigned)
        else:
            quantization.quantize_dynamic(floats, integers, op_types_to_quantize=["MatMul"])
        for file in (floats, integers):
            file.replace(folder / file.name)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench export", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(ARCHITECTURES)}")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent.parent / "build" / "bench" / "models")
    parser.add_argument("--untrained", action="store_true", help="give the convolutional networks seeded weights")
    args = parser.parse_args()
    if unknown := set(args.names) - set(ARCHITECTURES):
        parser.error(f"there is no {', '.join(sorted(unknown))}")
    args.out.mkdir(parents=True, exist_ok=True)
    failed = False
    for name in tqdm([name for name in args.names or ARCHITECTURES if not (args.out / f"{name}_int8.onnx").exists()]):
        try:
            with torch.no_grad():
                export(name, args.out, trained=not args.untrained)
        except OSError as error:
            tqdm.write(f"{name}: {error}\nIf its weights cannot be fetched, --untrained does without.", sys.stderr)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
