"""States that look like success and are not, which a twin cannot easily be made to show."""

import json
from pathlib import Path

import pytest

from clouds.kube.views import Event, Job, Pod
from fleet.resolver.resolve import resolve
from fleet.shared.kinds import JOB, POD
from tests.support.stage import CONTEXT
from validation.engine.waiting import Timeout, Waiting
from validation.probes import pods
from validation.probes.pods import PodsView
from validation.systems.jobset.views import JobSet, replica_count
from validation.systems.kueue.teams import judge_quota
from validation.systems.kueue.views import ClusterQueue
from validation.systems.slurm import probes as slurm
from validation.systems.trainer import probes as trainer
from validation.systems.volcano import probes as volcano
from validation.systems.volcano.views import PodGroup
from validation.tpu.allocation import Usage, allocate_slices

PROOF = "abc"
UNTRIED = "pod group is not ready, 1 Pending, 1 minAvailable; Pending: 1 Unschedulable"


def pod(name="p", node="n1", scheduler="volcano", **status):
    item = POD(
        name, spec={"nodeName": node, "schedulerName": scheduler, "containers": [{"image": "python"}]}, status=status
    )
    item["metadata"]["uid"] = name
    return Pod(item)


def answered(name, **answer):
    return pod(name, phase="Succeeded", containerStatuses=[{"state": {"terminated": {"message": json.dumps(answer)}}}])


def view(*items, events=()):
    job = JOB("j")
    job["metadata"]["uid"] = "j"
    return PodsView.of(
        [Job(job)], items, [Event({"involvedObject": {"uid": "p"}, **event}) for event in events], len(items)
    )


def final(state):
    return state.otherwise if isinstance(state, Waiting) else state


def test_a_pod_on_a_node_without_a_scheduled_event_is_unproven():
    assert final(pods.judge_bound(view(pod()), "volcano")).verdict == "unproven"


def test_a_pod_that_its_kubelet_evicted_is_not_blamed_on_the_job_controller():
    rejected = pod(phase="Failed", reason="OutOfmemory", message="Node didn't have enough resource: memory")
    outcome = final(pods.judge_made(view(rejected)))
    assert outcome.verdict == "unproven" and "enough resource: memory" in outcome.cause


@pytest.mark.parametrize(
    "recorder", [lambda name: {"reportingComponent": name}, lambda name: {"source": {"component": name}}]
)
def test_the_binder_is_whoever_reports_the_binding(recorder):
    def verdict(binder):
        return final(
            pods.judge_bound(view(pod(), events=[{"reason": "Scheduled", **recorder(binder)}]), "volcano")
        ).verdict

    assert (verdict("volcano"), verdict("yunikorn")) == ("passed", "failed")


@pytest.mark.parametrize("answer", [{}, {"proof": "of another run"}])
def test_success_without_this_runs_nonce_is_unproven(answer):
    assert final(pods.judge_ran(view(answered("p", **answer)), PROOF)).verdict == "unproven"


@pytest.mark.parametrize(
    ("waiting", "events", "timeout"),
    [
        ({"reason": "ContainerCreating"}, [{"reason": "Pulling"}], Timeout.STARTING),
        ({"reason": "ErrImagePull", "message": "429 toomanyrequests"}, [], Timeout.STARTING),
        ({"reason": "ErrImagePull", "message": "not found"}, [], Timeout.STATED),
    ],
)
def test_a_slow_pull_extends_the_wait_and_a_refused_one_does_not(waiting, events, timeout):
    pulling = pod(phase="Pending", containerStatuses=[{"state": {"waiting": waiting}}])
    assert pods.judge_ran(view(pulling, events=events), PROOF).timeout == timeout


def test_a_gang_of_which_no_pod_fits_proves_nothing():
    nowhere = [{"type": "PodScheduled", "status": "False", "message": "0/3 nodes are unavailable"}]
    group = {
        "status": {
            "conditions": [{"type": "Unschedulable", "status": "True", "message": "2/2 tasks in gang unschedulable"}]
        }
    }
    state = volcano.judge_held(
        view(pod("p", "", conditions=nowhere), pod("q", "", conditions=nowhere)), PodGroup(group)
    )
    assert final(state).verdict == "unproven"


@pytest.mark.parametrize("answers", [[(0, 1), (1, 2)], [(0, 3), (0, 3)]], ids=["each alone", "the same rank twice"])
def test_ranks_that_did_not_add_up(answers):
    ranks = (answered(f"p{index}", rank=rank, total=total) for index, (rank, total) in enumerate(answers))
    assert final(trainer.judge_sum(view(*ranks), [1, 2])).verdict == "failed"


