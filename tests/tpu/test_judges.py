"""Judgements of states that a twin cannot be held in."""

import asyncio
import cProfile
import pstats
from pathlib import Path

import pytest

from charts import jobset
from clouds.kube.views import Job, Node, Pod
from fleet import names
from fleet.resolver.resolve import resolve
from tests.support.tpus import context_with
from tests.support.twins import only
from twin.cluster.nodes import planned_nodes
from validation import tpu
from validation.engine.waiting import Timeout, Waiting
from validation.probes.all_reduce import AllReduce, judge_answers
from validation.probes.pods import PodsView
from validation.systems.jobset.views import JobSet
from validation.tpu.allocation import Usage, allocate_slices
from validation.tpu.counts import counts, judge_all_ready, judge_counts
from validation.tpu.hosts import slice_of_host, slices_of
from validation.tpu.placement import judge_placement
from validation.tpu.states import judge_ended, judge_stopped
from validation.tpu.training import Training, judge_training

READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
EXCLUSIVE = {jobset.EXCLUSIVE_ANNOTATION: names.GKE_NODE_POOL_LABEL}


class Pool:
    def __init__(self, settings=None, **validation):
        cluster = resolve(context_with("v6e", settings, **validation), Path("cdk.json")).clusters[0]
        self.pool, self.settings = cluster.tpu_pools[0], cluster.settings.validation
        self.nodes = [node for node in map(Node, planned_nodes(cluster)) if "v6e" in node.name]
        self.slices = slices_of(self.nodes, self.pool)

    def allocate(self, users=(), slices=None):
        usage = Usage.of(self.pool, self.slices if slices is None else slices, users)
        return allocate_slices(self.pool, usage, self.settings)


def pod(job, node=None, status=READY, selector=None, **metadata):
    container = {"image": "x", "resources": {"limits": {names.TPU_RESOURCE: "4"}}}
    own = {"name": f"{job}-{node}", "uid": f"{job}-{node}", "labels": {"batch.kubernetes.io/job-name": job}}
    spec = {"containers": [container], "nodeName": node and f"muster-v6e-{node}", "nodeSelector": selector or {}}
    return Pod({"metadata": {**own, "ownerReferences": [{"uid": job}], **metadata}, "spec": spec, "status": status})


def with_counts(name="slice", **found):
    return JobSet({"status": {"replicatedJobsStatus": [{"name": name, **counts(**found)}]}})


def judged_training(pods, ready, job_status=None, **spec):
    labels = {"jobset.sigs.k8s.io/replicatedjob-name": "workers"}
    metadata = {"labels": labels, "annotations": EXCLUSIVE, "ownerReferences": [{"uid": "llm"}]}
    jobs = [
        {"metadata": {**metadata, "name": name, "uid": name}, "spec": {"parallelism": 2}, "status": job_status or {}}
        for name in "ab"
    ]
    live = {
        "metadata": {"name": "llm", "namespace": "ml", "uid": "llm"},
        "spec": {"replicatedJobs": [{"name": "workers", "replicas": 2}, {"name": "later"}], **spec},
        **({} if ready is None else with_counts("workers", ready=ready).raw),
    }
    pool = Pool()
    return judge_training(
        Training.of(JobSet(live), list(map(Job, jobs)), pods), slice_of_host(pool.slices), pool.pool.slice
    )


@pytest.mark.parametrize(
    "state",
    [
        {"pods": [pod("a", "0-0"), pod("a", "0-1", {"phase": "Pending"})], "ready": 0},
        {"pods": [pod("a", "0-0"), pod("a", "0-1"), pod("a", "1-0", deletionTimestamp="now")], "ready": 1},
        {"pods": [pod("a", "0-0"), pod("a", "0-1"), pod("a", "1-0", {"phase": "Failed"})], "ready": 1},
        {"pods": [pod("a", "0-0"), pod("b", "1-0")], "ready": 2, "job_status": {"succeeded": 1}},
        {"pods": [pod("a", "0-0"), pod("a", "0-1")], "ready": 0, "suspend": True},
        {"pods": [pod("a", "0-0"), pod("a", "0-1"), pod("earlier-attempt", "0-0")], "ready": 1},
    ],
    ids=["pulling", "moving", "after a failed pod", "finishing", "being suspended", "restarting"],
)
def test_healthy_training_passes(state):
    assert judged_training(**state).verdict == "passed"


@pytest.mark.parametrize(
    ("pods", "ready", "cause"),
    [
        ([pod("a", "0-0"), pod("a", "1-0")], 1, "spans 2 pools"),
        ([pod("a", "0-0"), pod("b", "0-1")], 0, "share pool muster-v6e-0"),
        ([pod("a", "0-0"), pod("a", "0-1")], 0, "reports 0 Ready replicas of workers, and its pods make 1"),
        ([pod("a", "0-0")], None, "reports no count of Ready replicas of workers"),
        ([pod("a", "0-0"), pod("a", "in-another-pool")], 1, "spans 2 pools"),
    ],
)
def test_training_that_is_wrong_fails_only_if_it_stays_so(pods, ready, cause):
    state = judged_training(pods, ready)
    assert (state.timeout, state.otherwise.verdict) == (Timeout.SILENCE, "failed") and cause in state.otherwise.cause


