"""The checks of TPU pools."""

from collections.abc import Iterator
from functools import partial

from fleet.model import Cluster, Pool
from fleet.systems import KUEUE
from validation.engine.probing import Probe
from validation.result import skipped
from validation.systems.jobset.probes import jobset_check_id
from validation.systems.kueue.probes import ADMITS
from validation.tpu.chips import check_chips
from validation.tpu.flavor import check_flavor
from validation.tpu.hosts import HOSTS_PREFIX, check_hosts
from validation.tpu.ready import check_ready
from validation.tpu.states import check_states


def probes(cluster: Cluster, *, deep: bool, named: bool = False) -> Iterator[Probe]:
    """`named` says that the run asks for these checks by name. A cluster without any check would be unproven."""
    if named and not cluster.tpu_pools:
        yield Probe.foregone("tpu.pools", skipped("this cluster has no TPU pool"))
    for pool in cluster.tpu_pools:
        yield from pool_probes(cluster, pool, pool.name, deep=deep)


def pool_probes(cluster: Cluster, pool: Pool, name: str, *, deep: bool) -> Iterator[Probe]:
    """`name` stands for the pool in the checks' ids."""
    hosts, ready = HOSTS_PREFIX + name, f"tpu.ready-{name}"
    yield Probe(hosts, partial(check_hosts, pool))
    yield Probe(ready, partial(check_ready, pool, hosts), (hosts, jobset_check_id(cluster)))
    if deep:
        yield Probe(f"tpu.states-{name}", partial(check_states, pool, ready), (ready,))
    if deep and cluster.enabled(KUEUE):
        yield Probe(f"tpu.flavor-{name}", partial(check_flavor, pool, ready), (ready, ADMITS))
    if cluster.settings.validation.tpu.jax_image:
        yield Probe(f"tpu.chips-{name}", partial(check_chips, pool, ready), (ready,))
