"""Help, suggestions, tables and progress."""

import os
import pty
import subprocess

import pytest


@pytest.mark.parametrize("command", ["run", "bench", "profile", "inspect", "check", "tune", "devices"])
def test_help_ends_with_examples_that_parse(cli, command):
    lines = cli(command, "--help").stdout.partition("Examples:")[2].splitlines()
    examples = [line.split()[1:] for line in lines if line.startswith(f"  dunnock {command} ")]
    assert examples
    for example in examples:
        assert "No such file" in cli.refusal(*example)


@pytest.mark.parametrize(
    ("arguments", "meant", "status"),
    [
        ("rnu", "run", 2),
        ("bench echo.onnx --thread 2", "--threads", 2),
        ("run echo.onnx --lables=x", "--labels", 2),
        ("bench echo.onx", "echo.onnx", 1),
        ("bench echo.onnx --backend cpy", "cpu", 1),
        ("bench echo.onnx --shape X=1", "x", 1),
        ("bench echo.onnx --output socres", "scores", 1),
    ],
)
def test_a_mistyped_name_gets_a_suggestion(cli, arguments, meant, status):
    cli.echo_model("f4", (1,), ["scores"])
    assert f"(did you mean '{meant}'?)" in cli.refusal(*arguments.split(), status=status)


@pytest.mark.parametrize(("theirs", "ours"), [("CpuRef", "reference"), ("CpuAcc", "cpu"), ("acl_neon", "cpu")])
def test_backends_go_by_other_engines_names_too(cli, demo, theirs, ours):
    assert {step["backend"] for step in cli.json("inspect", demo[0], "--plan", "--backend", theirs)["steps"]} == {ours}


def test_columns_line_up_whatever_the_script(cli):
    shown = cli("inspect", cli.echo_model("f4", (1,), ["abcd", "出力", "e\u0301te\u0301s"])).stdout
    assert "  abcd  float32 [1]\n  出力  float32 [1]\n  e\u0301te\u0301s  float32 [1]\n" in shown


def test_progress_shows_only_on_a_terminal(cli, demo):
    assert cli("check", demo[0]).stderr == ""
    screen, terminal = pty.openpty()
    subprocess.run([cli.program, "check", demo[0]], stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    shown = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"checking [###" in shown
    assert shown.endswith(b"\r\x1b[K")
