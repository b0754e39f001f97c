"""The installed product, and other programs, run from outside the tree."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import dunnock
from onnx_import.graphs import declare, make_model, node


@pytest.fixture(scope="session")
def output_of():
    """Runs a command that cannot see the build's Python package, unless it is given PYTHONPATH."""

    def run(*command, cwd=None, status=0, **variables):
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"} | variables
        result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stderr if status else result.stdout

    return run


@pytest.fixture(scope="session")
def prefix(tmp_path_factory, output_of):
    folder = tmp_path_factory.mktemp("prefix")
    output_of("cmake", "--install", Path(dunnock.__file__).parents[2], "--prefix", folder)
    return folder


@pytest.fixture(scope="session")
def native(prefix, tmp_path_factory, output_of):
    """The C and C++ examples, built from a copy of the installed ones."""
    folder = shutil.copytree(prefix / "share/doc/dunnock/examples/native", tmp_path_factory.mktemp("native") / "source")
    output_of("cmake", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", ".", cwd=folder)
    output_of("cmake", "--build", folder)
    return folder


@pytest.fixture
def swish(tmp_path):
    """A model for the examples of a custom operator, and what they should print."""
    nodes = [node("Swish", ["x"], ["y"], domain="com.example", beta=2.0)]
    (tmp_path / "swish.onnx").write_bytes(make_model(nodes, [declare("x", shape=[4])], ["y"]).SerializeToString())
    x = np.array([-1, 0, 1, 2])
    return tmp_path / "swish.onnx", pytest.approx(x / (1 + np.exp(-2 * x)), 1e-5)
