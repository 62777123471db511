"""Submit a user's job where that harms nobody, watch what becomes of it, and take it away again."""

import asyncio
from collections.abc import Awaitable, Sequence
from contextlib import suppress

from charts.jobset import JOBSET
from charts.kueue import api as kueue
from charts.trainer.runtimes import CLUSTER_RUNTIME, RUNTIME, TRAIN_JOB
from charts.user_jobs import NAME_PREFIX, UserJob
from clouds.errors import Unreachable
from clouds.kube.client import ApiError, path_of, selector
from clouds.kube.objects import UNFINISHED_PODS, dig, is_leaving, owned_by, uid_of
from fleet.model import Pool, Team
from fleet.shared.kinds import NODE, POD, Manifest
from fleet.shared.text import some
from fleet.systems import KUEUE
from validation.engine.inventory import descendants
from validation.engine.probing import Concluded, Probing
from validation.engine.state import Run
from validation.engine.waiting import Judgement, Timeout, Waiting
from validation.own_probes.judges import ObservedJob, is_denial, judge_job, judge_refusal
from validation.own_probes.submission import POD_LABEL, first_pods, never_ending, submission
from validation.own_probes.waking import demands, reachable_pools
from validation.probes.jobs import JobInformers
from validation.probes.pods import PodsView, node_of
from validation.probes.pool_locks import take_turn
from validation.result import Outcome, Verdict, failed, passed, skipped, unproven

_PLACED = f"{UNFINISHED_PODS},spec.nodeName!="


async def check_job(job: UserJob, index: int, probing: Probing) -> Outcome:
    run = probing.run
    team = next(team for team in run.cluster.teams if team.name == job.team)
    if team.paused and job.settings.expect != "refused":
        return skipped(f"team {team.name} is paused")
    manifest = _manifest(run, job, str(index))
    probing.details.update(kind=job.kind.kind, team=team.name, expect=job.settings.expect, simulated=bool(run.twin))

    tried = await probing.poll(lambda: _try(run, job, manifest))
    if tried != passed():
        return tried
    pools = reachable_pools(run.cluster, list(demands(manifest, await probing.retry(lambda: _runtime(run, job)))))
    if harm := await probing.retry(lambda: _harm(run, team, pools)):
        return harm

    tpu_pools = [pool for pool in pools if pool.slice]
    # The checks of TPU pools need the same slices, and one job's quota must not be held by another.
    while tpu_pools and any(check is None for key, check in run.results.items() if key.startswith("tpu.")):
        await run.next_change.wait()
    async with run.locks["user jobs"]:
        turns = [await take_turn(probing, pool) for pool in tpu_pools]
        try:
            if run.twin and job.settings.expect != "refused":
                lasting = never_ending(job)
                placed = await _submit(probing, lasting, _manifest(run, lasting, f"{index}s"))
                if placed.verdict != Verdict.PASSED or job.settings.expect == "admitted":
                    return placed
            return await _submit(probing, job, manifest)
        finally:
            with suppress(ApiError, Unreachable):
                await asyncio.gather(*map(run.inventory.remove, turns))


def _manifest(run: Run, job: UserJob, mark: str) -> Manifest:
    settings = run.cluster.settings.validation
    # Short, since the names of a JobSet's pods are made from it.
    name = f"{NAME_PREFIX}{mark}-{run.id}"
    deadline = settings.capacity_timeout_seconds + 2 * settings.start_timeout_seconds
    return submission(job, name, run.id, run.targets.priority_class, deadline)


async def _try(run: Run, job: UserJob, manifest: Manifest) -> Judgement:
    """A dry run. A pass without evidence means that the job would be stored."""
    params = {"dryRun": "All", "fieldValidation": "Strict"}
    try:
        await run.kube.request("POST", path_of(job.kind, job.team), params=params, body=manifest)
    except ApiError as error:
        if "cannot create resource" in error.message or "the validator may" in error.message:
            fix = "Deploy again: the plan gives the validator the rights for the probes that the config lists."
            return unproven(f"the caller may not create this job in {job.team}", fix, error.message)
        if is_denial(error):
            return judge_refusal(job.settings, error.message)
        if error.status not in (400, 422) and "failed to create typed" not in error.message:
            raise
        # A mistyped manifest must not pass for a job that the cluster's rules refuse.
        return failed(f"the manifest is not a valid {job.kind.kind}: {error.message}", "Correct the manifest.")
    return passed()


