"""Users' own jobs against the real schedulers, under the validator's role."""

import asyncio
import copy
import json

import pytest

from charts.kueue.api import LOCAL_QUEUE
from charts.load import load_config
from charts.yunikorn import APP_ID
from fleet.shared import kinds
from tests.support import workloads
from tests.support.faults import added, deleted, stopped
from tests.support.stage import CONTEXT, by_id
from tests.support.twins import get, kubectl, write_config
from tests.support.waits import allow_short_waits, cutting_short
from twin import lifecycle
from validation.engine.inventory import RUN_LABEL
from validation.own_probes.judges import SIMULATED

pytestmark = pytest.mark.slow

ONE_GPU = {"gpus": 1, "pool": "l4"}
# Their verdicts come only after a wait, so they get a run each, side by side. Each has its group, and the waits in its
# run that cannot end.
SLOW = {
    "crowd": ("kueue", "the job to be placed (60% bound)"),
    "volcano-over": ("volcano", "Volcano's refusal to stand"),
    "yunikorn-over": ("yunikorn", "the job to be placed", "yunikorn to bind"),
}


def running(manifest, command):
    return json.loads(json.dumps(manifest).replace(json.dumps(workloads.SLEEP), json.dumps(command)))


def probes(marker):
    job = workloads.job("train", "research", "kueue", **ONE_GPU)
    mistyped = copy.deepcopy(job)
    mistyped["spec"]["paralelism"] = 2
    over = {"gpus": 2, "pool": "l4"}
    # Within the team's quota, and one pod more than the pool has nodes.
    crowd = workloads.job("train", "research", "kueue", gpus=0, pool="l4")
    crowd["spec"]["parallelism"] = 3
    crowd["spec"]["template"]["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "5"}}
    listed = {
        "shell": (running(job, ["sh", "-c", f"touch '{marker}'"]), "completes"),
        "python": (running(job, ["python3", "-c", f"open({str(marker)!r}, 'w')"]), "completes"),
        "crashes": (running({**job, "spec": {**job["spec"], "backoffLimit": 0}}, ["false"]), "completes"),
        "jobset": (workloads.job_set("train", "research", "kueue", **ONE_GPU), "admitted"),
        "trainjob": (running(workloads.train_job("train", "research", "kueue", **ONE_GPU), ["true"]), "completes"),
        "vcjob": (running(workloads.volcano_job("train", "vision", "volcano", **ONE_GPU), ["true"]), "completes"),
        "app": (workloads.job("train", "speech", "yunikorn", labels={APP_ID: "speech.a"}, **ONE_GPU), "completes"),
        "unqueued": (workloads.job("train", "research", None, **ONE_GPU), "refused"),
        "kueue-over": (workloads.job("train", "research", "kueue", **over), "refused"),
        "volcano-over": (workloads.volcano_job("train", "vision", "volcano", **over), "refused"),
        "yunikorn-over": (workloads.job("train", "speech", "yunikorn", **over), "refused"),
        "too-large": (workloads.job("train", "research", "kueue", **over), "admitted"),
        "crowd": (running(crowd, ["train"]), "admitted"),
        "let-in": (job, "refused"),
        "mistyped": (mistyped, "refused"),
    }
    return [{"name": name, "manifest": manifest, "expect": expect} for name, (manifest, expect) in listed.items()]


def cluster_with(folder, listed):
    context = {**CONTEXT, "validation": {**CONTEXT["validation"], "probes": listed}}
    return load_config(write_config(folder, context)).clusters[0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("own")


@pytest.fixture(scope="module")
def deployed(stage, folder):
    cluster = cluster_with(folder, probes(folder / "marker"))
    stage.twin.apply(lifecycle.plan_for(cluster))
    yield cluster
    stage.twin.apply(stage.plan)


@pytest.fixture(scope="module")
def checks(stage, deployed, folder):
    listed = [probe for probe in probes(folder / "marker") if probe["name"] not in ("crowd", "volcano-over")]
    cluster = cluster_with(folder / "quick", listed)
    return by_id(stage.validate("cluster", "kueue", "volcano", "yunikorn", "trainer", cluster=cluster))


@pytest.fixture(scope="module")
def awaited(stage, deployed, folder):
    """While YuniKorn is stopped."""

    async def together():
        runs = (run_alone(stage, folder, name, group, cutting_short(*notes)) for name, (group, *notes) in SLOW.items())
        return await asyncio.gather(*runs)

    with stopped(stage, "yunikorn"), pytest.MonkeyPatch.context() as monkeypatch:
        allow_short_waits(monkeypatch)
        return dict(zip(SLOW, asyncio.run(together()), strict=True))


async def run_alone(stage, folder, name, group, listener=None, **changes):
    listed = [{**probe, **changes} for probe in probes(folder / "marker") if probe["name"] == name]
    cluster = cluster_with(folder / name, listed)
    report = await stage.perform(only=frozenset([group]), cluster=cluster, listener=listener)
    return by_id(report)[f"{group}.own-{name}"]


def alone(*arguments, **changes):
    return asyncio.run(run_alone(*arguments, **changes))


@pytest.mark.parametrize(
    ("check_id", "verdict", "words"),
    [
        ("kueue.own-shell", "passed", SIMULATED),
        ("kueue.own-crashes", "failed", "the job failed"),
        ("kueue.own-jobset", "passed", "ClusterQueue research"),
        ("trainer.own-trainjob", "passed", "TrainJob is complete"),
        ("volcano.own-vcjob", "passed", "Job is complete"),
        ("yunikorn.own-app", "passed", "muster-l4"),
        ("cluster.own-unqueued", "passed", "accelerator work must be"),
        ("kueue.own-kueue-over", "passed", "insufficient quota"),
        ("yunikorn.own-yunikorn-over", "passed", "does not fit in queue"),
        ("kueue.own-too-large", "failed", "insufficient quota for nvidia.com/gpu"),
        ("kueue.own-let-in", "failed", "was let in"),
        ("kueue.own-mistyped", "failed", "paralelism"),
        ("cluster.cleanup", "passed", "are gone"),
    ],
)
def test_each_job_gets_its_verdict(checks, check_id, verdict, words):
    check = checks[check_id]
    assert check.verdict == verdict, check
    assert words in " ".join([check.cause, *check.evidence])


def test_users_commands_are_never_executed(checks, folder):
    assert [checks[f"kueue.own-{name}"].verdict for name in ("shell", "python")] == ["passed", "passed"]
    assert not (folder / "marker").exists()


def test_nothing_is_left_in_the_teams_namespaces(stage, checks):
    items = get(stage.twin, "jobs.batch,jobs.batch.volcano.sh,jobsets,trainjobs,pods", "-A")["items"]
    assert [item["metadata"]["name"] for item in items if "muster-own" in item["metadata"]["name"]] == []


@pytest.mark.parametrize(
    ("name", "verdict", "words"),
    [
        ("crowd", "failed", "only 2 of 3 pods are placed"),
        ("volcano-over", "passed", "blames no node"),
        ("yunikorn-over", "failed", "neither placed nor refused"),
    ],
    ids=["pods may not take turns", "Volcano's limit", "silence is no refusal"],
)
def test_a_job_that_stays_unplaced_is_judged_by_what_is_said_of_it(awaited, name, verdict, words):
    check = awaited[name]
    assert (check.verdict, words in " ".join([check.cause, *check.evidence])) == (verdict, True), check


def test_a_queue_that_is_gone_is_no_refusal(stage, deployed, folder):
    with deleted(stage, LOCAL_QUEUE, "research", "research"):
        check = alone(stage, folder, "let-in", "kueue")
    assert (check.verdict, "doesn't exist" in check.cause) == ("unproven", True)


def test_a_refusal_in_other_words_fails(stage, deployed, folder):
    check = alone(stage, folder, "unqueued", "cluster", saying="insufficient quota")
    assert (check.verdict, "not with the words" in check.cause) == ("failed", True)


def test_a_pool_that_could_grow_is_not_woken(stage, deployed, folder):
    with deleted(stage, kinds.NODE, "muster-l4-1"):
        check = alone(stage, folder, "shell", "kueue")
    assert (check.verdict, "could wake pool l4" in check.cause) == ("skipped", True)
    assert "created" not in check.timeline


def test_the_validator_can_touch_only_its_probes_and_sweeps_those(stage, deployed):
    theirs = workloads.job("theirs", "speech", None, gpus=0, pool=None)
    theirs["spec"]["suspend"] = True
    theirs["metadata"]["labels"] = {RUN_LABEL: "0badc0de"}
    left = {**theirs, "metadata": {**theirs["metadata"], "name": "muster-own0-0badc0de"}}
    validator = ("--kubeconfig", str(stage.validator_kubeconfig), "--namespace", "speech")

    assert "may only" in kubectl(stage.twin, *validator, "create", "-f", "-", stdin=theirs, check=False).stderr
    with added(stage, kinds.JOB, theirs), added(stage, kinds.JOB, left):
        assert "may only" in kubectl(stage.twin, *validator, "delete", "job", "theirs", check=False).stderr
        assert asyncio.run(stage.perform("clean", cluster=deployed)).verdict == "passed"
        assert [each["metadata"]["name"] for each in get(stage.twin, "jobs.batch", "-n", "speech")["items"]] == [
            "theirs"
        ]


@pytest.mark.parametrize(("saying", "verdict"), [({}, "unproven"), ({"saying": "duplicated task name"}, "passed")])
def test_a_job_that_volcano_finds_invalid_is_not_refused_by_a_rule(stage, deployed, folder, saying, verdict):
    job = workloads.volcano_job("train", "vision", "volcano", **ONE_GPU)
    job["spec"]["tasks"] *= 2
    check = alone(stage, folder, "volcano-over", "volcano", manifest=job, **saying)
    assert check.verdict == verdict and "duplicated task name" in " ".join([check.cause, *check.evidence])
