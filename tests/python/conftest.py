"""Fixtures that all the Python tests share."""

import os
from pathlib import Path

import pytest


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
