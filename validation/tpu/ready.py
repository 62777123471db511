"""A JobSet made from a pool's topology goes from no Ready replica to one for each free slice."""

from dataclasses import replace

from fleet.model import Pool
from validation.engine.probing import Probing
from validation.engine.waiting import JOB_BOUND
from validation.result import Outcome, passed
from validation.systems.jobset.probes import jobset_check_id
from validation.tpu.claims import claim_slices
from validation.tpu.counts import judge_all_ready, judge_none_ready
from validation.tpu.jobsets import slice_jobset, waiting_pod
from validation.tpu.probe_jobset import ProbeJobSet, trial_of, turn_on_slices
from validation.tpu.training import check_training

NOT_EXERCISED = "the chips were not exercised by this check: Ready shows placement, not that they compute"


async def await_none_ready(trial: ProbeJobSet) -> tuple[str, ...]:
    return await trial.probing.require(lambda: judge_none_ready(trial.created, trial.live, trial.claim.replicas))


async def await_all_ready(trial: ProbeJobSet) -> tuple[str, ...]:
    replicas = trial.claim.replicas
    evidence = await trial.require(
        lambda view: judge_all_ready(trial.live, view, replicas, trial.judge_placement(view))
    )
    trial.probing.mark("ran")
    return evidence


async def check_ready(pool: Pool, hosts_check: str, probing: Probing) -> Outcome:
    run = probing.run
    probing.details.update(pool=pool.name, chips_exercised=False)
    await probing.after(hosts_check)
    async with turn_on_slices(probing, pool) as usage:
        training = await check_training(probing, pool, usage)
        claim = claim_slices(pool, usage, run.cluster.settings.validation)
        if not isinstance(claim, Outcome):
            async with trial_of(probing, claim, slice_jobset(run, claim, waiting_pod(run, claim))) as trial:
                before = await await_none_ready(trial)
                await trial.resume()
                after = await await_all_ready(trial)
            return passed(*training, *before, *after, NOT_EXERCISED)
    # Training runs on when JobSet or the scheduler is dead, so a skip must not hide either from `--only tpu`.
    for check_id in (jobset_check_id(run.cluster), JOB_BOUND):
        if check_id in run.results:
            await probing.after(check_id)
    return replace(claim, evidence=(*training, NOT_EXERCISED))
