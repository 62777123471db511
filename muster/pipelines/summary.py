"""Markdown for a job summary: from the steps that have no report of checks, and from all of a job's steps."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from fleet.shared.errors import UsageError
from fleet.shared.text import one_line, printable
from muster.views.terminal import warn
from validation.reports.folder import MARKDOWN_FILE, write_atomically
from validation.reports.markdown import MAX_BYTES
from validation.reports.redaction import redact

_NO_REPORT = "There is no report. The step did not run, or it ended early: see its log."
_TOO_LONG = "The report is too long for a summary. It is among the run's artifacts."


def section(title: str, lines: Iterable[str]) -> str:
    """A Markdown section with the lines in a code block, which nothing in them can end."""
    text = printable(redact("\n".join(lines)))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"## {title}\n\n{fence}text\n{text}\n{fence}\n"


def save_section(folder: Path, title: str, lines: Iterable[str]) -> None:
    """Write a section as the folder's summary. A failure only warns, since the step's work is done."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / MARKDOWN_FILE, section(title, lines))
    except OSError as error:
        warn(f"The summary could not be written to {folder}: {error.strerror}.")


def hotfix_section(reason: str, by: str) -> str:
    if not any(character.isalnum() for character in reason):
        raise UsageError("A hotfix needs a reason. Say why it may pass the drift gate.")
    lines = [f"by:     {one_line(by)}", f"reason: {one_line(reason)}"]
    return section("⚠️ Hotfix: drift does not stop this release", lines)


def job_summary(folders: Sequence[Path]) -> str:
    """Each folder's summary under the folder's name, within GitHub's limit for all of them."""
    blocks, room = [], MAX_BYTES
    for folder in folders:
        try:
            text = (folder / MARKDOWN_FILE).read_text(encoding="utf-8", errors="replace").strip()
        except OSError:
            text = _NO_REPORT
        text = text if len(text.encode()) <= room else _TOO_LONG
        room -= len(text.encode())
        title = " ".join(re.findall(r"[^\W_]+", folder.name)).capitalize()
        blocks += [f"# {title}", text]
    return "\n\n".join(blocks)
