"""What the plan needs to know about a system. Each has a folder that defines one of these."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from charts.steps import Chart, Release, Step
from fleet.model import Cluster
from fleet.shared.kinds import Kind, Manifest
from fleet.shared.merge import merged

# The name of the object that a wait dry-runs. It is never stored.
WAIT_OBJECT = "muster-webhook-check"


def requests(memory: str = "128Mi") -> dict[str, Any]:
    """For a controller whose chart asks for nothing, and which would so be the first pod that a full node evicts."""
    return {"requests": {"cpu": "100m", "memory": memory}}


def _nothing(_: Cluster) -> Iterable[Manifest]:
    return ()


@dataclass(frozen=True)
class Pin:
    """A chart at the version that Muster is tested with, and where it is installed."""

    system: str
    release: str
    namespace: str
    chart: Chart
    version: str

    def version_in(self, cluster: Cluster) -> str:
        chosen = cluster.systems[self.system].version or self.version
        # A registry knows only the spelling that the project tags with.
        return ("v" if self.version.startswith("v") else "") + chosen.removeprefix("v")

    def install(
        self, cluster: Cluster, values: Mapping[str, Any], images: Iterable[object] = (), *, customizable: bool = True
    ) -> Release:
        """The release for one cluster. Of a system with several charts, one takes the config's `values`."""
        custom = cluster.systems[self.system].values if customizable else {}
        return Release(
            name=self.release,
            namespace=self.namespace,
            system=self.system,
            chart=self.chart,
            version=self.version_in(cluster),
            values=merged(values, custom),
            images=tuple(map(str, images)),
        )


@dataclass(frozen=True)
class Webhooks:
    """How to reach a system's admission webhooks, and how to know them in the API server's messages."""

    # Whose they are, for a sentence.
    owner: str
    # The pod ports that the API server calls.
    ports: tuple[int, ...]
    # Parts of their names, or of their Services'.
    marks: tuple[str, ...]
    # A value of the chart that turns on a webhook which hands every pod of the cluster to this scheduler.
    takeover_value: str | None


@dataclass(frozen=True)
class System:
    pin: Pin
    steps: Callable[[Cluster], Iterable[Step]]
    webhooks: Webhooks
    # Muster's own objects: those that must exist before the chart, and those that need its CRDs and webhooks.
    base_objects: Callable[[Cluster], Iterable[Manifest]] = _nothing
    queue_objects: Callable[[Cluster], Iterable[Manifest]] = _nothing
    # What users submit, and what platform teams configure. Uninstalling the chart deletes or strands both.
    workloads: tuple[Kind, ...] = ()
    resources: tuple[Kind, ...] = ()
    # Those of its resources that the system makes by itself, by name.
    built_in: tuple[tuple[Kind, str], ...] = ()
    # What a pod names in `schedulerName`, if the system binds pods.
    scheduler_name: str | None = None
    # Charts that are installed before the one of `pin`.
    earlier_pins: tuple[Pin, ...] = ()

    @property
    def key(self) -> str:
        return self.pin.system
