"""Google's real client against a stand-in for GKE, which adds and removes the twin's nodes."""

import asyncio
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from google.cloud import container_v1 as gke

from charts.jobset import JOBSET
from clouds.gcp.access import API_VARIABLE
from fleet import names
from fleet.resolver.resolve import resolve
from fleet.shared import kinds
from fleet.shared.errors import UsageError
from muster.workflows.temporary_pools import clusters_for_temporary_pools
from tests.support.faults import added, pod_mode
from tests.support.google import NODE_ACCOUNT, Refusal
from tests.support.stage import by_id, findings, muster
from tests.support.tpus import cluster_with, listed, plain_pod
from tests.support.twins import eventually, only
from validation.options import Options
from validation.tpu.temporary.order import EXPIRY_LABEL, OWNER_LABEL

slow = pytest.mark.slow


def on_temporary_pools(stage, slices=2, **validation):
    cluster = cluster_with(stage, "v6e", tpu={"temporary_pools": {"topology": "2x4", "slices": slices}}, **validation)
    return asyncio.run(stage.perform("temporary-pools", cluster=cluster))


def assert_nothing_is_left(stage, google):
    assert google.temporary == []
    run = google.created[0].config.resource_labels[OWNER_LABEL]
    assert not [
        item for kind in (kinds.NODE, JOBSET) for item in listed(stage, kind) if run in item["metadata"]["name"]
    ]


def waiting_for_any_tpu(tolerated):
    tolerations = [{"key": tolerated, "operator": "Exists"}]
    return plain_pod("waiting", {names.TPU_RESOURCE: "4"}, tolerations=tolerations, schedulerName="asleep")


def start(stage, *more):
    arguments = ["validate", "--only", "tpu", "--temporary-pools", "--twin", "--config", stage.config, "--json", *more]
    return subprocess.Popen([sys.executable, "-m", "muster", *arguments], stdout=subprocess.PIPE, text=True)


@slow
def test_the_pools_are_made_checked_in_depth_and_deleted(tpus, google):
    google.refusals["POST"] = [
        Refusal(400, "FAILED_PRECONDITION", "Cluster is running incompatible operation."),
        Refusal(429, "RESOURCE_EXHAUSTED", "Too many operations."),
    ]
    google.refusals["DELETE"] = [Refusal(503, "UNAVAILABLE", "Try again.")]
    with added(tpus, kinds.POD, waiting_for_any_tpu(tolerated=names.TPU_RESOURCE)):
        code, report = tpus.json("validate", "--only", "tpu", "--temporary-pools", "--twin")

    verdicts = {check["id"]: check["verdict"] for check in report["clusters"][0]["checks"]}
    passes = ("pools-created", "hosts-temporary", "ready-temporary", "states-temporary", "pools-deleted")
    assert (code, verdicts) == (
        0,
        {f"tpu.{name}": "passed" for name in passes} | {"tpu.flavor-temporary": "skipped"},
    ), report
    [ready] = (check for check in report["clusters"][0]["checks"] if check["id"] == "tpu.ready-temporary")
    assert len(ready["details"]["slices"]) == len(google.created) == 2, "none is left for work that cannot come"
    for pool in google.created:
        assert (pool.config.machine_type, pool.initial_node_count) == ("ct6e-standard-4t", 4)
        assert (pool.placement_policy.tpu_topology, pool.config.service_account) == ("4x4", NODE_ACCOUNT)
        assert pool.config.resource_labels[OWNER_LABEL] in pool.name and pool.config.taints
        assert int(pool.config.resource_labels[EXPIRY_LABEL]) > time.time() + 3600
    assert_nothing_is_left(tpus, google)


@slow
@pytest.mark.parametrize(
    ("trouble", "culprit", "verdict", "cause"),
    [
        ("stockout", "tpu.pools-created", "unproven", "GCE_STOCKOUT"),
        ("quota", "tpu.pools-created", "unproven", "lacks the quota"),
        ("half-made", "tpu.pools-created", "unproven", "RUNNING_WITH_ERROR"),
        ("no-answer", "tpu.pools-created", "unproven", "does not answer"),
        ("late", "tpu.pools-created", "unproven", "does not answer"),
        ("short", "tpu.hosts-temporary", "failed", "offers 3 of 4 chips"),
    ],
)
def test_the_pools_go_whatever_happens_to_the_second(tpus, google, trouble, culprit, verdict, cause):
    google.troubles["1"] = trouble
    report = on_temporary_pools(tpus)

    checks = by_id(report)
    assert (report.verdict, checks[culprit].verdict) == (verdict, verdict), findings(report)
    assert cause in checks[culprit].cause
    assert checks["tpu.ready-temporary"].blocked_by == culprit and checks["tpu.pools-deleted"].verdict == "passed"
    assert len(google.created) == (1 if trouble == "quota" else 2), "nothing is tried again"
    assert_nothing_is_left(tpus, google)


