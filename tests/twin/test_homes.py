"""All that the twin knows of a system is in that system's home."""

import dataclasses
import re
from pathlib import Path

import pytest

import twin
from fleet.systems import BATCH_SYSTEMS, CERT_MANAGER, NAMES, homes
from twin.faults import FAULTS
from twin.systems.base import Installer, System
from twin.systems.catalog import SYSTEMS

FOLDER = Path(twin.__file__).parent


def test_every_system_has_a_home_that_says_what_the_twin_runs():
    assert {key for key, home in homes("twin.systems").items() if home.SYSTEM is None} == {CERT_MANAGER}
    assert set(SYSTEMS) == {name.key for name in NAMES} - {CERT_MANAGER}
    assert [key for key, system in SYSTEMS.items() if system.installer.__abstractmethods__] == []


def test_a_home_can_leave_nothing_out():
    assert [field.name for field in dataclasses.fields(System) if field.default is not dataclasses.MISSING] == []
    assert {name for name in vars(Installer) if name[0] != "_"} - Installer.__abstractmethods__ == {"credentials"}


@pytest.mark.parametrize("home", [name.home for name in NAMES if name.key in BATCH_SYSTEMS])
def test_no_code_outside_the_homes_names_a_scheduler(home):
    own = {FOLDER / "systems" / name.home for name in NAMES} | {FOLDER / "tools"}
    outside = [file for file in FOLDER.rglob("*.py") if not own & {file.with_suffix(""), *file.parents}]
    assert FOLDER / "handle.py" in outside
    assert [file.name for file in outside if re.search(home, file.read_text(), re.IGNORECASE)] == []


def test_the_faults_keep_their_names_and_order():
    assert list(FAULTS) == ["kueue-gone", "no-gang", "no-limits", "split-slice"]
