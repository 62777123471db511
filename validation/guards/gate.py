"""Which findings stop a deploy."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, date, datetime

from fleet.settings.validation import ValidationSettings, Waiver
from fleet.shared.text import one_line
from validation.reports.redaction import redact
from validation.result import Check, ClusterReport, Verdict, overall


def with_waivers(report: ClusterReport, waivers: Sequence[Waiver], today: date | None = None) -> ClusterReport:
    """Mark each bad check that a waiver in force names. Checks that it blocked need waivers of their own."""
    today = today or datetime.now(UTC).date()
    in_force = {waiver.check: waiver for waiver in waivers if waiver.cluster == report.name and today <= waiver.until}

    def marked(check: Check) -> Check:
        waiver = in_force.get(check.id) if check.verdict.is_bad else None
        return replace(check, waiver=f"{waiver.reason} (until {waiver.until})") if waiver else check

    return replace(report, checks=tuple(map(marked, report.checks)))


def complaint(report: ClusterReport) -> str | None:
    """What keeps this cluster from passing, in one line that starts with the root causes. None if it passed."""
    verdict = overall(report.checks)
    if verdict == Verdict.PASSED:
        return None
    blocking = [check for check in report.checks if check.blocks]
    blocking.sort(key=lambda check: (check.blocked_by is not None, check.verdict != Verdict.FAILED))
    findings = [f"{check.id} {check.verdict}: {check.cause}. {check.fix}" for check in blocking]
    return one_line(redact(f"Validation of {report.name}: {verdict}. {' | '.join(findings) or 'No check passed.'}"))


def stops_deploy(report: ClusterReport, settings: ValidationSettings) -> bool:
    return settings.gate == "enforce" and complaint(report) is not None
