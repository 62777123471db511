"""Every check, and which of them a run makes."""

from collections.abc import Iterator

from fleet import systems
from fleet.model import Cluster
from fleet.resolver.overrides import OVERRIDES_KEY
from validation import own_probes, tpu
from validation.engine.probing import Probe
from validation.engine.state import Run
from validation.probes import cluster as cluster_probes
from validation.probes import releases
from validation.result import Outcome, skipped, unproven
from validation.systems.jobset.probes import check_jobset, jobset_check_id
from validation.systems.kueue import probes as kueue
from validation.systems.slurm import probes as slurm
from validation.systems.trainer import gpus
from validation.systems.trainer import probes as trainer
from validation.systems.volcano import probes as volcano
from validation.systems.yunikorn import probes as yunikorn

_PROBES_OF = {
    systems.KUEUE: kueue.probes,
    systems.VOLCANO: volcano.probes,
    systems.YUNIKORN: yunikorn.probes,
    systems.SLURM: slurm.probes,
    systems.TRAINER: trainer.probes,
}


def source_of(cluster: Cluster, group: str) -> str:
    """Why the system of this group of checks is on or off."""
    key = systems.SYSTEM_OF_GROUP.get(group)
    return cluster.systems[key].source if key else ""


def select_probes(run: Run) -> list[Probe]:
    """The checks that were asked for, and all that those stand on."""
    foundation = cluster_probes.foundation()
    every = {probe.id: probe for probe in (*foundation, *_all_probes(run))}
    chosen = {probe.id for probe in every.values() if probe in foundation or run.options.wants(probe.group)}
    while more := {need for check_id in chosen for need in every[check_id].needs} - chosen:
        chosen |= more
    return run.targets.arrange([probe for probe in every.values() if probe.id in chosen])


def _all_probes(run: Run) -> Iterator[Probe]:
    plan = run.plan
    yield from cluster_probes.probes(plan)
    yield from releases.probes(plan)
    for key, probes in _PROBES_OF.items():
        left_out = _left_out(run, key)
        yield from (Probe.foregone(probe.id, left_out) if left_out else probe for probe in probes(plan))
    if run.cluster.enabled(systems.JOBSET):
        yield Probe(jobset_check_id(run.cluster), check_jobset)
    yield from tpu.probes(run.cluster, deep=run.options.deep, named="tpu" in run.options.only)
    yield from gpus.probes(run.cluster)
    yield from own_probes.probes(plan)


def _left_out(run: Run, key: str) -> Outcome | None:
    choice = run.cluster.systems[key]
    if not choice.enabled:
        flag = f" or --optional-schedulers {key}" if key in systems.OPTIONAL_SCHEDULERS else ""
        return skipped(
            f"{key} is off: {choice.source}.enabled is false",
            f"Turn it on there, or pass -c {OVERRIDES_KEY}={key}{flag}.",
        )
    if run.twin and key in run.twin.unavailable:
        return unproven(f"{key} is not installed on this machine, so the twin cannot run it", run.twin.unavailable[key])
    return None
