"""JUnit XML: a suite for each cluster, and a case for each check."""

from datetime import datetime
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fleet.shared.text import printable
from validation.reports.digest import headline
from validation.result import Check, ClusterReport, Report, Verdict

_TAGS = {Verdict.FAILED: "failure", Verdict.UNPROVEN: "error", Verdict.SKIPPED: "skipped"}
_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render(report: Report, now: datetime) -> str:
    clusters = list(report.clusters)
    if report.verdict.is_bad and not any(check.blocks for check in report.checks):
        # With no case in error, a CI system would show a run that proved nothing as green.
        clusters.append(ClusterReport("muster", (Check(id="run", verdict=report.verdict, cause=headline(report)),)))
    root = Element("testsuites", name="muster", time=f"{report.seconds:.2f}")
    root.extend(_suite(cluster, now) for cluster in clusters)
    _count(root)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(cluster: ClusterReport, now: datetime) -> Element:
    name = printable(cluster.name)
    suite = Element("testsuite", name=name, time=f"{cluster.seconds:.2f}", timestamp=f"{now:%Y-%m-%dT%H:%M:%S}")
    suite.extend([_case(name, check) for check in cluster.checks])
    if cluster.not_covered:
        SubElement(suite, "system-out").text = _lines(*(f"not covered: {gap}" for gap in cluster.not_covered))
    _count(suite)
    return suite


def _case(cluster: str, check: Check) -> Element:
    case = Element("testcase", classname=cluster, name=printable(check.id), time=f"{check.seconds:.2f}")
    evidence = [f"saw: {line}" for line in check.evidence]
    if check.verdict == Verdict.PASSED:
        SubElement(case, "system-out").text = _lines(*evidence)
        return case
    waived = f", waived: {check.waiver}" if check.waiver else ""
    blocked = f", blocked by {check.blocked_by}" if check.blocked_by else ""
    tag = "skipped" if check.waiver else _TAGS[check.verdict]
    result = SubElement(case, tag, message=printable(f"{check.verdict}{blocked}{waived}: {check.cause}"))
    if tag != "skipped":
        result.set("type", check.verdict.value)
    result.text = _lines(f"cause: {check.cause}", *evidence, *([f"fix: {check.fix}"] if check.fix else []))
    return case


def _lines(*lines: str) -> str:
    # Jenkins and GitLab attach the file that "[[ATTACHMENT|path]]" names.
    return printable("\n".join(lines)).replace("[[ATTACHMENT|", "[[ATTACHMENT\\x7c")


def _count(element: Element) -> None:
    element.set("tests", str(len(element.findall(".//testcase"))))
    for attribute, tag in _COUNTS.items():
        element.set(attribute, str(len(element.findall(f".//testcase/{tag}"))))