@pytest.mark.parametrize(
    ("users", "replicas"),
    [
        ([pod("a"), pod("a")], 1),
        ([pod("a", "0-0"), pod("a")], 1),
        ([pod("a", selector={names.TPU_TOPOLOGY_LABEL: "4x4"})], 2),
        ([pod("a", selector={names.GKE_NODE_POOL_LABEL: "another"})], 2),
    ],
    ids=["a job that waits", "one that has begun", "one for another shape", "one for another node pool"],
)
def test_a_slice_is_left_for_each_job_that_waits_for_one(users, replicas):
    assert Pool().allocate(users).replicas == replicas


def test_a_cluster_without_tpus_is_skipped_when_they_are_asked_for():
    cluster = resolve(only("kueue"), Path("cdk.json")).clusters[0]
    [probe] = tpu.probes(cluster, deep=True, named=True)
    assert asyncio.run(probe.perform(None)).verdict == "skipped" and not list(tpu.probes(cluster, deep=True))


def test_a_slice_that_training_is_waking_is_not_the_probes():
    pool = Pool(wake_pools=["v6e"])
    assert pool.allocate([pod("a")], slices={}).waking == 1
    assert pool.allocate([pod("a"), pod("b")], slices={}).verdict == "skipped"


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        (judge_counts(None, counts(), "then"), "missing"),
        (judge_counts(with_counts(ready=1, suspended=2), counts(suspended=2), "then"), "counts 1 ready; it should"),
        (judge_counts(with_counts(succeeded=1), counts(failed=1), "then"), "should count 0 succeeded, 1 failed"),
        (judge_ended(JobSet({"status": {"terminalState": "Completed"}}), "Failed"), "should be Failed is Completed"),
        (judge_stopped(PodsView.of([], [pod("a", "0-0")], [], 1)), "was not stopped"),
    ],
)
def test_a_jobset_in_the_wrong_state_fails(state, cause):
    assert isinstance(state, Waiting) and state.otherwise.verdict == "failed" and cause in state.otherwise.cause


def test_only_a_pod_that_has_ended_may_have_shared_its_host():
    pool, pinned = Pool({"slices": 1}), {names.GKE_NODE_POOL_LABEL: "muster-v6e-0"}

    def verdict(status):
        pods = [pod("a", "0-0", status, pinned), pod("a", "0-0", READY, pinned, uid="second")]
        return judge_placement(PodsView.of([], pods, [], 2), pool.allocate(), pool.slices).verdict

    assert (verdict({"phase": "Succeeded"}), verdict(READY)) == ("passed", "failed")


GOOD = {"stage": "reduce", "platform": "tpu", "devices": 2, "totals": [46, 46]}


@pytest.mark.parametrize(
    ("second", "verdict", "cause"),
    [
        (GOOD, "passed", ""),
        ({**GOOD, "totals": [46, 45]}, "failed", "came to the sums [46, 45], not 46"),
        ({**GOOD, "totals": [46]}, "failed", "came to the sums"),
        ({"totals": [46, 46]}, "failed", "came to the sums"),
        ({**GOOD, "error": "no result after 240 s"}, "failed", "failed on b: no result"),
        ({"stage": "devices", "error": "Unable to initialize backend 'tpu'"}, "failed", "Unable to initialize"),
        ({"stage": "meet", "error": "no result after 240 s"}, "unproven", "did not begin on b"),
    ],
)
def test_the_answers_of_an_all_reduce(second, verdict, cause):
    outcome = judge_answers([("a", GOOD), ("b", second)], AllReduce("tpu", 2, 2, seed=10))
    assert outcome.verdict == verdict and cause in outcome.cause


def test_judging_takes_no_more_steps_for_each_host_on_a_larger_pool():
    def calls_per_host(slices, topology):
        pool = Pool({"slices": slices, "topology": topology})
        pods = [
            pod(name, host.name.removeprefix("muster-v6e-"), selector={names.GKE_NODE_POOL_LABEL: name})
            for name, hosts in pool.slices.items()
            for host in hosts
        ]
        with cProfile.Profile() as profile:
            view = PodsView.of([], pods, [], len(pods))
            placement = judge_placement(view, pool.allocate(), slices_of(pool.nodes, pool.pool))
            assert judge_all_ready(with_counts(ready=slices), view, slices, placement).verdict == "passed"
        return pstats.Stats(profile).total_calls / len(pods)

    assert calls_per_host(16, "16x16") <= calls_per_host(2, "8x8")