@slow
def test_pools_that_were_paid_for_and_never_probed_do_not_pass(tpus, google):
    with added(tpus, kinds.POD, waiting_for_any_tpu(tolerated="")):
        report = on_temporary_pools(tpus, slices=1)
    assert (report.verdict, "in use or awaited" in by_id(report)["tpu.ready-temporary"].cause) == ("unproven", True)
    assert_nothing_is_left(tpus, google)


@slow
def test_nothing_is_paid_for_on_a_cluster_that_cannot_run_a_job(tpus, google):
    with pod_mode(tpus, "unpullable"):
        report = on_temporary_pools(tpus)
    assert (by_id(report)["tpu.pools-created"].blocked_by, google.created) == ("cluster.job-ran", [])


@slow
def test_a_caller_who_may_not_manage_pools_is_not_told_that_some_are_left(tpus, google):
    google.refusals["GET"] = [Refusal(403, "PERMISSION_DENIED", "Required container.clusters.get permission")] * 9
    report = on_temporary_pools(tpus)
    assert report.verdict == "unproven" and "tpu.pools-deleted" not in by_id(report), findings(report)


@slow
def test_a_delete_that_fails_is_loud_and_cannot_be_waived(tpus, google):
    google.troubles["0"], google.deletes_fail = "stockout", True
    waiver = {"check": "tpu.pools-deleted", "cluster": tpus.cluster.name, "reason": "noise", "until": "2999-01-01"}
    report = on_temporary_pools(tpus, waivers=[waiver])

    check = by_id(report)["tpu.pools-deleted"]
    assert report.verdict.exit_code == 1 and "NOT DELETED" in check.cause and "Internal error" in check.cause
    assert [f"gcloud container node-pools delete {name} " in check.fix for name in google.temporary] == [True, True]


@slow
def test_ctrl_c_while_the_pools_are_being_created(tpus, google):
    google.seconds = 3600
    with start(tpus) as process:
        eventually(lambda: len(google.created) == 2)
        process.send_signal(signal.SIGINT)
        eventually(lambda: google.conflicts)
        google.seconds = 0
        checks = json.load(process.stdout)["clusters"][0]["checks"]
    assert (process.returncode, checks[-1]["id"], checks[-1]["verdict"]) == (3, "tpu.pools-deleted", "passed")
    assert_nothing_is_left(tpus, google)


@slow
def test_clean_removes_a_killed_runs_pools_once_they_expire_and_no_others(tpus, google):
    with start(tpus, "--run-id", "nightly") as process:
        eventually(lambda: len(google.created) == 2)
        process.kill()
    expired = {OWNER_LABEL: "other", EXPIRY_LABEL: "1"}
    others = {
        "training": expired,
        "muster-tmp-0": {},
        "muster-tmp-1": {**expired, EXPIRY_LABEL: "soon"},
        "muster-tmp-2": {**expired, EXPIRY_LABEL: str(int(time.time()) + 3600)},
    }
    google.pools |= {name: gke.NodePool(name=name, config={"resource_labels": others[name]}) for name in others}
    first, second = google.created
    first.config.resource_labels[EXPIRY_LABEL] = str(int(time.time()) - 1)

    cleaned = muster("clean", "--twin", "--config", tpus.config)
    assert cleaned.returncode == 0 and "muster clean --run-id nightly" in cleaned.stderr
    assert google.temporary == sorted([*others, second.name])
    assert tpus.json("clean", "--twin", "--run-id", "nightly")[0] == 0
    assert google.temporary == sorted(others)


def chosen(context, *, twin=False, **options):
    clusters = resolve({**only("kubeflow_trainer"), **context}, Path("cdk.json")).clusters
    return clusters_for_temporary_pools(clusters, Options(**options), named=False, twin=twin)


def pools(**settings):
    return {"validation": {"tpu": {"temporary_pools": {"zones": {"us-east5": "us-east5-b"}, **settings}}}}


def test_only_gke_clusters_get_them():
    context = {**pools(), "deployment_regions": {"regional": ["us-east-1"]}}
    assert [cluster.name for cluster in chosen(context)] == ["acme-us-east5"]


@pytest.mark.parametrize(
    ("context", "options", "message"),
    [
        ({}, {}, "temporary_pools.zones"),
        (pools(zones={"us-east5": "us-west4-a"}), {}, "a zone of its region"),
        ({**pools(), "helm": only()["helm"]}, {}, "need JobSet"),
        (pools(topology="3x3"), {}, "allows 2x2, 2x4"),
        (pools(machine_type="g2-standard-8"), {}, "must be a TPU machine"),
        (pools(spot=True, reservation="ours"), {}, "exclude each other"),
        (pools(machine_type="tpu7x-standard-4t", topology="2x2x2"), {}, "workload_policy"),
        (pools(), {"only": frozenset({"kueue"})}, "--only tpu"),
        (pools(), {"owner": "Two words"}, "--run-id takes"),
        (pools(), {"twin": True}, "A twin has no GKE API"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_made(monkeypatch, context, options, message):
    monkeypatch.setenv(API_VARIABLE, "https://container.example.invalid/")
    with pytest.raises(UsageError, match=message):
        chosen(context, **options)
