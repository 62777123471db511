import json

import pytest
from rich.console import Console

from muster.views.live_table import LiveTable
from muster.views.report_view import check_line, summary_lines
from tests.reports.samples import DRIFTED, FAILED, check, report_of, saying
from validation.reports import write_reports
from validation.reports.redaction import redact, redacted

VALUE = "Zq7xW3vK9mT2pL5nR8sY4bD6"


def everywhere(report, folder):
    write_reports(report, folder)
    files = [path.read_text() for path in folder.iterdir()]
    return "\n".join([*files, *summary_lines(report), *(check_line("lab", each) for each in report.checks)])


@pytest.mark.parametrize(
    "form",
    [
        "refused eyJhbGciOiJIUzI1NiJ9.{}.c2lnbmF0dXJl",
        "Authorization: Bearer {}",
        "map[Authorization:[Basic {}]]",
        "sent bearer {} to the proxy",
        "k8s-aws-v1.{}",
        "ya29.{}",
        "ghp_{}",
        "pulling https://robot:{}@registry.example/v2 failed",
        "GET /x?X-Amz-Signature={}&a=b",
        "DB_PASSWORD={}",
        "ran login --api-key {}",
        "client-key-data: {}",
        '{{"clientSecret": "two words {}"}}',
        json.dumps(json.dumps({"token": "{}"})).replace("{\\", "{{\\").replace('"}"', '"}}"'),
        "{{'password': '{}'}}",
        "-----BEGIN EC PRIVATE KEY-----\n{}\n-----END EC PRIVATE KEY-----",
        "-----BEGIN PRIVATE KEY-----\n{}",
    ],
)
def test_a_credential_is_in_no_output(form, tmp_path):
    written = everywhere(saying(form.format(VALUE)), tmp_path)
    assert VALUE not in written
    assert "(redacted)" in written


@pytest.mark.parametrize(
    "words",
    [
        "Slurm refuses the probe's token: authentication failed",
        'secret "kueue-webhook-server-cert" not found',
        "secretName: muster-slurm-token-1",
        "existingSecret: registry-login-2",
        "automountServiceAccountToken=false",
        "image registry.example:5000/python@sha256:0a1b2c3d4e5f60718293a4b5c6d7e8f9",
        "Get https://10.0.0.1:443/apis: the bearer token has expired",
    ],
)
def test_a_diagnosis_is_left_whole(words):
    assert redact(words) == words


@pytest.mark.parametrize(
    ("where", "field", "live"),
    [
        ("Secret muster/login", "data.anything", "plainwords"),
        ("Secret muster/login", "data", {"anything": "plainwords"}),
        ("Release slurm", "values.accounting.password", "plainwords"),
        ("Deployment x", "spec.containers[0].env[API_TOKEN].value", "plainwords"),
        ("Deployment x", "spec.containers[0].env", [{"name": "API_TOKEN", "value": "plainwords"}]),
    ],
)
def test_a_secret_in_a_finding_is_hidden_in_the_words_too(where, field, live, tmp_path):
    finding = {**DRIFTED, "object": where, "field": field, "live": live}
    drift = check("drift.x", FAILED, "it is plainwords", evidence=("now plainwords",), details={"findings": [finding]})
    written = everywhere(report_of(drift), tmp_path)
    assert "plainwords" not in written
    assert field in written


def test_other_findings_keep_their_values():
    findings = [DRIFTED, {**DRIFTED, "field": "spec.automountServiceAccountToken", "expected": False, "live": True}]
    report = report_of(check("drift.x", FAILED, details={"findings": findings}))
    assert redacted(report) == report


def test_the_live_table_hides_credentials_and_markup():
    table, console = LiveTable(), Console(width=200, record=True)
    table.listener.began("lab", ["kueue.admits"])
    table.listener.waiting("lab", "kueue.admits", f"[red]token={VALUE}\x1b[2J ##[error]")
    console.print(table)
    shown = console.export_text()
    assert "[red]token=(redacted)" in shown
    assert not any(part in shown for part in (VALUE, "\x1b", "##["))
