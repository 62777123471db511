"""Which versions work together, as each project states it in its README, Chart.yaml or go.mod."""

from collections.abc import Iterator

from charts.catalog import BY_KEY, enabled_systems
from fleet.model import Cluster
from fleet.shared.errors import Mistake
from fleet.sites import kubernetes_version_path
from fleet.systems import CERT_MANAGER, JOBSET, KUEUE, SLURM, TRAINER, VOLCANO, YUNIKORN

Minor = tuple[int, int]

# Muster's admission policies are v1 from here on.
_OLDEST_KUBERNETES_FOR_MUSTER = (1, 30)
_OLDEST_KUBERNETES = {TRAINER: (1, 31)}
# By the chart's minor version. The other projects state no upper limit.
_NEWEST_KUBERNETES = {
    VOLCANO: {(1, 12): (1, 32), (1, 13): (1, 33), (1, 14): (1, 34), (1, 15): (1, 35)},
    YUNIKORN: {(1, 8): (1, 34), (1, 9): (1, 36)},
}
# The first version that takes what Muster gives it.
_OLDEST_CHART = {
    KUEUE: ((0, 15), "the v1beta2 API"),
    SLURM: ((1, 2), "the value nodesetDefaults"),
    TRAINER: ((2, 1), "the Volcano policy of a runtime"),
    CERT_MANAGER: ((1, 15), "the value crds.enabled"),
}
# From this version of the first on, the second must be at least at that one: what the first is built against.
_BUILT_AGAINST = {
    (KUEUE, TRAINER): {(0, 15): (2, 1), (0, 17): (2, 2)},
    # Trainer 2.2 replaced the field through which Kueue places a TrainJob.
    (TRAINER, KUEUE): {(2, 2): (0, 17)},
    (KUEUE, JOBSET): {(0, 15): (0, 10), (0, 17): (0, 11), (0, 18): (0, 12)},
    (TRAINER, JOBSET): {(2, 1): (0, 10), (2, 2): (0, 11), (2, 3): (0, 12)},
}


def minor(version: str) -> Minor:
    first, second, *_ = version.removeprefix("v").split(".")
    return int(first), int(second)


def version_rules(cluster: Cluster) -> Iterator[Mistake | str]:
    versions = {system.key: minor(system.pin.version_in(cluster)) for system in enabled_systems(cluster)}
    yield from _oldest_kubernetes(cluster)
    for key, version in versions.items():
        yield from _newest_kubernetes(cluster, key, version)
        oldest, needed = _OLDEST_CHART.get(key, (version, ""))
        if version < oldest:
            yield _chart_mistake(cluster, key, f"must be at least {_text(oldest)}, since Muster uses {needed}")
    for (first, second), table in _BUILT_AGAINST.items():
        if first in versions and second in versions:
            needs = max((other for since, other in table.items() if since <= versions[first]), default=(0, 0))
            if versions[second] < needs:
                problem = f"{first} {_text(versions[first])} needs {second} {_text(needs)} or later"
                yield _chart_mistake(cluster, second if cluster.systems[second].version else first, problem)


def _oldest_kubernetes(cluster: Cluster) -> Iterator[Mistake]:
    needs = {key: oldest for key, oldest in _OLDEST_KUBERNETES.items() if cluster.enabled(key)}
    who, oldest = max({"Muster": _OLDEST_KUBERNETES_FOR_MUSTER, **needs}.items(), key=lambda need: need[1])
    if minor(cluster.kubernetes_version) < oldest:
        path = kubernetes_version_path(cluster.settings, cluster.region)
        yield Mistake(path, f"{who} needs {_text(oldest)} or later", cluster.kubernetes_version)


def _newest_kubernetes(cluster: Cluster, key: str, version: Minor) -> Iterator[Mistake | str]:
    table = _NEWEST_KUBERNETES.get(key, {})
    # A chart from before the table goes no further than the table's first.
    newest = table[min(table)] if table and version < min(table) else table.get(version)
    if newest is None or minor(cluster.kubernetes_version) <= newest:
        return
    claim = f"{key} {_text(version)} supports Kubernetes up to {_text(newest)}, not {cluster.kubernetes_version}"
    # Kubernetes moves faster than the pins, so only going back from one is refused.
    if version < minor(BY_KEY[key].pin.version):
        yield _chart_mistake(cluster, key, f"{claim}; the pinned version is {BY_KEY[key].pin.version}")
    else:
        yield f"{claim}. Deploy to one cluster first, and let validation judge it."


def _chart_mistake(cluster: Cluster, key: str, problem: str) -> Mistake:
    return Mistake(cluster.helm_path(key, "version"), problem, cluster.systems[key].version)


def _text(version: Minor) -> str:
    return f"{version[0]}.{version[1]}"