@pytest.mark.parametrize(
    "jobset",
    [
        None,
        {},
        {"status": {}},
        {"status": {"replicatedJobsStatus": [{"name": "other", "ready": 0}, {"name": "slice"}]}},
    ],
)
def test_a_missing_jobset_or_status_never_reads_as_zero(jobset):
    assert replica_count(None if jobset is None else JobSet(jobset), "slice", "ready") is None


def slurm_job(role, **fields):
    return {"jobs": {role: {"id": 1, "node": "w0", "reason": "", "comment": "", **fields}}}


@pytest.mark.parametrize(("state", "code"), [("COMPLETED", 0), ("FAILED", 1), ("FAILED", None), ("CANCELLED", 7)])
def test_a_script_that_exits_7_has_to_end_failed_with_7(state, code):
    assert slurm.judge_exit_code(slurm_job("exit", state=state, exit_code=code)).verdict == "failed"


def test_a_completed_slurm_job_without_the_nonce_is_unproven():
    assert slurm.judge_nonce(slurm_job("nonce", state="COMPLETED", exit_code=0), PROOF).verdict == "unproven"


def test_slurm_daemons_that_are_starting_are_waited_for():
    def daemon(name, ready):
        status = {"conditions": [{"type": "Ready", "status": ready}]}
        return Pod(POD(name, labels={"app.kubernetes.io/name": name}, status=status))

    running = [daemon("slurmrestd", "True"), daemon("slurmd", "True")]
    assert slurm.judge_daemons([*running, daemon("slurmctld", "False")]).timeout == Timeout.STARTING
    assert final(slurm.judge_daemons(running)).cause == "Slinky has made no slurmctld pod"
    assert slurm.judge_daemons([*running, daemon("slurmctld", "True")]).verdict == "passed"


@pytest.mark.parametrize(
    ("selector", "selected"),
    [
        (None, False),
        ({}, True),
        ({"matchLabels": {"team": "b"}}, False),
        ({"matchExpressions": [{"key": "team", "operator": "In", "values": ["a"]}]}, True),
        ({"matchExpressions": [{"key": "team", "operator": "NotIn", "values": ["a"]}]}, False),
        ({"matchExpressions": [{"key": "team", "operator": "DoesNotExist"}]}, False),
        ({"matchExpressions": [{"key": "other", "operator": "Exists"}]}, False),
    ],
)
def test_a_cluster_queues_selector(selector, selected):
    assert ClusterQueue({"spec": {"namespaceSelector": selector}}).selects({"team": "a"}) is selected


def test_a_team_that_may_borrow_more_than_the_config_says():
    def queue(**limit):
        resources = [{"name": "cpu", "nominalQuota": "8", **limit}]
        groups = [{"flavors": [{"name": "f", "resources": resources}]}]
        return ClusterQueue({"metadata": {"name": "a"}, "spec": {"resourceGroups": groups}})

    assert "no limit on the borrowingLimit of cpu" in final(judge_quota(queue(borrowingLimit="0"), queue())).cause


def test_a_slurm_pool_with_nodes_and_no_workers_is_not_at_zero():
    seen = {"partitions": {"gpu": {"usable": 0, "idle": 0, "unusable": []}}}
    assert [slurm.judge_pool(seen, "gpu", nodes, 0).verdict for nodes in (0, 4)] == ["skipped", "failed"]


@pytest.mark.parametrize(("waited", "verdict"), [(60, "skipped"), (86_400, "unproven")])
def test_work_that_waits_for_ever_does_not_hide_a_pool_that_cannot_wake(waited, verdict):
    cluster = resolve(CONTEXT, Path("cdk.json")).clusters[0]
    usage = Usage({}, (), frozenset(), queued_jobs=2, queued_seconds=waited)
    assert allocate_slices(cluster.tpu_pools[0], usage, cluster.settings.validation).verdict == verdict


@pytest.mark.parametrize(
    ("phase", "said", "verdict"),
    [
        ("Inqueue", UNTRIED, "passed"),
        ("Pending", UNTRIED, "unproven"),
        ("Inqueue", "0/3 nodes are unavailable: 3 Insufficient cpu.", "unproven"),
        ("Inqueue", f"{UNTRIED}. Origin reason is p: 0/3 nodes are unavailable", "unproven"),
    ],
)
def test_a_pod_that_volcano_holds_for_another_reason_shows_no_limit(phase, said, verdict):
    refused = pod(node=None, conditions=[{"type": "PodScheduled", "status": "False", "message": said}])
    group = {"metadata": {"uid": "g"}, "status": {"phase": phase}}
    assert final(volcano.judge_limit(view(refused), PodGroup(group))).verdict == verdict
