"""How a command that has a report ends: its files, its output and its exit code."""

import signal
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn

import typer

from fleet.shared.text import json_text
from muster.views.report_view import safe
from muster.views.terminal import complain, progress, say
from validation.reports import write_reports
from validation.reports.folder import HTML_FILE
from validation.reports.redaction import redacted
from validation.result import Report, Verdict


def finish(report: Report, lines: Iterable[str], *, as_json: bool, report_dir: Path | None) -> NoReturn:
    """Write the files, print the JSON or the lines, and exit with the verdict's code."""
    # The files come first: after a hang-up or a broken pipe, printing fails.
    saved = report_dir is None or _save(report, report_dir)
    say(json_text(redacted(report).to_json()) if as_json else "\n".join(lines))
    raise typer.Exit(report.verdict.exit_code or (0 if saved else Verdict.UNPROVEN.exit_code))


def _save(report: Report, folder: Path) -> bool:
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        write_reports(report, folder)
    except OSError as error:
        complain(safe(f"The reports could not be written to {folder}: {error.strerror}."))
        return False
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    progress(safe(f"The reports are in {folder}. Open {HTML_FILE}."))
    return True
