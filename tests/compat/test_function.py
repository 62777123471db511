"""Today's command line works through the functions that a release deployed in a private cluster's VPC.

The commands are run whole, and the release's handler gets what they send to Lambda.
"""

import json
import os
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from tests.clouds.aws.fake_aws import FakeAws, Principal
from tests.compat.clusters import deployed_by
from tests.compat.projects import with_context, write_files
from tests.compat.releases import TODAY
from tests.compat.reports import verdicts, without_new_keys
from tests.stacks.aws.replay.front_door import FrontDoor
from tests.support import workloads
from tests.support.twins import apply, get, kubectl

pytestmark = pytest.mark.slow

REGION, CLUSTER = "us-east-1", "muster-acme-us-east-1"
_LAMBDA = """
import json, sys, types
from stacks.aws.function.validator import handle
json.dump(handle(json.load(sys.stdin), types.SimpleNamespace(get_remaining_time_in_millis=lambda: 870_000)), sys.stdout)
"""


@dataclass
class Account:
    twin: object
    project: Path
    variables: dict
    # What the functions have answered.
    answers: list = field(default_factory=list)

    def muster(self, *arguments, code=0):
        return TODAY.muster(*arguments, cwd=self.project, code=code, **self.variables)


@pytest.fixture(scope="module")
def account(release, released_code, tmp_path_factory):
    """Only the functions may enter the cluster, each with the group that the release gave its role."""
    project = tmp_path_factory.mktemp("project")
    groups = {"validator": "muster-validator", "repairer": "muster-repairer"}

    def groups_of(token):
        role = aws.holder_of(token, CLUSTER)
        return ["system:authenticated", groups[role]] if role in groups else None

    def function(role):
        def invoke(event):
            own = {**account.variables, "AWS_ACCESS_KEY_ID": role, "MUSTER_CLUSTER": CLUSTER}
            try:
                account.answers.append(json.loads(released_code.python("-c", _LAMBDA, stdin=json.dumps(event), **own)))
            except AssertionError as crash:
                return {"errorMessage": str(crash)}, True
            return account.answers[-1], False

        return invoke

    with (
        deployed_by(release, "private-eks", project) as twin,
        closing(FakeAws(REGION)) as aws,
        closing(FrontDoor(twin, groups_of)) as door,
    ):
        aws.add_cluster(CLUSTER, door.url, door.authority)
        for role in groups:
            aws.principals[role], aws.functions[f"{CLUSTER}-{role}"] = Principal(), function(role)
        # A deploy or destroy looks for these before it asks the cluster. Here each has to stop before it runs one.
        programs = write_files(project / "bin", dict.fromkeys(("cdk", "node"), "#!/bin/sh\nexit 99\n"))
        for program in programs.iterdir():
            program.chmod(0o755)
        path = f"{programs}{os.pathsep}{os.environ['PATH']}"
        account = Account(twin, project, {"AWS_ENDPOINT_URL": aws.url, "AWS_DEFAULT_REGION": REGION, "PATH": path})
        yield account


@contextmanager
def queue_held(twin):
    """Someone has edited a field that Helm owns."""
    patch = ("patch", "clusterqueue", "research", "--type=merge", "--field-manager=alice", "--patch")
    before = get(twin, "clusterqueue", "research")["spec"]["stopPolicy"]
    kubectl(twin, *patch, json.dumps({"spec": {"stopPolicy": "Hold"}}))
    try:
        yield
    finally:
        kubectl(twin, *patch, json.dumps({"spec": {"stopPolicy": before}}))


def test_validate_is_performed_as_asked_and_its_answer_is_reported_whole(account):
    # The verdict is left open: the twin executes only today's probe programs, and the function sends the release's.
    report = account.muster("validate", "--only", "kueue", "--deep", code=None)
    (cluster,), answered = report["clusters"], account.answers[-1]["checks"]
    assert {check["id"].partition(".")[0] for check in answered} - {"cluster", "release"} == {"kueue"}
    assert any(check["id"].startswith("kueue.") and check["verdict"] == "passed" for check in answered)
    assert without_new_keys(cluster["checks"], answered) == answered


def test_clean_is_performed(account):
    assert verdicts(account.muster("clean")) == verdicts({"clusters": account.answers[-1:]})


def test_drift_that_the_function_finds_is_repaired(account):
    with queue_held(account.twin):
        assert account.muster("drift", "--repair", "--yes")["verdict"] == "passed"
        assert get(account.twin, "clusterqueue", "research")["spec"]["stopPolicy"] != "Hold"


def test_a_hand_edit_that_the_function_finds_stops_a_deploy(account, release):
    files = release.recorded["twins"]["private-eks"]["files"]
    context = json.loads(files["cdk.json"])["context"]
    # Only a release that changes is upgraded, and can trip over an edit.
    changed = with_context(files, {**context, "teams": {**context["teams"], "vision": {}}})
    write_files(account.project, changed)
    try:
        with queue_held(account.twin):
            assert "stopPolicy" in json.dumps(account.muster("deploy", code=1))
    finally:
        write_files(account.project, files)


def test_work_that_the_function_finds_stops_a_destroy(account):
    apply(account.twin, workloads.job("training", "research", "kueue", gpus=0, pool=None))
    try:
        assert "research/training" in json.dumps(account.muster("destroy", "--yes", code=1))
    finally:
        kubectl(account.twin, "delete", "job", "training", "--namespace", "research", "--cascade=foreground")
