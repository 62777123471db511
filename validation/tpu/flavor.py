"""Kueue admits a slice through the pool's flavor, which is the one that the teams' queues use."""

from charts.kueue import api
from charts.kueue.queues import slice_queue
from clouds.kube.objects import dig, owned_by
from fleet import names
from fleet.model import Pool
from fleet.shared.kinds import Manifest
from validation.engine.probing import Probing
from validation.engine.refusals import REDEPLOY
from validation.engine.waiting import Judgement
from validation.probes.pods import in_turn
from validation.result import Outcome, failed, passed, skipped
from validation.systems.kueue.probes import judge_admitted, judge_resumed, judge_suspended
from validation.tpu.claims import not_probed
from validation.tpu.jobsets import slice_jobset, waiting_pod
from validation.tpu.probe_jobset import free_slices, trial_of
from validation.tpu.ready import await_all_ready


def judge_flavor(workload: Manifest, flavor: Manifest | None, pool: Pool) -> Judgement:
    wanted = api.flavor_name(pool.name)
    assignments = dig(workload, "status", "admission", "podSetAssignments") or [{}]
    given = dig(assignments[0], "flavors", names.TPU_RESOURCE)
    if given != wanted:
        return failed(f"Kueue gave the slice's chips the flavor {given or 'of no pool'}, not {wanted}", REDEPLOY)
    # The probe's pods select the pool themselves. A team's pods may rely on the flavor.
    labels = dig(flavor, "spec", "nodeLabels") or {}
    if lacking := [f"{key}={value}" for key, value in pool.selector.items() if labels.get(key) != value]:
        return failed(f"flavor {wanted} does not lead to pool {pool.name}: it lacks the label {lacking[0]}", REDEPLOY)
    return passed(f"its chips were counted against flavor {wanted}, which selects pool {pool.name}")


async def check_flavor(pool: Pool, ready_check: str, probing: Probing) -> Outcome:
    run, queue = probing.run, slice_queue(pool.name)
    if pool not in run.cluster.team_pools:
        return skipped(f"pool {pool.name} is not one of the config's, so Kueue has no flavor for it")
    await probing.after(ready_check)
    workloads = await probing.watch(api.WORKLOAD, run.targets.kueue)
    flavors = await probing.watch(api.RESOURCE_FLAVOR)
    async with free_slices(probing, pool, most=1) as claim:
        if claim.needs_request:
            # Kueue would admit the slice, and nothing would ask for its nodes.
            cause = f"pool {pool.name} has no idle slice, and this check does not ask for queued capacity"
            return not_probed(cause, "Run again.", run.cluster.settings.validation)
        pod, labels = waiting_pod(run, claim), {api.QUEUE_LABEL: queue}
        manifest = slice_jobset(run, claim, pod, "-kueue", namespace=run.targets.kueue, labels=labels)
        # It is Kueue that has to suspend it, and to resume it.
        del manifest["spec"]["suspend"]
        async with trial_of(probing, claim, manifest) as trial:

            def judge() -> Judgement:
                made = owned_by(workloads.live, [trial.created])
                return in_turn(
                    lambda: judge_suspended(trial.created, made),
                    lambda: judge_admitted(made[0], queue),
                    lambda: judge_flavor(made[0], flavors.named(api.flavor_name(pool.name)), pool),
                    lambda: judge_resumed(trial.live or trial.created),
                )

            admission = await probing.require(judge)
            probing.mark("admitted")
            evidence = await await_all_ready(trial)
    del probing.details["slices"]
    return passed(*admission, *evidence)
