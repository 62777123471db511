import os
from pathlib import Path

import pytest

from tests.support.google import serving
from tests.support.stage import staged
from tests.support.tpus import CONTEXT
from validation.engine.waiting import Timeout


@pytest.fixture(scope="session")
def tpus(tmp_path_factory):
    """The twin with many pools. With MUSTER_TEST_STAGE it is the one kept in that folder's `tpus`."""
    kept = os.environ.get("MUSTER_TEST_STAGE")
    with staged(Path(kept, "tpus") if kept else tmp_path_factory.mktemp("tpus"), CONTEXT) as running:
        yield running


@pytest.fixture
def google(tpus, tmp_path, monkeypatch):
    with serving(tpus, tmp_path, monkeypatch) as stand_in:
        yield stand_in


@pytest.fixture
def impatient(monkeypatch):
    """Shortens the long waits, for a fault that is in place before the check that has to see it."""
    seconds = Timeout.seconds
    short = (Timeout.SILENCE, Timeout.AUTOSCALER)
    monkeypatch.setattr(Timeout, "seconds", lambda self, settings: 6 if self in short else seconds(self, settings))
