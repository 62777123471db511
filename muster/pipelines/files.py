"""Write generated files, and never over one that somebody wrote."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path

from fleet.shared.errors import UsageError
from validation.reports.folder import write_atomically

# In the first line of every generated file.
MARK = "Written by `muster pipeline"


class State(StrEnum):
    CURRENT = "current"
    MISSING = "missing"
    OUTDATED = "outdated"
    OBSOLETE = "obsolete"


def read_generated(path: Path) -> str | None:
    """Read a generated file, however git or an editor has saved it. None if there is no such file."""
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except FileNotFoundError:
        return None
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}. Move away what stands in its place.") from None


def state_of(path: Path, wanted: str | None) -> State:
    """Compare a file with the text that it should have, which is None if it should not exist."""
    found = read_generated(path)
    if found == wanted:
        return State.CURRENT
    return State.MISSING if found is None else State.OBSOLETE if wanted is None else State.OUTDATED


def write_generated(path: Path, text: str) -> None:
    update_generated({path: text})


def update_generated(files: Mapping[Path, str | None]) -> None:
    """Write each file, or remove it if its text is None. If Muster did not write one of them, none is touched."""
    for path in files:
        if (found := read_generated(path)) is not None and MARK not in found.partition("\n")[0]:
            raise UsageError(f"{path} exists, and Muster did not write it. Move it away.")
    for path, text in files.items():
        try:
            if text is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, text)
        except OSError as error:
            raise UsageError(f"{path} cannot be written: {error.strerror}.") from None
