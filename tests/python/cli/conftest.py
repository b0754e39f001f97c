"""The command, run as a user would."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import helper, save

import dunnock


class Command:
    """Runs `dunnock` in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder
        beside_package = Path(dunnock.__file__).parents[2] / "bin" / "dunnock"
        self.program = os.environ.get("DUNNOCK_COMMAND", beside_package)

    def __call__(self, *arguments, status=0):
        command = [self.program, *map(str, arguments)]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        assert result.returncode == status, result.stderr
        return result

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).stdout)

    def refusal(self, *arguments, status=1):
        """The line that says why it failed. Only notes on its inputs may come before."""
        result = self(*arguments, status=status)
        assert result.stdout == ""
        *notes, line = result.stderr.splitlines()
        assert all(", as " in note for note in notes)
        assert line.startswith("dunnock: ")
        return line

    def echo_model(self, dtype, shape, names=("y",), operator="Identity"):
        """A model that gives back its input under each of these names."""
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        x, *outputs = (helper.make_tensor_value_info(name, kind, shape) for name in ("x", *names))
        nodes = [helper.make_node(operator, ["x"], [name], name) for name in names]
        graph = helper.make_graph(nodes, "echo", [x], outputs)
        save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), self.folder / "echo.onnx")
        return "echo.onnx"

    def fed(self, dtype, shape, *arguments):
        """What an input of this type and shape is given."""
        self("run", self.echo_model(dtype, shape), *arguments, "-o", "fed")
        return np.load(self.folder / "fed" / "y.npy")


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(tmp_path)
