"""Validate one cluster."""

from collections.abc import Sequence
from dataclasses import replace

from charts.plan import build_plan
from charts.record import Record
from clouds.kube.client import Kube
from fleet.model import Cluster
from fleet.resolver.resolve import with_deployed
from validation.catalog import select_probes, source_of
from validation.deployed import read_record
from validation.engine.liveness import hold_lease
from validation.engine.runner import CLEANUP, run_probes
from validation.engine.state import Run
from validation.options import Listener, Options
from validation.result import Check, ClusterReport, Outcome, failed, passed

RECORD = "cluster.record"


async def validate(kube: Kube, cluster: Cluster, options: Options, listener: Listener) -> ClusterReport:
    """Probe whatever the config, the run's override or the deploy record turns on."""
    record = await read_record(kube, cluster)
    if not isinstance(record, Record):
        outcome = record or failed(
            "Muster has not been deployed here: there is no deploy record", "Run `muster deploy`."
        )
        return ClusterReport(cluster.name, (Check.of(RECORD, outcome),))

    run = Run(kube, build_plan(with_deployed(cluster, record.systems)), options, listener, record.twin)
    checks = [Check.of(RECORD, _describe(record)), *await probe(run)]
    not_covered = record.twin.not_covered if record.twin else ()
    return ClusterReport(cluster.name, asked_for(checks, options), not_covered=not_covered)


async def probe(run: Run) -> list[Check]:
    probes = select_probes(run)
    wanted = run.options.wants
    run.listener.began(run.cluster.name, [each.id for each in probes if wanted(each.group)])
    tell = run.listener.finished
    run.listener = replace(
        run.listener, finished=lambda name, check: tell(name, check) if wanted(check.group) else None
    )
    try:
        await hold_lease(run)
    except BaseException:
        await run.close()
        raise
    return await run_probes(run, probes, lambda group: source_of(run.cluster, group))


def asked_for(checks: Sequence[Check], options: Options) -> tuple[Check, ...]:
    """A check that ran only in support of others is shown if it blocked one. Its pass must not pass the run."""
    culprits = {CLEANUP, *(check.blocked_by for check in checks if options.wants(check.group))}
    return tuple(
        check for check in checks if options.wants(check.group) or (check.id in culprits and check.verdict.is_bad)
    )


def _describe(record: Record) -> Outcome:
    systems = ", ".join(f"{key} ({source})" for key, source in record.systems.items())
    return passed(f"deployed as {record.cluster} with {systems or 'no batch system'}")
