"""Tell from its nodes which TPU pools a cluster has, and where probes can run."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from clouds.kube.objects import dig, labels_of
from fleet import names
from fleet.model import NodeGroup, Pool, Taint
from fleet.settings.pools import PoolSettings
from fleet.shared.kinds import Manifest
from fleet.tables.machines import find_machine
from fleet.tables.tpu import slice_shape
from validation.probes.nodes import is_ready, offered
from validation.result import Outcome, skipped, unproven
from validation.tpu.hosts import slices_of

LINUX = {names.OS_LABEL: "linux"}

_MOST_HOSTS = 50
_SHAPE = (names.INSTANCE_TYPE_LABEL, names.TPU_TOPOLOGY_LABEL)
# Taints that tell of trouble, and not of whom a pool is for.
_TROUBLE = re.compile(r"node\.(cloudprovider\.)?kubernetes\.io/")


def takes_pods(node: Manifest) -> bool:
    return is_ready(node) and not dig(node, "spec", "unschedulable")


def probe_hosts(nodes: Sequence[Manifest]) -> tuple[str, ...]:
    """Nodes that are up now. No autoscaler adds a node for a pod that is tied to these."""
    usable = [
        node
        for node in nodes
        if takes_pods(node)
        and LINUX.items() <= labels_of(node).items()
        and all(taint["effect"] == "PreferNoSchedule" for taint in dig(node, "spec", "taints") or ())
    ]
    plain = [node for node in usable if not offered(node, names.GPU_RESOURCE) + offered(node, names.TPU_RESOURCE)]
    hosts = (labels_of(node).get(names.HOSTNAME_LABEL) for node in plain or usable)
    return tuple(filter(None, hosts))[:_MOST_HOSTS]


def tpu_pools(nodes: Sequence[Manifest]) -> dict[str, Pool | Outcome]:
    """Node pools of one shape make one pool, since a JobSet may go to any of them."""
    marks = {names.TPU_ACCELERATOR_LABEL, names.TPU_TOPOLOGY_LABEL}
    hosts = [node for node in nodes if marks & labels_of(node).keys() or offered(node, names.TPU_RESOURCE)]
    by_shape: dict[tuple[str, ...], dict[str, list[Manifest]]] = defaultdict(dict)
    for name, members in slices_of(hosts).items():
        by_shape[tuple(_usual(members, key) for key in _SHAPE)][name] = members

    pools = {}
    for (machine, topology), slices in by_shape.items():
        # Where Muster has named the pools, the same names let an audit and a validation take turns on them.
        given = {name: _usual(members, names.POOL_LABEL) for name, members in slices.items()}
        if all(re.fullmatch(r"[a-z][-a-z0-9]*", label) and label not in pools for label in given.values()):
            for label in dict.fromkeys(given.values()):
                own = {name: members for name, members in slices.items() if given[name] == label}
                pools[label] = _pool(label, machine, topology, own, {names.POOL_LABEL: label})
        else:
            label = re.sub(r"[^a-z0-9]+", "-", f"{machine}-{topology}".lower()).strip("-") or "unlabelled"
            pools[label] = _pool(label, machine, topology, slices, {names.INSTANCE_TYPE_LABEL: machine})
    return pools


def _usual(nodes: Sequence[Manifest], label: str) -> str:
    """What most of them have. The check of the hosts names the others."""
    return Counter(labels_of(node).get(label, "") for node in nodes).most_common(1)[0][0]


def _pool(
    name: str, machine_type: str, topology: str, slices: Mapping[str, Sequence[Manifest]], selector: Mapping[str, str]
) -> Pool | Outcome:
    machine = find_machine(machine_type)
    shape = slice_shape(machine, topology) if machine and machine.tpu_chips else None
    if machine is None or shape is None or "" in slices:
        cause = f'Muster knows no GKE node pool of machine type "{machine_type}" and topology "{topology}"'
        return unproven(cause, "Check the labels of these nodes, or leave TPUs out with --only.")
    if not shape.multi_host and any(len(members) > 1 for members in slices.values()):
        return skipped(f"each host of {name} is a slice of its own, which cannot be split")
    shared = (set.intersection(*map(_taints, members)) for members in slices.values())
    taints = tuple(sorted(set.union(*shared), key=repr))
    labels = {**selector, names.TPU_ACCELERATOR_LABEL: machine.tpu_type, names.TPU_TOPOLOGY_LABEL: topology}
    groups = tuple(NodeGroup(group, 0, shape.hosts, labels, taints, {}, ()) for group in slices)
    settings = PoolSettings.model_construct(machine_type=machine_type, topology=topology, slices=len(slices))
    return Pool(name, machine, settings, groups, labels, shape)


def _taints(node: Manifest) -> set[Taint]:
    taints = dig(node, "spec", "taints") or ()
    return {
        Taint(each["key"], each.get("value", ""), each["effect"]) for each in taints if not _TROUBLE.match(each["key"])
    }
