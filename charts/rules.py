"""Rules for the config that need to know the charts."""

from collections.abc import Iterator

from charts import yunikorn
from charts.user_jobs import user_job_rules
from charts.versions import version_rules
from fleet.model import Cluster
from fleet.shared.errors import Mistake
from fleet.systems import KUEUE, TRAINER, VOLCANO, YUNIKORN

_MAX_FLAVOR_LABELS = 8
# In slurm.conf these stand for every node, and for the defaults of all partitions.
_SLURM_KEYWORDS = ("all", "default")
# The values in which a chart takes its controller's whole configuration as one string.
_WHOLE_CONFIGS = {
    KUEUE: ("managerConfig", "controllerManagerConfigYaml"),
    VOLCANO: ("custom", "scheduler_config_override"),
    YUNIKORN: ("yunikornDefaults", yunikorn.QUEUES_KEY),
}


def chart_rules(cluster: Cluster) -> Iterator[Mistake | str]:
    yield from version_rules(cluster)
    yield from user_job_rules(cluster)
    for key, (block, name) in _WHOLE_CONFIGS.items():
        given = cluster.systems[key].values.get(block)
        if isinstance(given, dict) and name in given:
            path = f"{cluster.helm_path(key, 'values')}.{block}.{name}"
            yield f"{path} replaces all of Muster's configuration of {key}. To add to it, use helm.{key}.config."
    for pool in cluster.pools:
        if pool.for_slurm and pool.name in _SLURM_KEYWORDS:
            yield Mistake(f"node_pools.{pool.name}", "Slurm gives this word a meaning of its own; rename the pool")
    if cluster.systems[YUNIKORN].values.get("embedAdmissionController"):
        problem = "must stay false: it hands every pod of the cluster to YuniKorn, past the other schedulers"
        yield Mistake(f"{cluster.helm_path(YUNIKORN, 'values')}.embedAdmissionController", problem, True)
    bundled = cluster.systems[TRAINER].values.get("jobset")
    if isinstance(bundled, dict) and bundled.get("install"):
        problem = "must stay false: Muster installs JobSet as a release of its own; use helm.jobset"
        yield Mistake(f"{cluster.helm_path(TRAINER, 'values')}.jobset.install", problem, True)
    for pool in cluster.team_pools if cluster.enabled(KUEUE) else ():
        if len(pool.selector) > _MAX_FLAVOR_LABELS:
            problem = f"a Kueue flavor takes at most {_MAX_FLAVOR_LABELS} labels, those of a TPU included"
            yield Mistake(f"node_pools.{pool.name}.node_selector", problem, pool.settings.node_selector)
