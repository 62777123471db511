"""The one error that the twin raises."""

from pathlib import Path

_TAIL_BYTES = 3000
_TAIL_LINES = 15


class TwinError(Exception):
    """A program could not be had, started or configured. The message names it."""


def log_tail(log: Path) -> str:
    """Return the last lines of a log, with its path, to end an error message."""
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
            lines = file.read().decode(errors="replace").splitlines()[-_TAIL_LINES:]
    except OSError:
        lines = []
    if not lines:
        return f"Its log, {log}, is empty."
    return "\n".join([f"Its log, {log}, ends:", *(f"  {line}" for line in lines)])
