"""What `validate` and `clean` do about temporary TPU pools."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from clouds.gcp.apis import address_of
from clouds.kube.proxies import is_loopback
from fleet.model import Cluster
from fleet.shared.errors import UsageError
from muster.workflows.checking import Work
from validation.options import Listener, Options
from validation.result import Check, ClusterReport
from validation.tasks.isolation import unexpected
from validation.tpu.temporary.order import check_owner, temporary_pool


def _reaches_gke(*, twin: bool) -> bool:
    """Whether the GKE API may be called. For a twin only a stand-in on loopback may, never the real one."""
    return not twin or is_loopback(urlsplit(address_of("container")).hostname or "")


def clusters_for_temporary_pools(
    clusters: Sequence[Cluster], options: Options, *, named: bool, twin: bool
) -> list[Cluster]:
    """The clusters to make pools in: the named ones, or all on GKE. Raises UsageError before anything is paid for."""
    check_owner(options.owner)
    if options.only - {"tpu"}:
        raise UsageError("--temporary-pools runs the TPU checks alone. Give it with --only tpu.")
    chosen = [cluster for cluster in clusters if named or cluster.cloud.has_gke_api]
    if not chosen:
        raise UsageError("--temporary-pools needs a GKE cluster, and the config has none. Set gcp.regions.")
    for cluster in chosen:
        temporary_pool(cluster, "trial")
    if not _reaches_gke(twin=twin):
        raise UsageError("A twin has no GKE API to create pools with. Leave out --twin, or use --deep instead.")
    return chosen


def with_expired_pools(work: Work, clusters: Sequence[Cluster], options: Options, *, twin: bool) -> Work:
    """Add the deletion of expired pools to the work, also for a cluster that does not answer.

    `work` reports in the order of `clusters`.
    """
    check_owner(options.owner)

    async def add(cluster: Cluster, report: ClusterReport, listener: Listener) -> ClusterReport:
        if not cluster.cloud.has_gke_api or not _reaches_gke(twin=twin):
            return report
        from validation.tpu.temporary.deletion import EXPIRED, remove_expired

        try:
            check = await remove_expired(cluster, options.owner, listener)
        except Exception as error:
            check = Check.of(EXPIRED, unexpected(error))
        return replace(report, checks=(*report.checks, check))

    async def both(listener: Listener) -> Sequence[ClusterReport]:
        pairs = zip(clusters, await work(listener), strict=True)
        return await asyncio.gather(*(add(cluster, report, listener) for cluster, report in pairs))

    return both
