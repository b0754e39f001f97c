"""The manual's Python examples, and published packages on the drop-ins."""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dunnock

PRIVATE = {"HF_HUB_DISABLE_TELEMETRY": "1", "RAY_USAGE_STATS_ENABLED": "0", "ORT_DISABLE_TELEMETRY": "1"}
DEADLINES = {"HF_HUB_ETAG_TIMEOUT": "600"}


@pytest.fixture
def run(output_of, root):
    package = str(Path(dunnock.__file__).parents[1])
    return lambda script, *arguments, **variables: output_of(
        sys.executable, root / script, *arguments, PYTHONPATH=package, **PRIVATE, **DEADLINES, **variables
    ).splitlines()


def test_classify(run, data):
    lines = run("examples/classify.py", data / "models/mobilenet_v2_uint8.tflite", data / "inputs/coffee.png")
    assert lines[0].split()[0] == "968"


def test_detect(run, data, tmp_path):
    arguments = ("models/ssd_mobilenet_v1_uint8.tflite", "inputs/coco_labels.txt", "inputs/grace_hopper.bmp")
    lines = run("examples/detect.py", *(data / name for name in arguments), tmp_path / "boxes.png")
    assert "person" in {line.split()[0] for line in lines}
    assert (np.asarray(Image.open(tmp_path / "boxes.png")) == (255, 0, 0)).all(-1).sum() > 1000


@pytest.mark.parametrize(("sound", "expected"), [("yes", ["speech"]), ("silence", [])])
def test_stream_audio(run, data, sound, expected):
    lines = run("examples/stream_audio.py", data / "models/silero_vad.onnx", data / f"inputs/{sound}_1000ms.wav")
    assert [line.split()[-1] for line in lines[:1]] == expected


@pytest.mark.usefixtures("data")  # It downloads a model, so it is skipped along with the others that need one.
def test_embed(run):
    near, far = run("examples/embed.py", "A dog runs in a park", "Stocks fell today", "A puppy plays outside")
    assert near.endswith("A puppy plays outside")
    assert float(near.split()[0]) > float(far.split()[0]) + 0.2


def test_custom_operator(run, swish):
    assert [float(y) for y in run("examples/custom_operator.py", swish[0])[0].split()] == swish[1]


@pytest.mark.full
def test_ray_data_on_a_local_cluster(run, data, tmp_path):
    expected = {"grace_hopper.bmp": 653, "chelsea_cat.png": 286, "coffee.png": 968}
    for name in expected:
        shutil.copy(data / "inputs" / name, tmp_path)
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is too deep for the path of a socket
        loopback = {"RAY_ADDRESS": "local", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_TMPDIR": folder}
        # Without this file, Ray asks the cloud providers' metadata addresses where it is, even with statistics off.
        Path(folder, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        loopback["HOME"] = folder
        lines = run("examples/ray_batch.py", data / "models/mobilenet_v2_uint8.tflite", tmp_path, **loopback)
    assert {f"{name} {index}" for name, index in expected.items()} <= set(lines)


@pytest.mark.full
def test_published_packages_give_their_usual_answers(run):
    lines = run("tools/published.py", "magika", "rapidocr", "--runs=1")
    assert ["the same answers" in line for line in lines] == [True, True]
