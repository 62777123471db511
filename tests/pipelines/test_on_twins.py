"""The generated release, with the real Pulumi, on two twins as two waves. The tests work in any order."""

import json
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from charts import kueue, own
from charts.kueue import api
from charts.load import load_config
from charts.mirror import versioned_folder
from charts.probe_pods import QUEUE
from clouds.kube.kubeconfig import read_kubeconfig
from fleet.resolver.overrides import OVERRIDES_KEY
from fleet.shared.kinds import NAMESPACE
from tests.pipelines.actions import MUSTER, REVIEWED, Api, Run, program
from tests.support import twins
from tests.support.configs import muster, write
from tests.support.pulumi_engine import add_entry_points, pulumi_environment
from tests.support.stand_in_charts import write_stand_in_charts
from tests.support.workloads import job
from twin import lifecycle, tools

pytestmark = [pytest.mark.slow, pytest.mark.ecosystem]

NAMES = ("canary", "main")
APPROVED = "muster-acme-approved"
# Kueue is on by an override, so that the pipeline has one to carry.
OVERRIDE = ("-c", f"{OVERRIDES_KEY}=kueue")
# Kueue stays up, and Jobs run past it.
BREAKING = {"managedJobsNamespaceSelector": {"matchLabels": {"no-namespace-has": "this"}}}
# Helm waits until this has an address, as it waits for the real chart's new pod.
ROLLOUT = """\
apiVersion: v1
kind: Service
metadata: {name: "rollout-{{ toJson .Values | sha256sum | trunc 8 }}", labels: {rollout: kueue}}
spec: {type: LoadBalancer, ports: [{port: 443}]}
"""


@contextmanager
def rolling_out(twin, values):
    """Do what Kueue's Deployment would: restart it with the values that a deploy brings."""
    namespace, stop = f"/api/v1/namespaces/{kueue.PIN.namespace}", threading.Event()

    def follow(running):
        while not stop.wait(0.3):
            for service in twin.workspace.api.call("GET", f"{namespace}/services", labelSelector="rollout")["items"]:
                if not service["status"]["loadBalancer"]:
                    deployed = json.loads(
                        twin.workspace.api.get(f"{namespace}/configmaps/kueue-stand-in")["data"]["values"]
                    )
                    if deployed != running:
                        twin.start_program("kueue", running := deployed)
                    ready = {"status": {"loadBalancer": {"ingress": [{"hostname": "kueue.example.com"}]}}}
                    twin.workspace.api.patch(f"{namespace}/services/{service['metadata']['name']}/status", ready)

    with ThreadPoolExecutor(1) as thread:
        following = thread.submit(follow, values)
        # Or Helm would wait out its ten minutes.
        following.add_done_callback(lambda done: done.exception() and twin.stop())
        try:
            yield
        finally:
            stop.set()
        following.result()


