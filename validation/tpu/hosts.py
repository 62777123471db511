"""Compare a TPU pool's hosts, chips and labels with the config."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from clouds.kube.client import selector
from clouds.kube.views import Node
from fleet import names
from fleet.model import Cluster, Pool
from fleet.shared.text import some
from fleet.tables.tpu import SliceShape
from validation.engine.informer import Informer
from validation.engine.probing import Probing
from validation.engine.state import Run
from validation.engine.waiting import Judgement, Timeout, Waiting, stated
from validation.probes.nodes import age_of, is_scaling_down, is_starting, scale_down_time, shortfall_of, trouble_of
from validation.result import Outcome, failed, passed, skipped

Slices = Mapping[str, Sequence[Node]]

HOSTS_PREFIX = "tpu.hosts-"
REPAIR = "Repair or recreate the node pool. A slice works only whole."

# The hosts of a slice register one by one, and each takes a moment to shed its taints and offer its chips.
_ASSEMBLY = timedelta(minutes=3)
# Draining a host can take an hour. One that is still there well after that is stuck, and its slice is of no use.
_LONGEST_SCALE_DOWN = timedelta(hours=2)
_SHAPE_LABELS = (names.TPU_ACCELERATOR_LABEL, names.TPU_TOPOLOGY_LABEL)


def shape_of(pool: Pool) -> SliceShape:
    assert pool.slice, "not a TPU pool"
    return pool.slice


def host_selector(cluster: Cluster, pool: Pool) -> str:
    """Select a pool's hosts, but not by the labels that are checked, so that a host with a wrong one is found."""
    if cluster.cloud.has_gke_api:
        return f"{names.GKE_NODE_POOL_LABEL} in ({','.join(group.name for group in pool.groups)})"
    return selector({key: value for key, value in pool.selector.items() if key not in _SHAPE_LABELS} or pool.selector)


def slices_of(nodes: Iterable[Node], pool: Pool | None = None) -> dict[str, list[Node]]:
    """Group hosts by slice, under its node pool's name. A slice that the autoscaler is taking away is left out."""
    slices = defaultdict(list)
    for node in sorted(nodes, key=lambda node: node.name):
        slices[node.labels.get(names.GKE_NODE_POOL_LABEL, "")].append(node)
    if pool and not shape_of(pool).multi_host:
        # One node pool can hold many single-host slices.
        for name in [name for name, hosts in slices.items() if name and len(hosts) > 1]:
            slices |= {host.name: [host] for host in slices.pop(name)}
    return {name: hosts for name, hosts in sorted(slices.items()) if not any(map(_is_being_removed, hosts))}


def _is_being_removed(host: Node) -> bool:
    return is_scaling_down(host) and scale_down_time(host, datetime.now(UTC)) < _LONGEST_SCALE_DOWN


def slice_of_host(slices: Slices) -> dict[str, str]:
    return {host.name: name for name, hosts in slices.items() for host in hosts}


def faults_of(name: str, hosts: Sequence[Node], pool: Pool) -> list[str]:
    shape = shape_of(pool)
    if not name:
        return [f"node {hosts[0].name} of pool {pool.name} lacks the label {names.GKE_NODE_POOL_LABEL}"]
    faults = [] if len(hosts) == shape.hosts else [f"pool {name} has {len(hosts)} of {shape.hosts} hosts"]
    for key, wanted in {**pool.selector, names.INSTANCE_TYPE_LABEL: pool.machine.name}.items():
        for found in sorted({host.labels.get(key, "nothing") for host in hosts} - {wanted}):
            faults.append(f"pool {name} has {found} as its label {key}, and the config has {wanted}")
    return faults + [
        f"{fault} in pool {name}" for host in hosts if (fault := trouble_of(host, pool) or shortfall_of(host, pool))
    ]


def judge_hosts(slices: Slices, pool: Pool, now: datetime, assembly: timedelta = timedelta(0)) -> Judgement:
    def is_new(host: Node) -> bool:
        return is_starting(host, pool, now) or age_of(host, now) < assembly

    shape = shape_of(pool)
    faults = {name: found for name, hosts in slices.items() if (found := faults_of(name, hosts, pool))}
    settled = [name for name in faults if not any(map(is_new, slices[name]))]
    if faults:
        listed = [fault for name in settled or faults for fault in faults[name]]
        outcome = failed(some(listed, 2), REPAIR, *listed[:10])
        return stated(outcome) if settled else Waiting("a slice that is starting", Timeout.STARTING, outcome)
    if len(slices) < pool.settings.min_slices:
        cause = f"pool {pool.name} has {len(slices)} slices, below its minimum of {pool.settings.min_slices}"
        return stated(failed(cause, "Check the node pools, and the cloud's quota and capacity."))
    if not slices:
        return skipped(f"pool {pool.name} is scaled to zero, so it has no hosts to compare")
    whole = f"{shape.hosts} hosts of {shape.chips_per_host} chips, labelled {shape.topology}"
    return passed(*(f"pool {name} has {whole}" for name in slices))


def describe_hosts(slices: Slices, pool: Pool) -> dict[str, object]:
    """Describe the hosts for the picture in a report."""
    shape = shape_of(pool)
    return {
        "pool": pool.name,
        "topology": shape.topology,
        "hosts_per_slice": shape.hosts,
        "chips_per_host": shape.chips_per_host,
        "node_pools": {
            name: {host.name: host.allocatable(names.TPU_RESOURCE) for host in hosts} for name, hosts in slices.items()
        },
    }


async def watch_hosts(probing: Probing, pool: Pool) -> Informer[Node]:
    return await probing.watch(Node, labels=host_selector(probing.cluster, pool))


def judge_live_hosts(run: Run, slices: Slices, pool: Pool) -> Judgement:
    # A twin's hosts are all new, and whole from the start.
    return judge_hosts(slices, pool, datetime.now(UTC), timedelta(0) if run.twin else _ASSEMBLY)


async def check_hosts(pool: Pool, probing: Probing) -> Outcome:
    nodes = await watch_hosts(probing, pool)

    def judge() -> Judgement:
        slices = slices_of(nodes.live, pool)
        probing.details.update(describe_hosts(slices, pool))
        return judge_live_hosts(probing.run, slices, pool)

    return await probing.wait_for(judge)
