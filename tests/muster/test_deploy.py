"""How `muster deploy` and `muster destroy` drive the two programs. tests/pipelines runs the real Pulumi."""

import json
import os
import shlex
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from fleet.shared.errors import UsageError
from muster.cli import app
from muster.workflows import teardown
from tests.clouds.aws.fake_aws import FakeAws
from tests.support.configs import AWS, GCP, LAB, muster, write
from tests.support.pulumi_engine import add_entry_points
from tests.support.twins import eventually
from validation.drift.conflicts import CONFLICTS
from validation.drift.findings import Finding, with_findings
from validation.guards.removal import VOLUMES_CHECK, WORKLOADS_CHECK
from validation.result import Check, ClusterReport, failed, passed, unproven

FLEET = {**AWS, **GCP, **LAB, "deployment_regions": {"regional": ["us-east-1", "us-west-2"]}}
WAVES = [["us-east-1"], ["us-east5", "us-west-2"], ["lab"]]
EAST, WEST, GKE = "muster-acme-us-east-1", "muster-acme-us-west-2", "muster-acme-us-east5"


@pytest.fixture
def aws(monkeypatch):
    with closing(FakeAws("us-east-1")) as fake:
        monkeypatch.setenv("AWS_ENDPOINT_URL", fake.url)
        yield fake


@pytest.fixture
def project(tmp_path, monkeypatch, aws):
    """A folder with a config, in which `cdk` and `pulumi` are fakes, and the only programs."""
    folder, programs = tmp_path / "my project; $(x)", tmp_path / "bin"
    write(folder, FLEET, waves=WAVES)
    add_entry_points(folder)
    programs.mkdir()
    for name in ("cdk", "pulumi"):
        command = shlex.join([sys.executable, "-S", str(Path(__file__).with_name("fake_program.py")), name])
        (programs / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (programs / name).chmod(0o755)
    for name in ("node", "gke-gcloud-auth-plugin"):
        (programs / name).touch(0o755)
    monkeypatch.setenv("PATH", str(programs))
    # Without a login, Google is never asked.
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))
    return folder


def calls(project):
    log = project / "calls.jsonl"
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def deploy(project, *arguments, code=0):
    result = muster("deploy", "--config", project, "--json", *arguments, code=code)
    return {each["name"]: each for each in json.loads(result.stdout)["clusters"]}


def test_waves_go_in_order_and_each_cluster_to_its_own_program(project):
    assert {each["state"] for each in deploy(project).values()} == {"done"}
    first, *second, third = [(each["program"], each["arguments"][0], each["stack"]) for each in calls(project)]
    assert first == ("cdk", "deploy", EAST)
    assert set(second) == {("cdk", "deploy", WEST), ("pulumi", "up", GKE)}
    assert third == ("pulumi", "up", "muster-lab")
    outputs = [
        each["arguments"][each["arguments"].index("--output") + 1]
        for each in calls(project)[:3]
        if each["program"] == "cdk"
    ]
    assert len(set(outputs)) == 2


def test_a_wave_that_fails_is_finished_and_is_the_last(project, monkeypatch):
    monkeypatch.setenv("FAIL", GKE)
    results = deploy(project, "--parallel", "1", "--report-dir", project / "report", code=1)
    assert [each["state"] for each in results.values()] == ["done", "failed", "done", "not-started"]
    assert results["acme-us-east5"]["cause"].endswith("code 1: error: volcano.gang-held failed: 1 of 2 pods was bound")
    assert results["lab"]["cause"] == "wave 2 failed"
    assert "muster-lab" not in {each["stack"] for each in calls(project)}
    summary = (project / "report" / "summary.md").read_text()
    assert summary.startswith("## Not deployed in full") and "1 of 2 pods was bound" in summary


@pytest.mark.parametrize(
    ("gate", "outputs", "verdict", "cause"),
    [
        ("enforce", {"verdict": "passed", "validation": "Validation of lab: passed."}, "passed", ""),
        (
            "enforce",
            {"verdict": "passed", "validation": "Validation of lab: passed. a failed, waived: b"},
            "passed",
            "validation passed: a failed, waived: b",
        ),
        ("warn", {"verdict": "passed", "validation": "Validation of lab: passed."}, "passed", ""),
        (
            "warn",
            {"verdict": "failed", "validation": "warning: Validation of lab: failed. a failed: b"},
            "failed",
            "validation failed: a failed: b",
        ),
        ("warn", {}, "unproven", "validation unproven: The stack gave no verdict."),
        ("off", {"verdict": "passed"}, "unproven", "validation unproven: The gate is off."),
    ],
)
def test_a_deploy_that_is_done_has_passed_only_if_its_validation_has(
    project, monkeypatch, gate, outputs, verdict, cause
):
    write(project, LAB, validation={"gate": gate})
    monkeypatch.setenv("OUTPUTS", json.dumps({"muster-lab": outputs}))
    result = json.loads(muster("deploy", "--config", project, "--json").stdout)
    (lab,) = result["clusters"]
    assert (result["verdict"], lab["state"], lab["validation"], lab["cause"]) == (verdict, "done", verdict, cause)


