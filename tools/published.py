"""Runs published packages on their own engine and on the drop-ins, and compares their answers and their speed.

    pip install magika rapidocr_onnxruntime librosa mir_eval pretty_midi resampy scikit-learn
    pip install --no-deps basic-pitch openwakeword==0.4.0
    python tools/published.py

Each side has its own process, and the packages' own settings. A time is the median of whole calls, with the package's
own work before and after the model. The exit status is 1 if any answers differ.
"""

import argparse
import contextlib
import importlib
import json
import statistics
import subprocess
import sys
import tempfile
import timeit
import wave
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

import dunnock.litert
import dunnock.onnxruntime
from dunnock._dropin import redirect

ROOT = Path(__file__).resolve().parent.parent
SCORE_TOLERANCE = 1e-3
Answers = tuple[list[Any], list[float]]
"""What must be equal, and the scores that must be near."""


def melody(rate: int) -> NDArray[np.int16]:
    time = np.arange(rate // 2) / rate
    notes = [np.sin(2 * np.pi * 440 * 2 ** (step / 12) * time) * np.exp(-3 * time) for step in (0, 4, 7, 12)]
    return np.asarray(np.concatenate(notes) * 12000, np.int16)


def magika(_: Path) -> Callable[[], Answers]:
    judge = importlib.import_module("magika").Magika()
    paths = [
        ROOT / name
        for name in ("LICENSE", "dev", "pyproject.toml", "cli/main.cpp", "demo/train.py", "demo/sneaker.png")
    ]

    def call() -> Answers:
        results = judge.identify_paths(paths)
        return [str(x.output.label) for x in results], [x.score for x in results]

    return call


def rapidocr(_: Path) -> Callable[[], Answers]:
    reader = importlib.import_module("rapidocr_onnxruntime").RapidOCR()
    page = Image.new("RGB", (736, 736), "white")
    ImageDraw.Draw(page).text(
        (40, 60), "Dunnock reads this\nInvoice 20461\nTotal 73.50", "black", font_size=48, spacing=40
    )

    def call() -> Answers:
        lines, _ = reader(np.asarray(page))
        return [line[:2] for line in lines], [float(line[2]) for line in lines]

    return call


def openwakeword(_: Path) -> Callable[[], Answers]:
    listener, sound = importlib.import_module("openwakeword").Model(), melody(16000)

    def call() -> Answers:
        frames = [listener.predict(x) for x in sound.reshape(-1, 1280)]
        return [*frames[0]], [float(score) for frame in frames for score in frame.values()]

    return call


def basic_pitch(folder: Path) -> Callable[[], Answers]:
    if "tflite_runtime" not in sys.modules:  # LiteRT is its successor.
        litert = importlib.import_module("ai_edge_litert.interpreter")
        redirect({"tflite_runtime": None, "tflite_runtime.interpreter": litert})
    inference = importlib.import_module("basic_pitch.inference")
    model = inference.Model(inference.ICASSP_2022_MODEL_PATH)
    with wave.open(str(folder / "melody.wav"), "wb") as file:
        file.setparams((1, 2, 22050, 0, "NONE", ""))
        file.writeframes(melody(22050).tobytes())

    def call() -> Answers:
        notes = inference.predict(folder / "melody.wav", model)[2]
        return [[float(x) for x in note[:3]] for note in notes], [float(note[3]) for note in notes]

    return call


PACKAGES = {package.__name__: package for package in (magika, rapidocr, openwakeword, basic_pitch)}


def measure(name: str, runs: int, redirected: bool) -> dict[str, Any]:
    if redirected:
        dunnock.litert.install()
        dunnock.onnxruntime.install()
    importlib.import_module("onnxruntime").disable_telemetry_events()
    np.random.seed(0)  # openWakeWord starts from noise.
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        call = PACKAGES[name](Path(folder))
        exact, scores = call()
        return {
            "exact": exact,
            "scores": scores,
            "seconds": statistics.median(timeit.repeat(call, number=1, repeat=runs)),
        }


def compare(name: str, runs: int) -> bool:
    command = [sys.executable, __file__, name, f"--runs={runs}", "--side"]
    before, after = (json.loads(subprocess.check_output([*command, side])) for side in ("theirs", "ours"))
    same = bool(before["exact"]) and before["exact"] == after["exact"]
    apart = float(np.abs(np.subtract(before["scores"], after["scores"])).max()) if same else np.inf
    verdict = (
        f"the same answers, with scores within {apart:.1g}" if same else f"{before['exact']} BECAME {after['exact']}"
    )
    print(
        f"{name}: {before['seconds'] * 1e3:.1f} ms before, {after['seconds'] * 1e3:.1f} ms after; {verdict}", flush=True
    )
    return apart <= SCORE_TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("packages", nargs="*", default=[*PACKAGES], help=f"any of {', '.join(PACKAGES)}")
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--side", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side:
        print(json.dumps(measure(args.packages[0], args.runs, args.side == "ours")))
        return 0
    return max(0 if compare(name, args.runs) else 1 for name in args.packages)


if __name__ == "__main__":
    sys.exit(main())
