"""The line in which a stack gives its validation's verdict, and from which `muster deploy` reads it."""

import re

from fleet.shared.text import one_line
from validation.guards.gate import complaint
from validation.result import ClusterReport, Verdict


def opening(name: str, verdict: Verdict) -> str:
    """All that is said of a plain pass. A complaint starts in the same way."""
    return f"Validation of {name}: {verdict}."


def announce(report: ClusterReport) -> str:
    waived = " | ".join(
        f"{check.id} {check.verdict}, waived: {check.waiver}" for check in report.checks if check.waiver
    )
    return complaint(report) or one_line(f"{opening(report.name, Verdict.PASSED)} {waived}".strip())


def heard_in(line: str, name: str) -> tuple[Verdict, str] | None:
    """The verdict and what is said after it, if this line of a program's output is the cluster's announcement."""
    found = re.search(rf"Validation of {re.escape(name)}: (passed|failed|unproven)\.(.*)", line)
    return (Verdict(found[1]), found[2].strip()) if found else None
