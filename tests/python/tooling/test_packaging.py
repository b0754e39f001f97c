"""The installed product, used from outside the tree."""

import json
import os
import re
import shlex
import sys
import sysconfig
import tarfile
import zipfile

import pytest

import dunnock

PYTHON_USER = """
import dunnock, dunnock.litert, dunnock.onnxruntime, importlib.metadata, importlib.resources, numpy, sys
assert dunnock.__version__ == importlib.metadata.version("dunnock")
assert all(importlib.resources.files(dunnock).joinpath(name).is_file() for name in ("py.typed", "_core.pyi"))
from PIL import Image
print(dunnock.Session(sys.argv[1]).run(numpy.asarray(Image.open(sys.argv[2]))[None, ..., None])["scores"].argmax())
"""
SYSTEM_LIBRARIES = r"(ld-linux.*|lib(c|m|z|gcc_s|stdc\+\+))\.so\.\d+"
SNEAKER = 7
PIP = (sys.executable, "-m", "pip")


@pytest.fixture
def best_class(output_of, demo):
    def run(*command):
        return json.loads(output_of(*command, "run", *demo, "--top", "1", "--json"))["outputs"][0]["top"][0]["index"]

    return run


def test_the_installed_command_finds_its_library(prefix, best_class):
    assert best_class(prefix / "bin" / "dunnock") == SNEAKER


@pytest.mark.parametrize("program", ["classify_c", "classify_cpp"])
def test_find_package(native, output_of, demo, program):
    assert int(output_of(native / program, *demo).split()[0]) == SNEAKER
    assert "no such model" in output_of(native / program, "no such model", demo[1], status=1)


@pytest.mark.parametrize("program", ["classify_c", "classify_cpp"])
def test_native_programs_classify_a_photo(native, output_of, data, program):
    shown = output_of(native / program, data / "models/mobilenet_v2_uint8.tflite", data / "inputs/grace_hopper.bmp")
    assert shown.split()[0] == "653"


def test_pkg_config(prefix, native, output_of, root, demo, tmp_path):
    folder = next(prefix.rglob("dunnock.pc")).parent
    flags = shlex.split(output_of("pkg-config", "--cflags", "--libs", "dunnock", PKG_CONFIG_PATH=str(folder)))
    flags += [f"-Wl,-rpath,{folder.parent}", "-o", tmp_path / "example"]
    output_of("cc", "-std=c99", "-pedantic-errors", native / "classify.c", native / "libphoto.a", "-lm", *flags)
    assert int(output_of(tmp_path / "example", *demo).split()[0]) == SNEAKER
    output_of("c++", "-std=c++23", root / "demo" / "example.cpp", *flags)
    scores = [float(line) for line in output_of(tmp_path / "example", cwd=root).split()]
    assert (len(scores), sum(scores)) == (10, pytest.approx(1, abs=0.05))


def test_only_public_names_are_exported(prefix, output_of):
    headers = "".join(header.read_text() for header in prefix.glob("include/dunnock/*"))
    listed = output_of("nm", "-DC", "--defined-only", "--format=just-symbols", next(prefix.rglob("libdunnock.so")))
    symbols = {
        re.split(r"[(\[@]", line)[0].split()[-1] for line in listed.splitlines() if not line.startswith("DUNNOCK")
    }
    public = set(re.findall(r"\w+", headers)) - {"Impl", "Source", "Recording", "Model"}
    assert {x for x in symbols if not (x.startswith("dunnock") and {*re.findall(r"\w+", x)} <= public)} == set()
    assert set(re.findall(r"(dunnock_\w+)\(", headers)) - symbols == {"dunnock_plugin_entry"}


