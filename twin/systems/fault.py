"""A way to break a twin, for watching a check fail. Under each, an ordinary test Job still completes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

from charts.plan import Plan
from fleet.model import Cluster
from fleet.shared.errors import UsageError
from twin.cluster.workspace import Workspace


class RunningTwin(Protocol):
    """What a fault may use of `twin.handle.Twin`."""

    workspace: Workspace

    def stop_program(self, name: str) -> None: ...

    def start_program(self, name: str, values: Mapping[str, Any] | None = None) -> None: ...


@dataclass(frozen=True)
class Fault:
    name: str
    summary: str
    # What a cluster must have for the fault to apply: in words, and as a test.
    needs: str
    applies: Callable[[Cluster], bool]
    inject: Callable[[RunningTwin, Plan], None]

    @classmethod
    def of_system(cls, key: str, name: str, summary: str, inject: Callable[[RunningTwin, Plan], None]) -> Self:
        """Make a fault that applies to every cluster with one system on."""
        needs = f"{key} on (-c helm_enabled_overrides={key})"
        return cls(name, summary, needs, lambda cluster: cluster.enabled(key), inject)

    def first_host(self, clusters: Sequence[Cluster]) -> Cluster:
        """Return the first cluster that the fault applies to."""
        host = next(filter(self.applies, clusters), None)
        if host is None:
            raise UsageError(f"This fault needs a cluster with {self.needs}.")
        return host
