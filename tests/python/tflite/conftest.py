import pytest

from .oracle import reseed


@pytest.fixture(autouse=True)
def _seeded():
    """A test's random numbers do not depend on which tests ran before it."""
    reseed()
