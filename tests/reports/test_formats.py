"""Each format is read back by the kind of parser that its users have."""

import json
import re
from dataclasses import replace
from datetime import UTC, datetime
from html.parser import HTMLParser

import cmarkgfm
import junitparser
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from fleet.shared.text import json_text, one_line, printable
from muster.views.report_view import check_line, summary_lines
from tests.reports.samples import DRIFTED, FAILED, SKIPPED, UNPROVEN, check, healthy, report_of, saying, troubled
from validation.reports import digest, junit, markdown, prometheus, write_reports
from validation.reports.folder import FILES
from validation.result import ClusterReport, Report

NOW = datetime(2026, 3, 2, 9, 30, tzinfo=UTC)
PIECES = [
    *"\n\r\t\x00\x1b\x85\u2028\u202e\ud800\uffff\\`*_[]<>&|~$#!:\"'-+= é",
    *("::error::", "##[error]", "##vso[task.complete]", "<b>", "]]>", "![a](b)", "1. ", "a@b.example", "www.b.example"),
    *("http://b.example", "```", "&lt;", "word", "\\|", "[^1]", "</details>"),
]
awkward = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)
seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)
NOT_GREEN = {
    "unproven": report_of(check("cluster.job-ran"), check("kueue.admits", UNPROVEN, "forbidden")),
    "all skipped": report_of(check("slurm.job-runs", SKIPPED, "off")),
    "only waived": report_of(check("kueue.admits", FAILED, "no", waiver="later")),
    "no cluster": Report(()),
    "a cluster without checks": Report((ClusterReport("a", healthy()), ClusterReport("b", ()))),
}


def cases_of(report):
    suites = junitparser.JUnitXml.fromstring(junit.render(report, NOW).encode())
    return suites, {(case.classname, case.name): case for suite in suites for case in suite}


def samples_of(report):
    families = text_string_to_metric_families(prometheus.render(report, NOW))
    return [sample for family in families for sample in family.samples]


def value_of(report, name, **labels):
    (found,) = (each for each in samples_of(report) if each.name == name and labels.items() <= each.labels.items())
    return found.value


class Summary(HTMLParser):
    """The Markdown as GitHub's own parser renders it."""

    def __init__(self, report):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(cmarkgfm.github_flavored_markdown_to_html(markdown.render(report), cmarkgfm.Options.CMARK_OPT_UNSAFE))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_the_json_file_gives_the_report_back(tmp_path):
    write_reports(troubled(), tmp_path / "new" / "földer")
    stored = json.loads((tmp_path / "new/földer/report.json").read_text())
    assert sorted(path.name for path in (tmp_path / "new/földer").iterdir()) == sorted(FILES)
    assert tuple(map(ClusterReport.from_json, stored["clusters"])) == troubled().clusters


def test_junit_keeps_the_verdicts_apart():
    suites, cases = cases_of(troubled())
    assert (suites.failures, suites.errors, suites.skipped, suites.tests) == (3, 3, 3, len(troubled().checks))
    (failure,) = cases["acme-failed", "volcano.gang-held"].result
    assert isinstance(failure, junitparser.Failure)
    assert "minMember 2" in failure.text
    assert "fix: Put the `gang` plugin back" in failure.text
    (error,) = cases["acme-unproven", "kueue.admits"].result
    assert isinstance(error, junitparser.Error)
    assert "blocked by kueue.webhook" in error.message
    assert cases["acme-waived", "yunikorn.limit-held"].result[0].message.startswith("failed, waived: migrating")
    assert cases["acme-good", "kueue.admits"].is_passed


def test_prometheus_keeps_the_verdicts_apart():
    report, waived = troubled(), {"check": "yunikorn.limit-held"}
    assert value_of(report, "muster_run_timestamp_seconds") == NOW.timestamp()
    assert value_of(report, "muster_cluster_verdict", cluster="acme-unproven", verdict="unproven") == 1
    assert value_of(report, "muster_cluster_verdict", cluster="acme-unproven", verdict="passed") == 0
    assert value_of(report, "muster_check_blocking", check="kueue.webhook") == 1
    assert value_of(report, "muster_check_blocking", **waived) == 0
    assert value_of(report, "muster_check_verdict", verdict="failed", **waived) == 1
    assert value_of(report, "muster_probe_stage_seconds", cluster="acme-good", stage="admitted") == 1
    assert value_of(report_of(*healthy()), "muster_run_passed") == 1