@pytest.mark.parametrize(
    ("name", "outputs"),
    [("acme-us-east-1", {}), ("acme-us-east-1", None), ("lab", {"verdict": "skipped"}), ("lab", None)],
)
def test_a_stack_without_a_verdict_is_unproven_and_the_last_whatever_its_log_says(project, monkeypatch, name, outputs):
    write(project, {**AWS, **LAB}, waves=[[name], list({"acme-us-east-1", "lab"} - {name})])
    monkeypatch.setenv("OUTPUTS", json.dumps({f"muster-{name}": outputs}))
    monkeypatch.setenv("SAY", f"Validation of {name}: passed.")
    result = json.loads(muster("deploy", "--config", project, "--json", code=3).stdout)
    silent, later = result["clusters"]
    assert (result["verdict"], silent["validation"], later["state"]) == ("unproven", "unproven", "not-started")
    assert silent["cause"] == "validation unproven: The stack gave no verdict."
    assert [each["stack"] for each in calls(project)] == [f"muster-{name}"]


@pytest.mark.parametrize("command", [["deploy"], ["destroy", "--yes", "--ignore-workloads"], ["drift"]])
def test_another_pulumi_project_is_refused_before_anything_runs(project, aws, command):
    write(project, FLEET, waves=WAVES, deletion_protection=False)
    (project / "pulumi_app.py").write_text("import pulumi_aws\n")
    result = CliRunner().invoke(app, [*command, "--config", str(project)])
    assert isinstance(result.exception, UsageError) and "is not a Muster project" in str(result.exception)
    assert (calls(project), aws.actions, list(project.glob("Pulumi.*.yaml"))) == ([], [], [])


def test_clusters_on_aws_are_deployed_beside_another_pulumi_project(project):
    (project / "Pulumi.yaml").write_text("name: website\nruntime: nodejs\n")
    assert deploy(project, "--cluster", "acme-us-east-1")["acme-us-east-1"]["validation"] == "passed"


def test_named_clusters_keep_the_order_of_their_waves(project):
    deploy(project, "--cluster", "lab", "--cluster", "acme-us-east-1")
    assert [each["stack"] for each in calls(project)] == [EAST, "muster-lab"]


def test_an_override_reaches_both_programs_for_one_run_even_if_that_fails(project, monkeypatch):
    monkeypatch.setenv("FAIL", "muster-lab")
    deploy(project, "-c", "helm_enabled_overrides=yunikorn, slurm", code=1)
    assert [each["override"] for each in calls(project)] == ["slurm,yunikorn"] * 4
    assert [path.read_text() for path in project.glob("Pulumi.*.yaml")] == ["{}"] * 2


