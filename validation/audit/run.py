"""Audit one cluster, or clean up after audits of it."""

import re
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from charts.plan import Plan
from charts.record import record_of
from clouds.errors import Unreachable
from clouds.kube.client import ApiError, Kube
from clouds.kube.endpoint import Endpoint
from clouds.kube.objects import describe, name_of
from fleet.model import Cluster
from fleet.shared.errors import UsageError
from validation.audit.layout import Layout, lay_out, shared_targets
from validation.audit.setup import arrange, audit_places, setup_id
from validation.audit.slurm import rest_services
from validation.audit.survey import Survey, survey
from validation.catalog import select_probes
from validation.clean import clean_places
from validation.engine.refusals import REDEPLOY
from validation.engine.state import Run, new_run_id
from validation.engine.waiting import SYSTEM_POOL
from validation.options import Listener, Options
from validation.result import Check, ClusterReport
from validation.run import asked_for, probe
from validation.tasks.catalog import not_reached

_NOT_COVERED = (
    "The cluster's own queues, quotas and Helm releases: the audit used queues of its own.",
    "GPU pools, and TPU pools that have no nodes now.",
)
# The probes give their fixes for a cluster with a config.
_REWORDED = {
    re.escape(REDEPLOY): "Look at that system's configuration and log.",
    r"Run as the service account .*": "Use a kubeconfig with that right; an audit needs about those of an admin.",
    r"Set validation\.image to .*": "Pass --image with a Python 3 image that the nodes can pull.",
    r"Raise system_pool\.max\.": "Make room on an untainted node.",
    r"`muster clean`": "`muster clean --kubeconfig FILE`",
    r"validation\.image": "the image",
    r" \(helm\.\w+\.config\)|, or raise validation\.\w+": "",
    r"Delete any ConfigMap \S+, and check helm\.yunikorn\.config\. ": "",
}


@dataclass(frozen=True)
class Intent:
    """What an audit found, and what it is about to do."""

    cluster: str
    systems: dict[str, str]
    tpu_pools: list[str]
    creates: list[str]
    # Namespaces that are there already, each with what is put into it for the time of the run.
    visits: list[str]
    # Groups of checks that cannot be set up, each with the reason.
    obstacles: dict[str, str]


async def audit(
    endpoint: Endpoint, bare: Cluster, options: Options, listener: Listener, go_on: Callable[[Intent], bool]
) -> ClusterReport:
    """`go_on` hears the intent before anything is created. If it says no, the report has no checks."""

    async def perform(kube: Kube, seen: Survey) -> ClusterReport:
        run_id = new_run_id()
        layout = lay_out(seen, bare, run_id)
        told = replace(listener, finished=lambda name, check: listener.finished(name, _reworded(check)))
        run = Run(kube, _plan(layout.cluster), options, told, run_id=run_id)
        places = audit_places(seen, layout.targets)
        run.targets = replace(layout.targets, arrange=partial(arrange, layout, places, options.wants))
        if not go_on(_intent(layout, [each.id for each in select_probes(run)])):
            return ClusterReport(bare.name, ())
        others = [f"The Slurm behind Service {name_of(each)}: one is audited." for each in rest_services(seen)[1:]]
        return ClusterReport(bare.name, asked_for(await probe(run), options), not_covered=(*_NOT_COVERED, *others))

    return await _on_cluster(endpoint, bare, perform)


async def clean_after_audits(endpoint: Endpoint, bare: Cluster, options: Options, listener: Listener) -> ClusterReport:
    async def perform(kube: Kube, seen: Survey) -> ClusterReport:
        run = Run(kube, _plan(bare), options, listener)
        run.targets = shared_targets(seen)
        return await clean_places(run, audit_places(seen, run.targets))

    return await _on_cluster(endpoint, bare, perform)


async def _on_cluster(
    endpoint: Endpoint, bare: Cluster, perform: Callable[[Kube, Survey], Awaitable[ClusterReport]]
) -> ClusterReport:
    began = time.monotonic()
    try:
        async with Kube(endpoint) as kube:
            report = await perform(kube, await survey(kube))
    except (ApiError, Unreachable, UsageError) as error:
        report = not_reached(bare, error)
    return replace(report, checks=tuple(map(_reworded, report.checks)), seconds=round(time.monotonic() - began, 2))


def _plan(cluster: Cluster) -> Plan:
    return Plan(cluster, (), record_of(cluster, (), None))


def _reworded(check: Check) -> Check:
    fix = check.fix
    for pattern, words in _REWORDED.items():
        fix = re.sub(pattern, words, fix)
    # With no config, every node counts as the system pool, and the taints of other pools are no news.
    quiet = check.id == SYSTEM_POOL and not check.verdict.is_bad
    return replace(check, fix=fix, evidence=check.evidence[:1] if quiet else check.evidence)


def _intent(layout: Layout, check_ids: Sequence[str]) -> Intent:
    targets = layout.targets
    steps = {group: step for group, step in layout.steps.items() if setup_id(group) in check_ids}
    ready = {group for group, step in steps.items() if not step.obstacle}
    visits = [f"{targets.leases[0]}: a Lease that says the audit is alive"]
    if "tpu" in ready:
        visits.append(f"{targets.turns}: a Lease for each TPU pool, while a JobSet holds its idle slices")
    if "yunikorn" in ready and not steps["yunikorn"].objects:
        visits.append(f"{targets.yunikorn}: two Jobs")
    if "slurm" in ready:
        visits.append(
            f"{targets.slurm.namespace}: a Job that sends two Slurm jobs to partition {targets.slurm.partition}"
        )
    return Intent(
        cluster=layout.cluster.name,
        systems=dict(layout.found),
        tpu_pools=[*(pool.name for pool in layout.cluster.tpu_pools), *layout.odd_pools],
        creates=[describe(item) for step in steps.values() for item in step.objects],
        visits=visits,
        obstacles={group: step.obstacle.cause for group, step in steps.items() if step.obstacle},
    )
