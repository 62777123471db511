"""Every layer of every cluster: the cluster's own task, and the cloud around it."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from clouds.errors import Unreachable
from clouds.kube.endpoint import Endpoint
from fleet.cloud import Cloud
from fleet.model import Cluster, Fleet
from validation.drift.cloud import CloudLayer
from validation.drift.cloudformation import CLOUD
from validation.drift.pending import failing
from validation.drift.run import RECORD, never_deployed
from validation.guards.gate import with_waivers
from validation.options import Options
from validation.result import Check, ClusterReport, skipped, unproven
from validation.tasks import catalog as tasks
from validation.tasks.reach import endpoint_for, run_task

REACHABLE = "drift.reachable"

_NO_CLOUD = Check.of(CLOUD, skipped("a twin has no cloud"))
_Value = TypeVar("_Value")


async def drift_of_twin(fleet: Fleet, cluster: Cluster, options: Options, endpoint: Endpoint) -> ClusterReport:
    report = await ask("drift", fleet, cluster, options, endpoint)
    return replace(report, checks=(*report.checks, _NO_CLOUD))


async def ask(task: str, fleet: Fleet, cluster: Cluster, options: Options, endpoint: Endpoint | None) -> ClusterReport:
    """One of drift's tasks on one cluster, whichever way that is reached."""
    if task == "repair" and endpoint is None and cluster.cloud == Cloud.AWS:
        report = await _repair_eks(fleet, cluster, options)
    else:
        report = await run_task(task, fleet, cluster, options, endpoint=endpoint)
    checks = (replace(check, id=REACHABLE) if check.id == tasks.REACHABLE else check for check in report.checks)
    return replace(report, checks=tuple(checks))


async def survey(
    fleet: Fleet,
    clusters: Sequence[Cluster],
    options: Options,
    twins: Mapping[str, Endpoint],
    *,
    fail_on_pending: bool = False,
) -> list[ClusterReport]:
    cloud = CloudLayer(fleet)
    # Stray stacks belong to no cluster, so they are reported with the first of each tool.
    first = {cluster.cloud == Cloud.AWS: cluster.name for cluster in reversed(clusters)}.values()

    async def one(cluster: Cluster, threads: ThreadPoolExecutor) -> ClusterReport:
        began = time.monotonic()
        if cluster.name in twins:
            work = drift_of_twin(fleet, cluster, options, twins[cluster.name])
        else:
            blocking = partial(asyncio.get_running_loop().run_in_executor, threads)
            work = _with_cloud(fleet, cluster, options, cloud, blocking, strays=cluster.name in first)
        report = await _unless_stopped(work, options.stop)
        if report is None:
            cloud.stop.set()
            report = ClusterReport(cluster.name, (Check.of(RECORD, unproven("the run was stopped", "Run it again.")),))
        checks = tuple(map(failing, report.checks)) if fail_on_pending else report.checks
        report = replace(report, checks=checks, seconds=round(time.monotonic() - began, 2))
        return with_waivers(report, cluster.settings.validation.waivers)

    # The event loop's own threads are too few for a fleet that waits on CloudFormation.
    with ThreadPoolExecutor(len(clusters) + len(first) or 1) as threads:
        return await asyncio.gather(*(one(cluster, threads) for cluster in clusters))


async def _with_cloud(
    fleet: Fleet, cluster: Cluster, options: Options, cloud: CloudLayer, blocking: Callable[..., Any], *, strays: bool
) -> ClusterReport:
    report = await ask("drift", fleet, cluster, options, None)
    if report.checks[0].id == REACHABLE and await blocking(cloud.was_never_created, cluster):
        report = never_deployed(cluster, f"{_home_of(cluster)} has no such cluster")
    facts = report.checks[0].details
    if facts.get("twin"):
        return replace(report, checks=(*report.checks, _NO_CLOUD))
    layers = [blocking(partial(cloud.check, cluster, deployed=facts.get("deployed", True)))]
    layers += [blocking(cloud.check_strays, cluster)] if strays else []
    return replace(report, checks=(*report.checks, *await asyncio.gather(*layers)))


def _home_of(cluster: Cluster) -> str:
    if cluster.cloud != Cloud.AWS:
        return "the cloud"
    account = cluster.settings.aws.account
    return f"account {account}" if account else "the account of these credentials, which aws.account does not confirm,"


async def _repair_eks(fleet: Fleet, cluster: Cluster, options: Options) -> ClusterReport:
    """The function that reads drift may not write, so a repair has its own, or goes straight to the API server."""
    from clouds.aws.access import call_repairer

    try:
        if not cluster.settings.drift.repair_function:
            return await run_task("repair", fleet, cluster, options, endpoint=await endpoint_for(cluster))
        answer = await asyncio.to_thread(call_repairer, cluster, tasks.request("repair", fleet, cluster, options))
    except Unreachable as error:
        return tasks.not_reached(cluster, error)
    return ClusterReport.from_json(answer)


async def _unless_stopped(work: Coroutine[Any, Any, _Value], stop: asyncio.Event) -> _Value | None:
    working, stopping = asyncio.create_task(work), asyncio.create_task(stop.wait())
    await asyncio.wait([working, stopping], return_when=asyncio.FIRST_COMPLETED)
    stopping.cancel()
    return None if working.cancel() else working.result()