def test_an_override_left_in_a_stacks_config_is_not_deployed_again(project):
    (project / "Pulumi.muster-lab.yaml").write_text(json.dumps({"helm_enabled_overrides": "slurm"}))
    deploy(project, "--cluster", "lab")
    assert [each["override"] for each in calls(project)] == [None]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_deploy_lets_pulumi_save_its_state_and_starts_nothing_more(project, stop):
    command = [sys.executable, "-m", "muster", "deploy", "--config", project, "--parallel", "1", "--json"]
    with subprocess.Popen(
        [*command, "-c", "helm_enabled_overrides=slurm"],
        env={**os.environ, "HANG": GKE},
        stdout=subprocess.PIPE,
        # A test run in the background ignores Ctrl-C, and its children would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        eventually(lambda: len(calls(project)) == 2)
        process.send_signal(stop)
        results = json.loads(process.communicate(timeout=60)[0])["clusters"]
    assert process.returncode == 1
    assert [each["state"] for each in results] == ["done", "failed", "not-started", "not-started"]
    assert (project / "state-saved").exists()
    assert (project / f"Pulumi.{GKE}.yaml").read_text() == "{}"


@pytest.mark.parametrize(
    ("missing", "words"),
    [
        ("../bin/cdk", "npm install"),
        ("../bin/pulumi", "pulumi is not installed"),
        ("../bin/node", "node is not installed"),
        ("../bin/gke-gcloud-auth-plugin", "gcloud components install"),
        ("Pulumi.yaml", "muster init"),
    ],
)
def test_what_a_later_wave_would_lack_stops_the_first(project, missing, words):
    (project / missing).unlink()
    assert words in muster("deploy", "--config", project, code=2).stderr
    assert calls(project) == []


def test_a_config_that_the_programs_would_not_read_is_refused(project):
    other = write(project, FLEET, name="staging.json")
    assert "not staging.json" in muster("deploy", "--config", other, code=2).stderr


def test_another_accounts_credentials_touch_nothing_in_any_cloud(project):
    write(project, FLEET, waves=WAVES[::-1], aws={"account": "999988887777"})
    assert "for account 111122223333" in muster("deploy", "--config", project, code=2).stderr
    assert calls(project) == []
    write(project, FLEET, aws={"account": "111122223333"})
    deploy(project, "--cluster", "acme-us-east-1")


def test_an_edit_that_helm_would_fail_on_stops_an_eks_cluster_before_cdk_runs(project, aws):
    edit = Finding("ClusterQueue/research", "spec.stopPolicy", "None", "Hold", "Run: muster drift --repair")
    conflict = with_findings(CONFLICTS, [edit], failed(edit.words, edit.fix))
    aws.functions[f"{EAST}-validator"] = lambda asked: (ClusterReport(asked["cluster"], (conflict,)).to_json(), False)
    assert "muster drift --repair" in deploy(project, code=1)["acme-us-east-1"]["cause"]
    assert calls(project) == []


@pytest.fixture
def destroy(project, monkeypatch):
    """Runs the command with clusters that answer as `busy` says: a list of outcomes each, and then idle."""
    write(project, FLEET, waves=WAVES, deletion_protection=False)
    for stack in (GKE, "muster-lab"):
        (project / f"Pulumi.{stack}.yaml").write_text("{}")

    def run(*arguments, answer="", busy=None):
        async def run_task(task, fleet, cluster):
            outcomes = (busy or {}).get(cluster.name)
            workloads = Check.of(WORKLOADS_CHECK, outcomes.pop(0) if outcomes else passed("idle"))
            return ClusterReport(cluster.name, (workloads, Check.of(VOLUMES_CHECK, passed(f"pv-{cluster.name}"))))

        monkeypatch.setattr(teardown, "run_task", run_task)
        return CliRunner().invoke(app, ["destroy", "--config", str(project), *arguments], input=answer)

    return run


def test_destroy_asks_lists_the_volumes_and_goes_backwards(project, destroy):
    result = destroy("--json", answer="yes\n")
    assert result.exit_code == 0
    assert result.stderr.index("lab: leaves the volume pv-lab") < result.stderr.index("[y/N]")
    assert json.loads(result.stdout)["clusters"][0]["volumes_left"] == ["pv-lab"]
    made = calls(project)
    assert (made[0]["stack"], made[0]["arguments"][0]) == ("muster-lab", "destroy")
    assert made[3]["arguments"][:4] == ["destroy", EAST, f"{EAST}-cluster", "--force"]


@pytest.mark.parametrize("answer", ["", "\n", "n\n", "yellow\n"])
def test_anything_but_yes_destroys_nothing(project, destroy, answer):
    assert isinstance(destroy(answer=answer).exception, UsageError)
    assert calls(project) == []


@pytest.mark.parametrize(
    ("outcome", "code"), [(failed("Job a/b runs", "Wait."), 1), (unproven("no answer", "Retry."), 3)]
)
def test_one_cluster_that_is_busy_or_silent_keeps_all_from_being_destroyed(project, destroy, outcome, code):
    result = destroy("--yes", busy={"acme-us-east-1": [outcome]})
    assert (result.exit_code, calls(project)) == (code, [])
    assert f"acme-us-east-1: {outcome.cause}" in result.stderr
    assert destroy("--yes", "--ignore-workloads", busy={"acme-us-east-1": [outcome] * 2}).exit_code == 0


def test_work_that_arrives_after_the_question_stops_its_cluster(project, destroy):
    result = destroy("--yes", busy={"lab": [passed("idle"), failed("Job a/b runs", "Wait.")]})
    assert (result.exit_code, calls(project)) == (1, [])


def test_no_flag_gets_past_deletion_protection(project, destroy):
    write(project, FLEET)
    assert "Deletion protection is on" in str(destroy("--yes", "--ignore-workloads").exception)
    assert calls(project) == []
