"""The things that can be asked of one cluster. A request is plain JSON, so that a function in a VPC can take it."""

import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from charts.user_jobs import portable_context
from clouds.errors import Unreachable
from clouds.kube.client import ApiError, Kube
from clouds.kube.endpoint import Endpoint
from fleet.load import CONFIG_FILE
from fleet.model import Cluster, Fleet
from fleet.resolver.resolve import resolve
from fleet.shared.errors import UsageError
from validation.clean import clean
from validation.drift.conflicts import conflicts
from validation.drift.repair import repair
from validation.drift.run import drift
from validation.engine.refusals import judge_error
from validation.guards.gate import with_waivers
from validation.guards.removal import check_removal, check_workloads
from validation.options import Listener, Options
from validation.result import Check, ClusterReport, unproven
from validation.run import validate
from validation.tpu.coverage import with_unexercised_chips

REACHABLE = "cluster.reachable"


@dataclass(frozen=True)
class Task:
    perform: Callable[[Kube, Cluster, Options, Listener], Awaitable[ClusterReport]]
    # A waiver lets a rollout go on. It is no licence to delete users' work.
    waivable: bool = True


def _guard(check: Callable[[Kube, Cluster], Awaitable[list[Check]]]) -> Task:
    async def guard(kube: Kube, cluster: Cluster, *_: object) -> ClusterReport:
        return ClusterReport(cluster.name, tuple(await check(kube, cluster)))

    return Task(guard, waivable=False)


async def _on_temporary_pools(kube: Kube, cluster: Cluster, options: Options, listener: Listener) -> ClusterReport:
    # Google's client is slow to import, and a function in a VPC does not have it.
    from validation.tpu.temporary.run import validate_on_temporary_pools

    return await validate_on_temporary_pools(kube, cluster, options, listener)


TASKS = {
    "validate": Task(validate),
    "temporary-pools": Task(_on_temporary_pools, waivable=False),
    "clean": Task(clean, waivable=False),
    # Its waivers are applied later, once its checks have drift's own names.
    "drift": Task(drift, waivable=False),
    "repair": Task(repair, waivable=False),
    "conflicts": Task(conflicts, waivable=False),
    "removal": _guard(check_removal),
    "workloads": _guard(check_workloads),
}


def request(task: str, fleet: Fleet, cluster: Cluster, options: Options | None = None) -> dict[str, Any]:
    options = options or Options()
    return {
        "task": task,
        "context": portable_context(fleet, cluster),
        "overrides": None if fleet.overrides is None else sorted(fleet.overrides),
        "cluster": cluster.name,
        "options": {"only": sorted(options.only), "deep": options.deep, "time_limit": options.time_limit}
        | ({"approved": list(options.approved)} if options.approved else {}),
    }


async def perform(asked: Mapping[str, Any], endpoint: Endpoint) -> ClusterReport:
    cluster = resolve(asked["context"], Path(CONFIG_FILE), asked["overrides"]).cluster(asked["cluster"])
    options = Options(**{**asked["options"], "only": frozenset(asked["options"]["only"])})
    return await perform_on(asked["task"], cluster, endpoint, options, Listener())


async def perform_on(
    task: str, cluster: Cluster, endpoint: Endpoint, options: Options, listener: Listener
) -> ClusterReport:
    """A cluster that is broken or out of reach gives a report, not an error."""
    began = time.monotonic()
    try:
        async with Kube(endpoint) as kube:
            report = await TASKS[task].perform(kube, cluster, options, listener)
    except (ApiError, Unreachable, UsageError) as error:
        report = not_reached(cluster, error, round(time.monotonic() - began, 2))
    return finished(task, cluster, replace(report, seconds=round(time.monotonic() - began, 2)))


def not_reached(cluster: Cluster, error: ApiError | Unreachable | UsageError, seconds: float = 0) -> ClusterReport:
    if isinstance(error, UsageError):
        outcome = unproven(str(error), "Correct the kubeconfig.")
    else:
        outcome = judge_error(error).otherwise
    return ClusterReport(cluster.name, (Check.of(REACHABLE, outcome, seconds=seconds),))


def finished(task: str, cluster: Cluster, report: ClusterReport) -> ClusterReport:
    report = with_unexercised_chips(report, cluster)
    return with_waivers(report, cluster.settings.validation.waivers) if TASKS[task].waivable else report
