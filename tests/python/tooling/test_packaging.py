"""The installed product, used from outside the tree."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import dunnock

CONSUMER = """
cmake_minimum_required(VERSION 3.22)
project(consumer CXX)
find_package(dunnock {version} REQUIRED)
add_executable(example {source})
target_link_libraries(example PRIVATE dunnock::dunnock)
"""


def output_of(*command, cwd=None, **variables):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"} | variables
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def best_class(command, root):
    shown = output_of(command, "run", "demo/fashion.tflite", "demo/sneaker.png", "--top", "1", "--json", cwd=root)
    return json.loads(shown)["outputs"][0]["top"][0]["index"]


def assert_example_runs(program, root, **variables):
    scores = [float(line) for line in output_of(program, cwd=root, **variables).split()]
    assert (len(scores), sum(scores)) == (10, pytest.approx(1, abs=0.05))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    output_of("cmake", "--install", Path(dunnock.__file__).parents[2], "--prefix", folder)
    return folder


def test_the_installed_command_finds_its_library(prefix, root):
    assert best_class(prefix / "bin" / "dunnock", root) == 7


def test_find_package(prefix, root, tmp_path):
    source = root / "demo" / "example.cpp"
    (tmp_path / "CMakeLists.txt").write_text(CONSUMER.format(version=dunnock.__version__, source=source))
    output_of("cmake", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", ".", cwd=tmp_path)
    output_of("cmake", "--build", tmp_path)
    assert_example_runs(tmp_path / "example", root)


def test_pkg_config(prefix, root, tmp_path):
    folder = next(prefix.rglob("dunnock.pc")).parent
    flags = shlex.split(output_of("pkg-config", "--cflags", "--libs", "dunnock", PKG_CONFIG_PATH=str(folder)))
    output_of("c++", "-std=c++20", root / "demo" / "example.cpp", *flags, "-o", tmp_path / "example")
    assert_example_runs(tmp_path / "example", root, LD_LIBRARY_PATH=str(folder.parent))


@pytest.mark.full
def test_pip_install_gives_the_package_and_the_command(root, tmp_path):
    output_of(sys.executable, "-m", "venv", tmp_path)
    # With CMake's usual compiler, in a folder beside the release build's, ccache has most of it already.
    folder = f"--config-settings=build-dir={root}/build/wheel"
    output_of(tmp_path / "bin" / "pip", "install", root, folder, CC="cc", CXX="c++")
    assert best_class(tmp_path / "bin" / "dunnock", root) == 7
    script = f"""
import dunnock, importlib.metadata, importlib.resources, numpy
assert dunnock.__version__ == importlib.metadata.version("dunnock")
assert all(importlib.resources.files(dunnock).joinpath(name).is_file() for name in ("py.typed", "_core.pyi"))
print(*(x.shape for x in dunnock.Session("{root}/demo/fashion.tflite").run(numpy.zeros((1, 28, 28, 1), "u1")).values()))
"""
    assert output_of(tmp_path / "bin" / "python", "-c", script, cwd=tmp_path) == "(1, 10)\n"
