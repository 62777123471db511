"""Kueue holds a Job until it has quota, and never lets go of one that cannot have it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from charts import probe_pods
from charts.kueue import api
from charts.plan import Plan
from clouds.kube.objects import condition, dig, name_of, owned_by, words_of
from fleet.shared.kinds import Manifest
from fleet.systems import KUEUE
from validation.engine.inventory import RUN_LABEL
from validation.engine.probing import Probe, Probing
from validation.engine.refusals import REDEPLOY
from validation.engine.waiting import Judgement, Timeout, Waiting, at_once, silence, stated
from validation.probes.jobs import nonce_pod, probe_job, start_job
from validation.probes.limits import OVER_QUOTA_WORDS
from validation.probes.pods import PodsView, in_turn, judge_ran
from validation.result import Outcome, failed, passed, unproven
from validation.systems.kueue.teams import check_team

ADMITS = "kueue.admits"
QUOTA_IN_USE = "insufficient unused quota"

_LACK_OF_QUOTA = ("insufficient quota", "ExceedsMaxQuota")


def judge_suspended(created: Manifest, workloads: Sequence[Manifest]) -> Judgement:
    """Without Kueue, the queue label does nothing and the job simply runs."""
    kind = created["kind"]
    if not dig(created, "spec", "suspend"):
        cause = f"the {kind} was not suspended on create" + ("" if workloads else ", and no Workload was made for it")
        fix = (
            "Check that Kueue's webhooks are registered, that integrations.frameworks has this kind"
            f" (batch/job for a Job), and that the namespace has the label {next(iter(api.OPT_IN))}."
        )
        return stated(failed(cause, fix, f"{kind} {name_of(created)} was stored with suspend: false"))
    if not workloads:
        cause = f"the {kind} was suspended, but no Workload was made for it"
        return silence("a Workload", failed(cause, "Check Kueue's log, and its integrations.frameworks."))
    return passed(f"{kind} {name_of(created)} was suspended on create")


def judge_admitted(workload: Manifest, queue: str) -> Judgement:
    admitted_by = dig(workload, "status", "admission", "clusterQueue")
    if condition(workload, "Admitted") and admitted_by:
        if admitted_by != queue:
            return failed(f"the probe was admitted by ClusterQueue {admitted_by}, not by {queue}", REDEPLOY)
        return passed(f"Workload {name_of(workload)} was admitted by ClusterQueue {queue}")
    refusal = condition(workload, "QuotaReserved", "False")
    if refusal is None:
        return _no_word(workload)
    if QUOTA_IN_USE in refusal.get("message", ""):
        outcome = unproven(f"other runs hold the probe's quota: {words_of(refusal)}", "Run `muster clean`.")
        return Waiting("other runs to free the probe's quota", Timeout.STARTING, outcome)
    return stated(failed(f"Kueue does not admit the probe: {words_of(refusal)}", REDEPLOY))


def _no_word(workload: Manifest) -> Waiting:
    cause = f"Kueue neither admits Workload {name_of(workload)} nor says why not"
    return silence("Kueue to decide", failed(cause, "Check Kueue's log, and the queue's admission checks."))


def judge_resumed(job: Manifest) -> Judgement:
    if dig(job, "spec", "suspend"):
        cause = f"the {job['kind']} was admitted by Kueue, but never resumed"
        fix = "Check Kueue's log. A TrainJob needs Trainer 2.2 or later, with a CRD that has runtimePatches."
        return silence("Kueue to resume the job", failed(cause, fix))
    return passed()


def judge_held(view: PodsView, workload: Manifest, queue: str) -> Judgement:
    if view.all_pods or condition(workload, "QuotaReserved"):
        cause = f"over-quota work was let through: {OVER_QUOTA_WORDS}"
        return failed(cause, f"Restore ClusterQueue {queue}. {REDEPLOY}")
    refusal = condition(workload, "QuotaReserved", "False")
    if refusal is None:
        return _no_word(workload)
    if any(mark in words_of(refusal) for mark in _LACK_OF_QUOTA) and "cpu" in words_of(refusal):
        if not dig(view.jobs[0], "spec", "suspend"):
            return at_once(failed("the over-quota Job was resumed without quota", "Find what resumes suspended Jobs."))
        return passed(f"the over-quota Job stays suspended with no pod: {words_of(refusal)}")
    return stated(unproven(f"the over-quota Job is held, but not for lack of quota: {words_of(refusal)}", REDEPLOY))


def judge_queued(probing: Probing, created: Manifest, live: Manifest, workloads: Sequence[Manifest]) -> Judgement:
    """The whole way of a job through Kueue."""
    state = in_turn(
        lambda: judge_suspended(created, workloads), lambda: judge_admitted(workloads[0], probing.run.targets.queue)
    )
    if workloads and condition(workloads[0], "Admitted"):
        probing.mark("admitted")
    return in_turn(lambda: state, lambda: judge_resumed(live))


async def _submit(
    probing: Probing, role: str, requests: Mapping[str, str]
) -> tuple[Manifest, Callable[[], PodsView], Callable[[], list[Manifest]]]:
    run = probing.run
    workloads = await probing.watch(api.WORKLOAD, run.targets.kueue)
    # Once Kueue has refused a Workload, it parks those of the same shape without a word. A toleration of a taint
    # that no node has gives each run a shape of its own.
    pod = nonce_pod(run, requests) | {"tolerations": [{"key": RUN_LABEL, "value": run.id, "effect": "NoSchedule"}]}
    manifest = probe_job(run, role, run.targets.kueue, pod, labels={api.QUEUE_LABEL: run.targets.queue})
    job = await start_job(probing, manifest)
    return job.created, job.viewer(probing), lambda: owned_by(workloads.live, [job.created])


async def _check_admits(probing: Probing) -> Outcome:
    created, view, workloads = await _submit(probing, "kueue", probe_pods.REQUESTS)
    queued = await probing.require(lambda: judge_queued(probing, created, view().jobs[0], workloads()))
    return await probing.wait_for(
        lambda: in_turn(lambda: passed(*queued), lambda: judge_ran(view(), probing.run.proof))
    )


async def _check_quota_held(probing: Probing) -> Outcome:
    created, view, workloads = await _submit(probing, "kueue-over", probe_pods.OVER_QUOTA)

    def judge() -> Judgement:
        return in_turn(
            lambda: judge_suspended(created, workloads()),
            lambda: judge_held(view(), workloads()[0], probing.run.targets.queue),
        )

    return await probing.wait_for(judge)


def probes(plan: Plan) -> Iterator[Probe]:
    yield Probe(ADMITS, _check_admits)
    yield Probe("kueue.quota-held", _check_quota_held, needs=(ADMITS,))
    for team in plan.cluster.teams_of(KUEUE):
        yield Probe(f"kueue.team-{team.name}", partial(check_team, team, ADMITS))
