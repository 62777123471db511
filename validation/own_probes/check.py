"""Submit a user's job where that harms nobody, watch what becomes of it, and take it away again."""

from collections.abc import Awaitable, Sequence
from contextlib import AsyncExitStack, suppress

from charts.user_jobs import NAME_PREFIX, UserJob
from clouds.errors import Unreachable
from clouds.kube.client import ApiError, path_of, selector
from clouds.kube.objects import UNFINISHED_PODS
from clouds.kube.views import Pod, owned_by
from fleet.model import Pool, Team
from fleet.shared.kinds import NODE, POD, Manifest
from fleet.shared.text import some
from validation.engine.inventory import descendants
from validation.engine.probing import Concluded, Probing
from validation.engine.state import Run
from validation.engine.waiting import Judgement, Timeout, Waiting
from validation.own_probes.judges import ObservedJob, judge_job
from validation.own_probes.refusals import Refusal, is_denial, judge_refusal
from validation.own_probes.submission import never_ending, submission
from validation.own_probes.waking import demands, reachable_pools
from validation.probes.jobs import JobInformers
from validation.probes.pods import PodsView
from validation.result import Outcome, Verdict, failed, passed, skipped, unproven
from validation.systems.catalog import JOB_HANDLING, QUEUES
from validation.tpu.probe_jobset import lock_tpu_pool

_PLACED = f"{UNFINISHED_PODS},spec.nodeName!="


async def check_job(job: UserJob, index: int, probing: Probing) -> Outcome:
    run = probing.run
    team = next(team for team in run.cluster.teams if team.name == job.team)
    if team.paused and job.settings.expect != "refused":
        return skipped(f"team {team.name} is paused")
    manifest = _manifest(run, job, str(index))
    probing.details.update(kind=job.kind.kind, team=team.name, expect=job.settings.expect, simulated=bool(run.twin))
    if settled := await probing.retry(lambda: _dry_run(run, job, manifest)):
        return settled
    reader = JOB_HANDLING[job.kind].runtime
    runtime = await probing.retry(lambda: reader.read(run.kube, job.team, job.manifest)) if reader else None
    pools = reachable_pools(run.cluster, list(demands(job, runtime)))
    if harm := await probing.retry(lambda: _harm(run, team, pools)):
        return harm
    tpu_pools = [pool for pool in pools if pool.slice]
    # The checks of TPU pools need the same slices, and one job's quota must not be held by another.
    while tpu_pools and any(check is None for key, check in run.results.items() if key.startswith("tpu.")):
        await run.next_change.wait()
    async with run.locks["user jobs"], AsyncExitStack() as pool_locks:
        for pool in tpu_pools:
            await pool_locks.enter_async_context(lock_tpu_pool(probing, pool))
        if run.twin and job.settings.expect != "refused":
            lasting = never_ending(job)
            placed = await _submit(probing, lasting, _manifest(run, lasting, f"{index}s"))
            if placed.verdict != Verdict.PASSED or job.settings.expect == "admitted":
                return placed
        return await _submit(probing, job, manifest)


def _manifest(run: Run, job: UserJob, mark: str) -> Manifest:
    settings = run.cluster.settings.validation
    # Short, since the names of a JobSet's pods are made from it.
    name = f"{NAME_PREFIX}{mark}-{run.id}"
    deadline = settings.capacity_timeout_seconds + 2 * settings.start_timeout_seconds
    return submission(job, name, run.id, run.targets.priority_class, deadline)


async def _dry_run(run: Run, job: UserJob, manifest: Manifest) -> Outcome | None:
    """Give the verdict if a dry run is enough for one. None means that the job would be stored."""
    params = {"dryRun": "All", "fieldValidation": "Strict"}
    try:
        await run.kube.request("POST", path_of(job.kind, job.team), params=params, body=manifest)
    except ApiError as error:
        if "cannot create resource" in error.message or "the validator may" in error.message:
            fix = "Deploy again: the plan gives the validator the rights for the probes that the config lists."
            return unproven(f"the caller may not create this job in {job.team}", fix, error.message)
        if is_denial(error):
            return judge_refusal(job.settings, Refusal.of(error.message))
        if error.status not in (400, 422) and "failed to create typed" not in error.message:
            raise
        # A mistyped manifest must not pass for a job that the cluster's rules refuse.
        return failed(f"the manifest is not a valid {job.kind.kind}: {error.message}", "Correct the manifest.")
    return None


async def _harm(run: Run, team: Team, pools: Sequence[Pool]) -> Outcome | None:
    """Say why the job is not submitted, if that would cost money or other teams' work."""
    asleep = [
        pool.name
        for pool in pools
        if pool.name not in run.cluster.settings.validation.wake_pools
        and len(await run.kube.list(NODE, labels=selector(pool.selector))) < pool.max_nodes
    ]
    if asleep:
        cause = f"a dry run accepts the job, but it could wake pool {some(asleep)}, which is not in wake_pools"
        return skipped(cause, "Add the pool to validation.wake_pools, or tie the job to another with a nodeSelector.")
    if (queue := QUEUES.get(team.scheduler)) and await queue.could_preempt(run, team):
        return skipped("another team is borrowing quota, and the job could preempt it", "Run again later.")
    return None


async def _submit(probing: Probing, job: UserJob, manifest: Manifest) -> Outcome:
    run, name, kind = probing.run, manifest["metadata"]["name"], JOB_HANDLING[job.kind]
    others = await probing.retry(lambda: run.kube.list(POD, job.team, fields=_PLACED))
    team_is_busy = not all(Pod(pod).is_terminating for pod in others)
    informers = await JobInformers.watch(probing, job.team, f"{kind.pod_label}={name}")
    own = await probing.watch_kind(job.kind, job.team, run.own_objects)
    children = await probing.watch_kind(kind.child, job.team) if kind.child else None
    queue = next((QUEUES[key] for key in job.systems if key in QUEUES), None)
    admission_of = await queue.watch(probing, job.team) if queue else lambda _: None
    created = await probing.create(job.kind, manifest)

    def observe() -> ObservedJob:
        live = next((each for each in own.seen if each.uid == created.uid), created)
        made = owned_by(children.seen, [created]) if children else [created]
        parents = [*made, *informers.jobs.seen]
        family = descendants([created], [*parents, *informers.pods.seen])
        pods = [pod for pod in informers.pods.seen if pod.uid in family]
        if any(pod.node for pod in pods):
            probing.mark("bound")
        view = PodsView.of([live, *parents], pods, informers.events.seen, sum(map(kind.first_pods, made)))
        return ObservedJob(live.kind, view, admission_of(created), kind.ending(live), team_is_busy, bool(run.twin))

    def judge_gone() -> Judgement:
        admission = admission_of(created)
        is_there = informers.pods.live or (admission and admission.holds_quota)
        # The run's cleanup reports what stays.
        return Waiting("the job's pods to go", Timeout.SILENCE, passed()) if is_there else passed()

    outcome = await _verdict_of(probing.wait_for(lambda: judge_job(job.settings, observe())))
    # The team gets its quota back now, not when the slowest check of the run is done.
    with suppress(ApiError, Unreachable):
        await run.inventory.remove(created)
        await _verdict_of(probing.wait_for(judge_gone))
    if isinstance(outcome, Concluded):
        raise outcome
    return outcome


async def _verdict_of(waiting: Awaitable[Outcome]) -> Outcome | Concluded:
    try:
        return await waiting
    except Concluded as concluded:
        return concluded
