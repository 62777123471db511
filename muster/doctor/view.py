"""The doctor's report as plain lines."""

from collections.abc import Iterator

from muster.views.report_view import safe
from muster.views.terminal import columns
from validation.result import Report


def lines(report: Report) -> Iterator[str]:
    for part in report.clusters:
        rows = []
        for check in part.checks:
            rows.append((check.verdict.ljust(8), check.id, safe(check.cause or " ".join(check.evidence))))
            rows += [("", "", f"fix: {safe(check.fix)}")] if check.fix else []
        yield from (f"{part.name}: {part.verdict}", *columns(rows, indent="  "), "")
    if gaps := dict.fromkeys(gap for part in report.clusters for gap in part.not_covered):
        yield from ("Not covered:", *(f"  - {gap}" for gap in gaps), "")
    counts = ", ".join(f"{count} {name}" for name, count in report.counts.items() if count)
    yield f"{report.verdict.upper()}: {counts}"