async def _runtime(run: Run, job: UserJob) -> Manifest | None:
    if job.kind != TRAIN_JOB:
        return None
    reference = job.manifest["spec"]["runtimeRef"]
    kind = RUNTIME if reference.get("kind") == RUNTIME.kind else CLUSTER_RUNTIME
    # It raises if there is none, since then nobody can tell where the pods would go.
    return await run.kube.request("GET", path_of(kind, job.team, reference["name"]))


async def _harm(run: Run, team: Team, pools: Sequence[Pool]) -> Outcome | None:
    """Why the job is not submitted, if that would cost money or other teams' work."""
    asleep = [
        pool.name
        for pool in pools
        if pool.name not in run.cluster.settings.validation.wake_pools
        and len(await run.kube.list(NODE, labels=selector(pool.selector))) < pool.max_nodes
    ]
    if asleep:
        cause = f"a dry run accepts the job, but it could wake pool {some(asleep)}, which is not in wake_pools"
        return skipped(cause, "Add the pool to validation.wake_pools, or tie the job to another with a nodeSelector.")
    if team.scheduler == KUEUE and any(other.borrow for other in run.cluster.teams_of(KUEUE) if other != team):
        for queue in await run.kube.list(kueue.CLUSTER_QUEUE, fields=f"metadata.name!={team.name}"):
            reserved = (
                each for flavor in dig(queue, "status", "flavorsReservation") or () for each in flavor["resources"]
            )
            if any(str(each.get("borrowed", 0)) != "0" for each in reserved):
                return skipped("another team is borrowing quota, and the job could preempt it", "Run again later.")
    return None


async def _submit(probing: Probing, job: UserJob, manifest: Manifest) -> Outcome:
    run, name = probing.run, manifest["metadata"]["name"]
    others = await probing.retry(lambda: run.kube.list(POD, job.team, fields=_PLACED))
    informers = await JobInformers.watch(probing, job.team, f"{POD_LABEL[job.kind]}={name}")
    own = await probing.watch(job.kind, job.team, run.own_objects)
    jobsets = await probing.watch(JOBSET, job.team) if job.kind == TRAIN_JOB else None
    workloads = await probing.watch(kueue.WORKLOAD, job.team) if KUEUE in job.systems else None
    created = await probing.create(job.kind, manifest)

    def observe() -> ObservedJob:
        live = next((each for each in own.seen if uid_of(each) == uid_of(created)), created)
        made = owned_by(jobsets.seen, [created]) if jobsets else [created]
        parents = [*made, *informers.jobs.seen]
        family = descendants([created], [*parents, *informers.pods.seen])
        pods = [pod for pod in informers.pods.seen if uid_of(pod) in family]
        if any(map(node_of, pods)):
            probing.mark("bound")
        view = PodsView.of([live, *parents], pods, informers.events.seen, sum(map(first_pods, made)))
        queued = owned_by(workloads.seen, [created]) if workloads else None
        return ObservedJob(created, live, view, queued, not all(map(is_leaving, others)), run.twin is not None)

    def judge_gone() -> Judgement:
        holding = [*informers.pods.live, *(owned_by(workloads.live, [created]) if workloads else ())]
        # The run's cleanup reports what stays.
        return Waiting("the job's pods to go", Timeout.SILENCE, passed()) if holding else passed()

    outcome = await _verdict_of(probing.wait_for(lambda: judge_job(job.settings, observe())))
    # The team gets its quota back now, not when the slowest check of the run is done.
    with suppress(ApiError, Unreachable):
        await run.inventory.remove(created)
        await _verdict_of(probing.wait_for(judge_gone))
    if isinstance(outcome, Concluded):
        raise outcome
    return outcome


async def _verdict_of(settling: Awaitable[Outcome]) -> Outcome | Concluded:
    try:
        return await settling
    except Concluded as concluded:
        return concluded
