"""Check that a queue admits a TPU slice, by the way to the pool that the teams' queues take."""

from fleet.model import Pool
from fleet.systems import TITLES
from validation.engine.probing import Probing
from validation.result import Outcome, passed, skipped
from validation.systems.catalog import QUEUES
from validation.tpu.allocation import not_probed
from validation.tpu.jobsets import slice_jobset, waiting_pod
from validation.tpu.probe_jobset import free_slices, start_jobset
from validation.tpu.ready import await_all_ready


async def check_through_queue(key: str, pool: Pool, ready_check: str, probing: Probing) -> Outcome:
    run, queue = probing.run, QUEUES[key]
    if pool not in run.cluster.team_pools:
        reason = f"pool {pool.name} is not one of the config's, so {TITLES[key]} has no {queue.slice_check} for it"
        return skipped(reason)
    await probing.after(ready_check)
    judge = await queue.watch_slice(probing, pool)
    async with free_slices(probing, pool, most=1) as allocation:
        if allocation.needs_request:
            # The queue would admit the slice, and nothing would ask for its nodes.
            cause = f"pool {pool.name} has no idle slice, and this check does not ask for queued capacity"
            return not_probed(cause, "Run again.", run.cluster.settings.validation)
        pod, namespace, labels = waiting_pod(run, allocation), queue.slice_namespace(run), queue.slice_labels(pool)
        manifest = slice_jobset(run, allocation, pod, f"-{key}", namespace=namespace, labels=labels)
        # It is the queue that has to suspend it, and to resume it.
        del manifest["spec"]["suspend"]
        async with start_jobset(probing, allocation, manifest) as jobset:
            admission = await probing.require(lambda: judge(jobset.created, jobset.live or jobset.created))
            probing.mark("admitted")
            evidence = await await_all_ready(jobset)
    del probing.details["slices"]
    return passed(*admission, *evidence)
