"""Remove what runs that were killed have left behind."""

import asyncio
from collections.abc import Iterable, Sequence

from charts import slurm, yunikorn
from charts.catalog import enabled_systems
from charts.plan import Plan
from charts.probe_pods import NAMESPACE_LABEL
from charts.user_jobs import KINDS, user_jobs
from clouds.errors import Unreachable
from clouds.kube.client import ApiError
from clouds.kube.objects import describe, dig, labels_of, name_of, uid_of
from fleet.shared.kinds import JOB, LEASE, NAMESPACE, Kind, Manifest
from fleet.shared.text import some
from fleet.systems import SLURM
from validation.engine.inventory import RUN_LABEL
from validation.engine.liveness import abandoned
from validation.engine.probing import Probing
from validation.engine.state import Run
from validation.engine.waiting import CLEANUP_SECONDS, POLL_SECONDS
from validation.result import Outcome, passed, unproven

TURN_PREFIX = "muster-turn-"

Place = tuple[Kind, str | None]


def places(plan: Plan, *, every_team: bool = False) -> list[Place]:
    """Where a run creates things. Nothing is swept anywhere else, whatever its labels say."""
    cluster = plan.cluster
    namespaces = [name_of(item) for item in plan.objects(NAMESPACE) if NAMESPACE_LABEL in labels_of(item)]
    namespaces += [slurm.PROBE_NAMESPACE] if cluster.enabled(SLURM) else []
    kinds = [JOB, LEASE, *(kind for system in enabled_systems(cluster) for kind in system.workloads)]
    probed = {job.team for job in user_jobs(cluster)}
    teams = [team.name for team in cluster.teams if every_team or team.name in probed]
    return [
        *((kind, namespace) for namespace in namespaces for kind in kinds),
        *((kind, team) for team in teams for kind in KINDS if kind in kinds),
    ]


def was_made_by_a_run(item: Manifest) -> bool:
    """The label is not enough, since a copy of a probe has it too. A run also gives the name."""
    name = name_of(item)
    if LEASE.describes(item) and name.startswith(TURN_PREFIX):
        return True
    if NAMESPACE.describes(item) and name == yunikorn.PROBE_NAMESPACE:
        return True
    return name.startswith("muster-") and name.endswith(f"-{labels_of(item)[RUN_LABEL]}")


async def remove_leftovers(where: Iterable[Place], probing: Probing) -> Outcome:
    run = probing.run
    found = [entry for entry in await probing.retry(lambda: abandoned(run, where)) if was_made_by_a_run(entry[1])]
    problems = await asyncio.gather(*(_remove(run, kind, item) for kind, item in found))
    return judge_removal([describe(item) for _, item in found], problems)


def judge_removal(items: Sequence[str], problems: Sequence[str | None]) -> Outcome:
    pairs = list(zip(items, problems, strict=True))
    removed = [f"removed {item}, which a killed run left" for item, problem in pairs if not problem]
    if stuck := [f"{item}: {problem}" for item, problem in pairs if problem]:
        fix = "Correct that, and run `muster clean`."
        return unproven(f"what a killed run left could not all be removed: {some(stuck, 1)}", fix, *stuck, *removed)
    return passed(*removed or ["no killed run left anything"])


async def _remove(run: Run, kind: Kind, item: Manifest) -> str | None:
    """None once it is gone, or else why it is not."""
    deadline = run.elapsed + CLEANUP_SECONDS
    try:
        await run.kube.delete(kind, item)
        while live := await run.kube.get(kind, name_of(item), item["metadata"].get("namespace")):
            if uid_of(live) != uid_of(item):
                break
            if run.elapsed > deadline:
                held = some(dig(live, "metadata", "finalizers") or ["what it contains"])
                return f"it is still there {CLEANUP_SECONDS} s after its deletion, held by {held}"
            await asyncio.sleep(2 * POLL_SECONDS)
    except (ApiError, Unreachable) as error:
        return str(error)
    return None


async def check_leftovers(probing: Probing) -> Outcome:
    return await remove_leftovers(places(probing.run.plan), probing)
