"""Node objects with the labels, taints and capacity of the configured pools, each pool at its full size."""

import hashlib
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

from clouds.kube.client import path_of
from fleet.model import Cluster
from fleet.names import HOSTNAME_LABEL, OS_LABEL
from fleet.shared.kinds import NODE, Manifest
from twin.cluster.api import Api, location, now
from twin.tools.conda import KUBERNETES

_SHAPE = "muster/twin-shape"
_WRITERS = 8


def planned_nodes(cluster: Cluster) -> Iterator[Manifest]:
    for pool in cluster.pools:
        for group in pool.groups:
            for index in range(group.max_nodes):
                name = f"{group.name}-{index}"
                node = NODE(name, spec={"taints": [asdict(taint) for taint in group.node_taints]})
                node["metadata"]["labels"] = {
                    OS_LABEL: "linux",
                    "kubernetes.io/arch": "amd64",
                    **group.node_labels,
                    HOSTNAME_LABEL: name,
                }
                node["status"] = {"capacity": pool.node_resources, "allocatable": pool.node_resources}
                shape = hashlib.sha256(json.dumps(node, sort_keys=True).encode()).hexdigest()[:16]
                node["metadata"]["annotations"] = {_SHAPE: shape}
                yield node


def sync(api: Api, cluster: Cluster) -> None:
    """Create the missing nodes, and replace or remove ours that the config has changed. Others are left alone."""
    planned = {node["metadata"]["name"]: node for node in planned_nodes(cluster)}
    stale = []
    for live in api.call("GET", path_of(NODE))["items"]:
        name = live["metadata"]["name"]
        if _shape(live) is None or (name in planned and _shape(live) == _shape(planned[name])):
            planned.pop(name, None)
        else:
            stale.append(location(NODE(name)))
    with ThreadPoolExecutor(_WRITERS) as writers:
        list(writers.map(api.delete, stale))
        list(writers.map(api.create, map(_with_ready_status, planned.values())))


def _shape(node: Manifest) -> str | None:
    shape: str | None = node["metadata"].get("annotations", {}).get(_SHAPE)
    return shape


def _with_ready_status(node: Manifest) -> Manifest:
    condition = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
    node["status"] |= {
        "conditions": [{**condition, "lastHeartbeatTime": now(), "lastTransitionTime": now()}],
        "nodeInfo": {"kubeletVersion": f"v{KUBERNETES.version}", "operatingSystem": "linux"},
    }
    return node
