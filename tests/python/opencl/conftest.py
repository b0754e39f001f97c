"""The mock of a Mali's library, which tests/support/mock_mali.cpp describes."""

from collections import Counter
from pathlib import Path

import pytest

import dunnock


class Mali:
    def __init__(self, folder: Path, monkeypatch: pytest.MonkeyPatch) -> None:
        self.library = Path(dunnock.__file__).parents[2] / "tests" / "mock" / "libmali.so"
        self.log, self.monkeypatch = folder / "calls", monkeypatch
        monkeypatch.setenv("MOCK_LOG", str(self.log))

    def session(self, model: object, backends: str = "opencl", **options: object) -> dunnock.Session:
        return dunnock.Session(model, backends=backends, opencl_library=self.library, **options)

    def fail(self, fault: str) -> None:
        self.monkeypatch.setenv("MOCK_FAULT", fault)

    def calls(self) -> Counter[str]:
        """Those since this was last asked."""
        calls = Counter(self.log.read_text().split() if self.log.exists() else [])
        self.log.unlink(missing_ok=True)
        return calls


@pytest.fixture
def mali(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Mali:
    return Mali(tmp_path, monkeypatch)
