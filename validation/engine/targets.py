"""Where a run's probes go: by default, into what the plan has deployed for them."""

from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from charts import probe_pods
from fleet.names import HOSTNAME_LABEL

_Target = TypeVar("_Target")


@dataclass(frozen=True)
class ProbeTargets:
    plain_namespace: str = probe_pods.PLAIN_NAMESPACE
    tpu_namespace: str = probe_pods.TPU_NAMESPACE
    # Where runs keep their Leases. This run's is in the first.
    lease_namespaces: tuple[str, ...] = (probe_pods.PLAIN_NAMESPACE,)
    # Where runs lock a TPU pool.
    lock_namespace: str = probe_pods.TPU_NAMESPACE
    priority_class: str = probe_pods.PRIORITY_CLASS_NAME
    # If any are named, the only hosts of the system pool that probes may use.
    hosts: tuple[str, ...] = ()
    # What an audit has put in place of the systems' planned namespaces and queues.
    replacements: tuple[object, ...] = ()

    def of(self, target: type[_Target]) -> _Target:
        """One system's target. Each system has a class for it, whose defaults are what the plan deploys."""
        return next((each for each in self.replacements if isinstance(each, target)), None) or target()

    def with_replacement(self, target: object) -> Self:
        return replace(self, replacements=(*self.replacements, target))

    @property
    def pod_fields(self) -> dict[str, Any]:
        """The fields that a probe's pod on the system pool needs in its spec."""
        term = {"matchExpressions": [{"key": HOSTNAME_LABEL, "operator": "In", "values": list(self.hosts)}]}
        affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
        return {"priorityClassName": self.priority_class, **({"affinity": affinity} if self.hosts else {})}