@dataclass
class Repository:
    root: Path
    variables: dict
    clusters: dict
    twins: dict
    before_first_release: dict | None = None
    first_release: Run | None = None
    after_first_release: dict | None = None

    def commit(self, kueue_config=None, **settings):
        helm = {**twins.only()["helm"], "kueue": {"enabled": False, "config": kueue_config or {}}}
        base = {"project_name": "acme", "existing_clusters": self.clusters, "charts_dir": "charts", "helm": helm}
        return write(self.root, base, **settings)

    def muster(self, *arguments, **options):
        return muster(*arguments, cwd=self.root, env=self.variables, **options)

    def release(self, **event):
        return Run(self.root, self.variables, **event).start("release")

    def revisions(self):
        """For each twin, the deployed revision of each Helm release."""
        found = {}
        for name, twin in self.twins.items():
            secrets = twins.get(twin, "secrets", "--all-namespaces", "--selector", "owner=helm,status=deployed")[
                "items"
            ]
            found[name] = {labels["name"]: labels["version"] for labels in (s["metadata"]["labels"] for s in secrets)}
        return found


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A repository whose first release has run."""
    folder = tmp_path_factory.mktemp("pipeline")
    variables = pulumi_environment(folder / "pulumi")
    variables["PATH"] = os.pathsep.join([str(program(folder / "bin", f'exec {MUSTER} "$@"')), variables["PATH"]])
    repository = Repository(folder / "fleet", variables, {name: {"context": name} for name in NAMES}, {})
    config = repository.commit()
    (repository.root / ".git").mkdir()
    add_entry_points(repository.root)
    charts = write_stand_in_charts(config)

    with ExitStack() as stack:
        variables |= stack.enter_context(Api({APPROVED: REVIEWED})).variables
        for cluster in load_config(config, "kueue").clusters:
            plan = lifecycle.plan_for(cluster)
            twin = repository.twins[cluster.name] = stack.enter_context(
                lifecycle.start(plan, folder / cluster.name, print)
            )
            # The controllers stay. Muster's own releases are the pipeline's to install.
            uninstall = ["uninstall", own.QUEUES_RELEASE, own.BASE_RELEASE, "--namespace", own.NAMESPACE, "--wait"]
            subprocess.run([tools.helm(), *uninstall, "--kubeconfig", twin.kubeconfig], env=variables, check=True)
            context = read_kubeconfig([twin.kubeconfig]).current_context
            repository.clusters[cluster.name] = {"context": context, "kubeconfig": str(twin.kubeconfig)}
            stack.enter_context(rolling_out(twin, plan.release("kueue").values))
        (versioned_folder(charts, plan.release("kueue")) / "templates" / "wait.yaml").write_text(ROLLOUT)
        repository.commit()
        repository.muster("pipeline", "github", *OVERRIDE)
        repository.before_first_release = repository.revisions()
        repository.first_release = repository.release()
        repository.after_first_release = repository.revisions()
        yield repository


@pytest.fixture
def repository(released):
    """That repository with its first commit, and with both clusters deployed."""
    released.commit()
    released.muster("pipeline", "github", *OVERRIDE)
    if not released.revisions()["canary"]:
        released.muster("deploy", "--cluster", "canary", *OVERRIDE)
    return released


@contextmanager
def edited_by_hand(twin):
    def set_stop_policy(policy):
        change = json.dumps({"spec": {"stopPolicy": policy}})
        twins.kubectl(twin, "patch", "clusterqueue", QUEUE, "--type=merge", "--patch", change)

    set_stop_policy("Hold")
    try:
        yield
    finally:
        set_stop_policy(None)


def test_a_healthy_first_release_reaches_both(released):
    assert released.before_first_release == {name: {} for name in NAMES}
    run = released.first_release
    assert run.steps == [(f"wave-{wave}", step, 0) for wave in (1, 2) for step in ("drift", "deploy", "validation")]
    assert set(run.jobs.values()) == {"success"}
    assert "pending, not yet deployed" in run.summary and run.summary.count("Deployed; validation passed") == 2
    installed = dict.fromkeys((own.BASE_RELEASE, "kueue", own.QUEUES_RELEASE), "1")
    assert released.after_first_release == dict.fromkeys(NAMES, installed)
    assert OVERRIDES_KEY not in (released.root / "Pulumi.muster-canary.yaml").read_text()


def test_a_hand_edit_in_the_last_wave_stops_a_release_before_any_deploy(repository):
    before = repository.revisions()
    with edited_by_hand(repository.twins["main"]):
        run = repository.release()
    assert run.steps == [("wave-1", "drift", 1)]
    assert run.jobs == {"prepare": "success", "wave-1": "failure", "wave-2": "skipped"}
    assert "spec.stopPolicy" in run.summary
    assert repository.revisions() == before


def test_a_release_that_breaks_a_scheduler_stops_after_the_first_wave_and_a_hotfix_mends_it(repository):
    before = repository.revisions()
    repository.commit(BREAKING)
    run = repository.release()
    assert run.steps == [("wave-1", "drift", 0), ("wave-1", "deploy", 1)]
    assert run.jobs == {"prepare": "success", "wave-1": "failure", "wave-2": "skipped"}
    assert "Validation of canary: failed. kueue." in run.summary
    after = repository.revisions()
    assert (int(after["canary"]["kueue"]), after["main"]) == (int(before["canary"]["kueue"]) + 1, before["main"])

    # Under this gate, a deploy knows of a pass only from what the stack says.
    repository.commit(validation={"gate": "warn"})
    repository.muster("pipeline", "github", *OVERRIDE)
    # A hotfix goes past the edit that would stop any other release.
    with edited_by_hand(repository.twins["main"]):
        run = repository.release(event="workflow_dispatch", hotfix_reason="Jobs bypass quota", withheld=[APPROVED])
    assert run.steps == [("wave-1", "drift", 1), ("wave-1", "deploy", 0), ("wave-1", "validation", 0)]
    assert run.jobs["wave-2"] == "waiting"
    assert all(
        words in run.summary for words in ("Jobs bypass quota", "spec.stopPolicy", "Deployed; validation passed")
    )


def test_users_work_stops_a_forgotten_override_and_a_destroy(repository, request):
    canary, stack_file = ("--cluster", "canary"), repository.root / "Pulumi.muster-canary.yaml"
    repository.commit(deletion_protection=False)
    twin, before = repository.twins["canary"], repository.revisions()
    twins.apply(twin, api.RESOURCE_FLAVOR("of-a-user"))
    request.addfinalizer(lambda: twins.kubectl(twin, "delete", "resourceflavor", "of-a-user"))
    assert "ResourceFlavor of-a-user" in repository.muster("deploy", *canary, code=1).stdout

    stored = stack_file.read_text()
    stack_file.write_text(yaml.safe_dump({**yaml.safe_load(stored), "config": {"muster:config_file": "staging.json"}}))
    assert "pulumi config rm config_file" in repository.muster("deploy", *canary, code=1).stderr
    stack_file.write_text(stored)

    twins.apply(twin, NAMESPACE("users", labels=api.OPT_IN), job("training", "users", "kueue", gpus=0, pool=None))
    request.addfinalizer(lambda: twins.kubectl(twin, "delete", "namespace", "users"))
    twins.eventually(lambda: twins.get(twin, "workloads", "--namespace", "users")["items"])
    assert "users/job-training" in repository.muster("destroy", *canary, "--yes", code=1).stderr
    assert repository.revisions() == before
    repository.muster("destroy", *canary, "--ignore-workloads", stdin="y\n")
    assert repository.revisions() == {**before, "canary": {}}
