"""Where a run's probes go: by default, into what the plan has deployed for them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from charts import probe_pods, slurm, trainer, volcano, yunikorn
from charts.kueue import api as kueue_api
from charts.trainer.runtimes import PROBE_RUNTIME
from fleet.names import HOSTNAME_LABEL

if TYPE_CHECKING:
    from validation.engine.probing import Probe


@dataclass(frozen=True)
class SlurmAccess:
    namespace: str = slurm.PROBE_NAMESPACE
    host: str = slurm.REST_HOST
    port: int = slurm.REST_PORT
    token_secret: str = slurm.TOKEN_SECRET
    partition: str = slurm.PROBE_PARTITION
    # Whether the daemons are pods of the plan, which may still be starting.
    planned: bool = True


@dataclass(frozen=True)
class ProbeTargets:
    # The namespace of each kind of probe.
    plain: str = probe_pods.PLAIN_NAMESPACE
    kueue: str = kueue_api.PROBE_NAMESPACE
    volcano: str = volcano.PROBE_NAMESPACE
    yunikorn: str = yunikorn.PROBE_NAMESPACE
    trainer: str = trainer.PROBE_NAMESPACE
    queued_trainer: str = kueue_api.TRAINER_PROBE_NAMESPACE
    tpu: str = probe_pods.TPU_NAMESPACE
    # Where runs keep their Leases, this one in the first, and where they take turns on a TPU pool.
    leases: tuple[str, ...] = (probe_pods.PLAIN_NAMESPACE,)
    turns: str = probe_pods.TPU_NAMESPACE

    queue: str = probe_pods.QUEUE
    yunikorn_parent: str = "root"
    runtime: str = PROBE_RUNTIME
    priority_class: str = probe_pods.PRIORITY_CLASS_NAME
    slurm: SlurmAccess = SlurmAccess()
    # If any are named, the only hosts of the system pool that probes may use.
    hosts: tuple[str, ...] = ()
    # A targets that has to be built first puts its own checks before the probes.
    arrange: Callable[[list["Probe"]], list["Probe"]] = list

    @property
    def pod_fields(self) -> dict[str, Any]:
        """For a probe's pod on the system pool."""
        term = {"matchExpressions": [{"key": HOSTNAME_LABEL, "operator": "In", "values": list(self.hosts)}]}
        affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
        return {"priorityClassName": self.priority_class, **({"affinity": affinity} if self.hosts else {})}
