"""Fixtures that all the Python tests share."""

import hashlib
import io
import os
from pathlib import Path

import numpy as np
import pytest

import dunnock

LARGEST_SEED = 16 << 10


def pytest_addoption(parser):
    parser.addoption("--seeds", type=Path, help="save the small models and arrays that the tests make, for the fuzzers")


def save_seed(folder, contents):
    marks = {"tflite": (b"TFL3", b"CIR0"), "nnpackage": (b"PK\3\4",), "npy": (b"\x93NUMPY",), "onnx": (b"",)}
    forms = {next(name for name, found in marks.items() if any(mark in contents[:8] for mark in found)): contents}
    if b"CIR0" in contents[:8]:
        forms["nnpackage"] = b'{"models": ["model",], "model-types": ["circle"]}\0' + contents
    for target, seed in forms.items():
        (folder / target).mkdir(parents=True, exist_ok=True)
        (folder / target / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


@pytest.fixture(autouse=True)
def seeds(request, monkeypatch):
    """With --seeds, keeps the first few models that each test loads, and arrays that it saves."""
    folder = request.config.getoption("--seeds")
    if not folder:
        return
    load, save, room = dunnock.Session.__init__, np.save, iter(range(4))

    def keep(model):
        if isinstance(model, str | Path) and os.path.isfile(model) and os.path.getsize(model) <= LARGEST_SEED:
            model = Path(model).read_bytes()
        if isinstance(model, bytes) and len(model) <= LARGEST_SEED and next(room, None) is not None:
            save_seed(folder, model)

    def loading(self, model, **options):
        keep(model)
        load(self, model, **options)

    def saving(file, array, *args, **options):
        save(copy := io.BytesIO(), array, *args, **options)
        keep(copy.getvalue())
        save(file, array, *args, **options)

    monkeypatch.setattr(dunnock.Session, "__init__", loading)
    monkeypatch.setattr(np, "save", saving)


@pytest.fixture(scope="session")
def data():
    """The folder of public models and inputs that docs/testing.md describes."""
    folder = os.environ.get("DUNNOCK_TEST_DATA")
    if not folder:
        pytest.skip("DUNNOCK_TEST_DATA is not set")
    if not Path(folder, "models").is_dir():
        pytest.fail(f"DUNNOCK_TEST_DATA is {folder}, which has no models folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def root():
    """The top of the source tree."""
    return Path(__file__).resolve().parents[2]


@pytest.fixture
def demo(root):
    """The demo's model and its picture."""
    return root / "demo" / "fashion.tflite", root / "demo" / "sneaker.png"


@pytest.fixture(scope="session", autouse=True)
def program_cache(pytestconfig):
    """Keeps OpenCL programs out of the user's own cache, and for the next run."""
    os.environ["XDG_CACHE_HOME"] = str(pytestconfig.cache.mkdir("opencl"))
