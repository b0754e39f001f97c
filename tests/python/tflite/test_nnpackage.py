"""Folders and zips with a manifest and one model."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import dunnock

from .oracle import x
from .writer import single

MANIFEST = '{ "major-version" : "1", "models" : [ "a,].circle", ], "model-types" : [ "circle" , ] , }'


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "package"
    (folder / "metadata").mkdir(parents=True)
    (folder / "metadata/MANIFEST").write_text(MANIFEST)
    (folder / "a,].circle").write_bytes(bytes(single("NEG", [x(3)], circle=True)))
    return folder


def zipped(folder, within="."):
    root = folder if within == "." else folder.parent
    return Path(shutil.make_archive(str(folder), "zip", root, within))


FORMS = {
    "folder": lambda folder: folder,
    "zip": zipped,
    "zip of the folder": lambda folder: zipped(folder, folder.name),
    "bytes of a zip": lambda folder: zipped(folder).read_bytes(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_package_with_trailing_commas_runs(package, form):
    (actual,) = dunnock.Session(FORMS[form](package)).run([np.ones(3, np.float32)]).values()
    assert actual.tolist() == [-1, -1, -1]


@pytest.mark.parametrize("form", ["folder", "zip"])
@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (None, "no metadata/MANIFEST"),
        ("models: a", "not a JSON object"),
        ('{"models": []}', "names no model"),
        ('{"models": [3]}', "names no model"),
        ('{"models": ["a", "b"]}', "has 2 models"),
        ('{"models": ["missing.circle"]}', "missing.circle"),
        ('{"models": ["../outside.circle"]}', "outside"),
    ],
)
def test_a_bad_manifest_is_explained(package, form, manifest, message):
    shutil.copy(package / "a,].circle", package.parent / "outside.circle")
    (package / "metadata/MANIFEST").unlink()
    if manifest:
        (package / "metadata/MANIFEST").write_text(manifest)
    with pytest.raises(dunnock.Error, match=message):
        dunnock.Session(FORMS[form](package))


@pytest.mark.parametrize("entry", ["a,].circle", "metadata/MANIFEST", "metadata"])
def test_a_link_cannot_leave_the_folder(package, entry):
    (package / entry).symlink_to((package / entry).rename(package.parent / "elsewhere"))
    with pytest.raises(dunnock.ModelError, match="outside"):
        dunnock.Session(package)


def test_a_damaged_zip_is_refused(package):
    whole = zipped(package).read_bytes()
    at = whole.index(b"a,].circle") + 30
    for damaged in (whole[: len(whole) // 2], whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :]):
        with pytest.raises(dunnock.ModelError, match="damaged"):
            dunnock.Session(damaged)