def test_of_two_checks_with_one_id_prometheus_has_the_worse():
    report = report_of(check("kueue.admits", FAILED), check("kueue.admits"))
    assert value_of(report, "muster_check_verdict", verdict="passed") == 0


@pytest.mark.parametrize("report", NOT_GREEN.values(), ids=NOT_GREEN)
def test_an_unproven_run_is_green_nowhere(report, tmp_path):
    assert cases_of(report)[0].errors > 0
    assert value_of(report, "muster_run_passed") == value_of(report, "muster_run_verdict", verdict="passed") == 0
    assert markdown.render(report).startswith("## ❓ Muster: unproven")
    assert list(summary_lines(report))[-1].startswith("UNPROVEN")
    write_reports(report, tmp_path)
    assert '<header class="unproven">' in (tmp_path / "report.html").read_text()


def test_the_summary_has_causes_fixes_drift_and_what_was_left_out():
    summary = Summary(troubled())
    assert summary.tags.count("table") == 3
    for words in (
        "1 of 2 pods",
        "gang plugin back",
        "kubectl-edit",
        "Pending",
        "migrating",
        "slurm is off",
        "Real chips",
    ):
        assert words in summary.text
    assert "Blocks: kueue.admits, trainer.queued" in summary.text
    assert "no webhook" not in summary.text


def test_the_summary_stays_within_githubs_limit():
    drifts = [check(f"drift.n{n}", FAILED, "changed", details={"findings": [DRIFTED] * 60}) for n in range(150)]
    text = markdown.render(report_of(*drifts))
    assert len(text.encode()) < 2**20
    assert "report.html has 10 more rows" in text
    assert text.endswith("It is in report.html.\n")


def test_a_shared_cause_is_told_once():
    cluster = troubled().clusters[2]
    (problem,) = digest.problems(Report((cluster, replace(cluster, name="other"))))
    assert (problem.check.id, problem.clusters) == ("kueue.webhook", ["acme-unproven", "other"])


@pytest.mark.parametrize(
    ("blockers", "roots"),
    [
        ({"a": None, "b": "a", "c": "b"}, {"a": ["b", "c"]}),
        ({"a": "absent"}, {"a": []}),
        ({"a": "b", "b": "a", "c": "a"}, {"a": [], "b": [], "c": []}),
    ],
)
def test_folding_loses_no_check(blockers, roots):
    report = report_of(*(check(name, UNPROVEN, blocked_by=blocker) for name, blocker in blockers.items()))
    assert {each.check.id: [other.id for other in each.blocked] for each in digest.problems(report)} == roots


def test_a_waived_cause_is_still_to_be_fixed_while_it_blocks_others():
    report = report_of(check("a", FAILED, waiver="later"), check("b", UNPROVEN, blocked_by="a"))
    assert [problem.state for problem in digest.problems(report)] == ["unproven"]


@seeded
@given(awkward)
def test_text_stays_text_for_programs(text):
    report = saying(text)
    report = replace(report, clusters=(replace(report.clusters[0], name=text),))
    assert json.loads(json_text(report.to_json()))["clusters"][0]["name"] == text
    assert cases_of(report)[1][printable(text), "kueue.admits"].result[0].message == printable(f"failed: {text}")
    assert {each.labels["cluster"] for each in samples_of(report) if "cluster" in each.labels} == {printable(text)}


@seeded
@given(awkward.filter(str.strip))
def test_text_stays_text_in_markdown(text):
    plain, summary = Summary(saying("plain")), Summary(saying(text))
    assert [tag for tag in summary.tags if tag != "code"] == [tag for tag in plain.tags if tag != "code"]
    assert f"\n{one_line(text)}\n" in summary.text, "a cell of the table of findings"


@seeded
@given(awkward)
def test_text_stays_text_in_a_log(text):
    report = saying(text)
    lines = [*summary_lines(report), *(check_line(text, each) for each in report.checks)]
    for line in (*lines, *json_text(report.to_json()).split("\n"), *markdown.render(report).split("\n")):
        assert line.isprintable()
        assert not re.search(r"^\s*::|##(vso)?\[", line)
