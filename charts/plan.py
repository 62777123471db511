"""A cluster's plan. Stacks, twin, probes and drift all read this one list of steps."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from charts import eks, own, probe_pods
from charts.catalog import enabled_systems
from charts.mirror import mirrored
from charts.own.drift_roles import drift_bindings, drift_roles
from charts.own.policies import team_policies
from charts.own.teams import team_access, team_namespaces
from charts.own.validator import validator_bindings, validator_roles
from charts.record import Record, TwinFacts, record_of, to_config_map
from charts.steps import Release, Step
from charts.trainer.runtimes import torch_image
from fleet.model import Cluster
from fleet.shared.kinds import Kind, Manifest
from fleet.systems import TRAINER


@dataclass(frozen=True)
class Plan:
    cluster: Cluster
    # To be taken in order, and undone in reverse.
    steps: tuple[Step, ...]
    record: Record

    @property
    def releases(self) -> tuple[Release, ...]:
        return tuple(step for step in self.steps if isinstance(step, Release))

    def release(self, name: str) -> Release:
        return {release.name: release for release in self.releases}[name]

    def objects(self, kind: Kind) -> list[Manifest]:
        """Muster's own objects of one kind."""
        return [
            item
            for release in self.releases
            if release.own
            for item in release.values["objects"]
            if kind.describes(item)
        ]


def build_plan(cluster: Cluster, twin: TwinFacts | None = None) -> Plan:
    upstream = upstream_steps(cluster)
    releases = [step for step in upstream if isinstance(step, Release)]
    base = own.own_release(own.BASE_RELEASE, _base_objects(cluster), [probe_pods.probe_image(cluster)])
    runtime_images = [torch_image(cluster)] if cluster.enabled(TRAINER) else []
    queues = own.own_release(own.QUEUES_RELEASE, _queue_objects(cluster, releases), runtime_images)

    # The record goes in first, so that it also names what a deploy that failed half-way has installed.
    record = record_of(cluster, [base, *releases, queues], twin)
    base = replace(base, values={"objects": [*base.values["objects"], to_config_map(record)]})
    return Plan(cluster, (base, *upstream, queues), record)


def upstream_steps(cluster: Cluster) -> list[Step]:
    """The steps between Muster's own two releases."""
    steps = [*eks.steps(cluster), *(step for system in enabled_systems(cluster) for step in system.steps(cluster))]
    return [mirrored(cluster, step) for step in steps]


def outline(cluster: Cluster) -> list[Release]:
    """The plan's releases without the values that grow with the teams, and that are most of the work."""
    pins = (pin for system in enabled_systems(cluster) for pin in (*system.earlier_pins, system.pin))
    upstream = [*eks.steps(cluster), *(pin.install(cluster, {}) for pin in pins)]
    base, queues = (own.own_release(name, ()) for name in (own.BASE_RELEASE, own.QUEUES_RELEASE))
    return [base, *(mirrored(cluster, release) for release in upstream), queues]


def _base_objects(cluster: Cluster) -> list[Manifest]:
    objects = [
        probe_pods.priority_class(probe_pods.PRIORITY_CLASS_NAME),
        probe_pods.probe_namespace(probe_pods.PLAIN_NAMESPACE),
        *([probe_pods.probe_namespace(probe_pods.TPU_NAMESPACE)] if cluster.tpu_pools else []),
        *(item for system in enabled_systems(cluster) for item in system.base_objects(cluster)),
    ]
    probe_namespaces = [
        item["metadata"]["name"] for item in objects if probe_pods.NAMESPACE_LABEL in item["metadata"].get("labels", {})
    ]
    roles = [*validator_roles(cluster, probe_namespaces), *drift_roles(cluster)]
    return [*objects, *team_namespaces(cluster), *team_policies(cluster), *roles]


def _queue_objects(cluster: Cluster, releases: list[Release]) -> Iterator[Manifest]:
    for system in enabled_systems(cluster):
        yield from system.queue_objects(cluster)
    yield from team_access(cluster)
    yield from validator_bindings(cluster, (release.namespace for release in releases))
    yield from drift_bindings(release.namespace for release in releases)
