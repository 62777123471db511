"""Look at this machine and at every cluster's cloud, all at once."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing.pool import ThreadPool

from fleet.cloud import Cloud
from fleet.model import Cluster, Fleet
from muster.doctor import programs, rehearsing
from validation.result import Check, ClusterReport, Report, skipped

# With a space, so that no cluster has the name.
REHEARSING = "for rehearsing"
DEPLOYING = "for deploying"

_AT_ONCE = 8


def examine(fleet: Fleet | None, clusters: Sequence[Cluster]) -> Report:
    began = time.monotonic()
    parts: list[Callable[[], ClusterReport]] = [
        lambda: ClusterReport(REHEARSING, tuple(rehearsing.checks(clusters if fleet else None))),
        partial(_deploying, fleet, clusters),
        *(partial(_examiner(cluster.cloud), fleet, cluster) for cluster in clusters if fleet),
    ]
    # Unlike an executor's, these threads do not hold up Ctrl-C.
    with ThreadPool(_AT_ONCE) as pool:
        reports = pool.map(lambda part: part(), parts, chunksize=1)
    return Report(tuple(reports), round(time.monotonic() - began, 2))


def _deploying(fleet: Fleet | None, clusters: Sequence[Cluster]) -> ClusterReport:
    if fleet is None:
        outcome = skipped("there is no cdk.json, so no cloud was looked at", "Run `muster init`, or give --config.")
        return ClusterReport(DEPLOYING, (Check.of("deploy.config", outcome),))
    return ClusterReport(DEPLOYING, tuple(programs.checks(fleet.path, clusters)))


def _examiner(cloud: Cloud) -> Callable[[Fleet, Cluster], ClusterReport]:
    """Each cloud's SDK is loaded only for a cluster of that cloud."""
    if cloud == Cloud.AWS:
        from muster.doctor import aws

        return aws.examine
    if cloud == Cloud.GCP:
        from muster.doctor import gcp

        return gcp.examine
    from muster.doctor import existing

    return existing.examine