@pytest.fixture
def assert_pip_installs(output_of, best_class, demo, tmp_path):
    def check(*arguments, **variables):
        output_of(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
        python = tmp_path / "venv" / "bin" / "python"
        output_of(*PIP, "--python", python, "install", "--no-compile", "pillow", *arguments, **variables)
        assert best_class(python.with_name("dunnock")) == SNEAKER
        assert int(output_of(python, "-c", PYTHON_USER, *demo, cwd=tmp_path)) == SNEAKER

    return check


@pytest.mark.full
def test_pip_installs_from_a_git_url(assert_pip_installs, root, tmp_path):
    # With the usual compiler, and a build folder as deep in the clone as the release one, ccache has most of it.
    options = ["-Cbuild-dir=build/wheel"]
    assert_pip_installs(
        f"git+file://{root}", *options, CC="cc", CXX="c++", CCACHE_BASEDIR=str(tmp_path), TMPDIR=str(tmp_path)
    )


@pytest.fixture
def packages(output_of, root, tmp_path):
    """Makes them, checks that the wheel needs only what every system has, and unpacks the Debian package."""

    def make(*preset):
        output_of(root / "dev", "package", *preset, tmp_path / "dist")
        (wheel,), (debian,) = tmp_path.glob("dist/*manylinux*.whl"), tmp_path.glob("dist/*.deb")
        zipfile.ZipFile(wheel).extractall(tmp_path / "wheel")
        binaries = [x for x in tmp_path.glob("wheel/*/*") if x.is_file() and x.read_bytes().startswith(b"\x7fELF")]
        needed = set(re.findall(r"Shared library: \[(.*)\]", output_of("readelf", "-d", *binaries)))
        assert [x for x in needed - {x.name for x in binaries} if not re.fullmatch(SYSTEM_LIBRARIES, x)] == []
        output_of("dpkg-deb", "-x", debian, tmp_path / "root")
        return wheel, debian

    return make


@pytest.mark.full
def test_the_packages(packages, assert_pip_installs, best_class, output_of, root, tmp_path):
    wheel, debian = packages()
    assert_pip_installs(wheel)
    home, python = f"PYTHONUSERBASE={tmp_path}/home", os.path.realpath(sys.executable)
    pip = (*PIP, "--python", python)
    output_of("env", home, *pip, "install", "--user", "--no-deps", "--break-system-packages", wheel)
    assert best_class("env", home, tmp_path / "home/bin/dunnock") == SNEAKER
    assert best_class(tmp_path / "root/usr/bin/dunnock") == SNEAKER
    output_of("apt-get", "install", "--simulate", debian)
    with tarfile.open(next(tmp_path.glob("dist/*.tar.gz"))) as sdist:
        shipped = {name.removeprefix(f"dunnock-{dunnock.__version__}/") for name in sdist.getnames()}
    sources = output_of("git", "ls-files", "CMakeLists.txt", "cli", "cmake", "include", "python", "src", cwd=root)
    assert set(sources.split()) <= shipped


@pytest.mark.full
def test_the_arm64_packages_under_emulation(packages, best_class, output_of, root, demo, tmp_path):
    wheel, debian = packages("arm64")
    assert output_of("dpkg-deb", "--field", debian, "Architecture") == "arm64\n"
    assert (tmp_path / "root/usr/lib/libdunnock.so").stat().st_size < 4_000_000

    def emulated(sysroot):
        libraries = f"LD_LIBRARY_PATH={sysroot}/usr/lib/aarch64-linux-gnu"
        system = root / "build/compilers/aarch64-linux-gnu/usr/aarch64-linux-gnu"
        return "qemu-aarch64", "-cpu", "cortex-a53", "-L", system, "-E", libraries

    assert best_class(*emulated(root / "build/sysroot/aarch64-linux-gnu"), tmp_path / "root/usr/bin/dunnock") == SNEAKER

    site, sysroot = tmp_path / "site", root / "build/sysroot/aarch64-linux-gnu-python"
    platforms = [f"--platform={tag}" for tag in (*wheel.stem.split("-")[-1].split("."), "manylinux_2_28_aarch64")]
    output_of(*PIP, "install", "--no-compile", "--only-binary=:all:", *platforms, "--target", site, wheel, "pillow")
    assert best_class(*emulated(sysroot), site / "dunnock.scripts" / "dunnock") == SNEAKER
    python = sysroot / "usr" / "bin" / f"python{sysconfig.get_python_version()}"
    assert int(output_of(*emulated(sysroot), python, "-c", PYTHON_USER, *demo, PYTHONPATH=str(site))) == SNEAKER
