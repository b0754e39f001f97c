"""What the optimizer makes of real models."""

import collections

import numpy as np
import pytest

import dunnock


def plan_of(data, name, **options):
    return dunnock.Session(data / "models" / name, threads=1, **options).plan()


def test_mobilenet_needs_half_the_memory_of_a_layer_by_layer_plan(data):
    # Its largest layer alone reads and writes 1,505,280 bytes.
    assert plan_of(data, "mobilenet_v2_uint8.tflite")["arena_bytes"] <= 750_000


@pytest.mark.parametrize(
    "name",
    [
        "blazeface_short_fp16.tflite",
        "mobilenet_v2_qdq_int8.onnx",
        "style_transfer_int8.tflite",
        "yolox_nano.onnx",
        "yolox_nano_dynrange.tflite",
    ],
)
def test_pads_concatenations_and_layout_changes_leave_no_copy(data, name):
    kinds = collections.Counter(step["kind"] for step in plan_of(data, name)["steps"])
    assert kinds["conv"] > 0
    assert kinds["copy"] == 0


def test_quantized_results_are_the_same_bits_on_every_level_and_backend(data, monkeypatch):
    path = data / "models" / "mlperf_resnet8_int8.tflite"
    logits = dunnock.Session(path).operators[-2].outputs
    x = np.random.default_rng(0).integers(-128, 128, (1, 32, 32, 3), np.int8)
    (expected,) = dunnock.Session(path, backends=["reference"], outputs=logits).run([x]).values()
    for level in dunnock.devices()[0].details["levels"].split(", "):
        monkeypatch.setenv("DUNNOCK_ISA", level)
        for threads in (1, 2):
            (actual,) = dunnock.Session(path, threads=threads, outputs=logits).run([x]).values()
            np.testing.assert_array_equal(actual, expected, err_msg=level)
