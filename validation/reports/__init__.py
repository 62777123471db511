"""A report as files, for people and for programs."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from fleet.shared.text import json_text
from validation.reports import folder as files
from validation.reports.redaction import redacted
from validation.result import Report


def write_reports(report: Report, folder: Path) -> None:
    """Write every format, with secrets hidden. Raises OSError if the folder does not take them."""
    from validation.reports import junit, markdown, page, prometheus

    report, now = redacted(report), datetime.now(UTC)
    folder.mkdir(parents=True, exist_ok=True)
    formats: dict[str, Callable[[], str]] = {
        files.JSON_FILE: lambda: json_text(report.to_json()) + "\n",
        files.JUNIT_FILE: lambda: junit.render(report, now),
        files.PROMETHEUS_FILE: lambda: prometheus.render(report, now),
        files.MARKDOWN_FILE: lambda: markdown.render(report),
        files.HTML_FILE: lambda: page.render(report, now),
    }
    unwritten = list(formats)
    try:
        for name, render in formats.items():
            files.write_atomically(folder / name, render())
            unwritten.remove(name)
    finally:
        # An earlier run's pass must not be taken for this run's.
        for name in unwritten:
            (folder / name).unlink(missing_ok=True)
