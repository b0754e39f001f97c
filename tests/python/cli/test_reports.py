"""dunnock inspect, bench, profile, check and devices."""

import json
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from onnx import parser, save

import dunnock

AWKWARD_NAME = 'a"]; b -> c \\N &lt; <i> \x1b[2J\x9b\n'


def test_inspect_shows_the_model(cli, demo):
    shown = cli("inspect", demo[0]).stdout
    for fact in ("uint8 [1, 28, 28, 1]", "zero point 0", "float32 [1, 10]", "2  CONV_2D"):
        assert fact in shown
    assert "float32 [batch, ?, 3]" in cli("inspect", cli.echo_model("f4", ("batch", None, 3))).stdout


def test_the_plan_is_pythons(cli, demo):
    plan = dunnock.Session(demo[0], threads=1).plan()
    assert cli.json("inspect", demo[0], "--plan", "--threads", "1") == plan
    assert f"Steps: {len(plan['steps'])}" in cli("inspect", demo[0], "--plan").stdout


def test_rewrites_can_be_stopped(cli, demo):
    steps = [len(cli.json("inspect", demo[0], "--plan", *limit)["steps"]) for limit in ([], ["--max-rewrites", "0"])]
    assert steps[0] < steps[1]


def test_names_stay_text(cli):
    model = cli.echo_model("f4", (4,), [AWKWARD_NAME], "Relu")
    np.save("x.npy", np.zeros(4, "f4"))
    for command in (["run"], ["inspect"], ["inspect", "--plan"], ["profile", "--runs", "1"], ["check"]):
        assert "\\x1b[2J\\xc2\\x9b\\x0a" in cli(*command, model, "x.npy").stdout
    assert cli.json("inspect", model, "--dot", "plan.dot")["outputs"][0]["name"] == AWKWARD_NAME
    drawing = ElementTree.fromstring(subprocess.check_output(["dot", "-Tsvg", "plan.dot"]))
    assert sum(group.get("class") == "node" for group in drawing.iter()) == 1
    assert 'a"]; b -> c \\N &lt; <i>' in "".join(drawing.itertext())


def test_bench_reports_its_figures(cli, demo):
    figures = cli.json("bench", demo[0], "--runs", "7")
    latency = figures["latency_seconds"]
    assert figures["runs"] == 7
    assert 0 < latency["min"] <= latency["p50"] <= latency["p90"] <= latency["p99"] <= latency["max"]
    assert 0 < figures["load_seconds"] < figures["first_result_seconds"]
    assert figures["peak_memory_bytes"] > demo[0].stat().st_size
    assert "latency p50" in cli("bench", *demo, "--seconds", "0").stdout


def test_an_invented_shape_is_reported(cli):
    model = cli.echo_model("f4", ("n", 3))
    assert "[1, 3]" in cli("bench", model, "--runs", "1").stderr
    assert cli("bench", model, "--runs", "1", "--shape", "x=5x3").stderr == ""


def test_profile_and_its_trace_agree(cli, demo):
    steps = cli.json("profile", demo[0], "--runs", "3", "--trace", "trace.json")["steps"]
    events = [event for event in json.loads(Path("trace.json").read_text())["traceEvents"] if event["ph"] == "X"]
    assert [event["name"] for event in events] == [step["kernel"] for step in steps]
    assert events[-1]["ts"] + events[-1]["dur"] == pytest.approx(sum(step.get("seconds", 0) for step in steps) * 1e6)
    assert "GMAC/s" in cli("profile", demo[0], "--runs", "1").stdout


def test_check_passes_a_sound_backend(cli, demo):
    assert "agree with reference" in cli("check", *demo).stdout
    assert cli.json("check", demo[0])["agrees"] is True


def test_check_allows_for_activations_that_are_quantized_on_the_way(cli, data):
    path = data / "models" / "mlperf_kws_dscnn_dynrange.tflite"
    assert cli.json("check", path)["agrees"] is True
    assert cli.json("check", path, "--tolerance", "1e-6", status=1)["first_divergence"]["type"] == "CONV_2D"


def test_check_names_the_first_operator_that_diverges(cli):
    # With no tolerance, the rounding of a long float sum counts as a divergence.
    text = """<ir_version: 8, opset_import: ["" : 17]>
        g (float[300, 300] x) => (float[300, 300] y) { a = Neg(x)  b = MatMul(a, x)  y = Abs(b) }"""
    save(parser.parse_model(text), "sum.onnx")
    first = cli.json("check", "sum.onnx", "--tolerance", "0", status=1)["first_divergence"]
    assert (first["operator"], first["type"], first["tensor"]) == (1, "MatMul", "b")
    assert "operator 1, MatMul" in cli("check", "sum.onnx", "--tolerance", "0", status=1).stdout
    cli("check", "sum.onnx")


def test_devices_are_pythons(cli):
    assert [dunnock.DeviceInfo(**device) for device in cli.json("devices")] == dunnock.devices()
    assert "cpu: " in cli("devices").stdout
