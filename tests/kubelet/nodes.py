"""Put a real kubelet and containerd behind each of a twin's Node objects."""

import json
import shutil
import subprocess
from functools import partial
from pathlib import Path

from clouds.kube.client import path_of
from fleet.shared.kinds import NODE
from tests.kubelet import cgroups
from twin.cluster import kubelets
from twin.cluster.nodes import planned_nodes
from twin.cluster.workspace import Program, as_user
from twin.files import write_private
from twin.tools.conda import KUBERNETES, CondaTool

KUBELET = CondaTool("kubelet", KUBERNETES.version, "kubernetes-node", ("kubelet",))
ADDRESS = "10.200.0.1"
"""The nodes share one network namespace, which pods reach at this address."""

_HERE = Path(__file__).parent
_CNI_PLUGINS = Path("/usr/lib/cni")
_JOIN_CGROUPS = 'while [ "$1" != -- ]; do echo $$ >"$1/cgroup.procs"; shift; done; shift; exec "$@"'

_CONTAINERD = """
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = {pause_image}
restrict_oom_score_adj = true
# Its profile would be loaded for the whole machine.
disable_apparmor = true
cni = {{ bin_dir = {plugins}, conf_dir = {networks} }}

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{ BinaryName = {runc} }}
"""


def missing_programs():
    missing = [name for name in ("containerd", "runc") if not shutil.which(name, path="/usr/bin:/usr/sbin")]
    return missing + ([] if (_CNI_PLUGINS / "ptp").exists() else ["containernetworking-plugins"])


def add_address(address):
    subprocess.run(["ip", "address", "add", f"{address}/32", "dev", "lo"], check=True)


class RealNodes:
    def __init__(self, twin, images, pause_image, records, cgroup_prefix):
        self._twin = twin
        self._workspace = twin.workspace
        self._images = images
        self._pause_image = pause_image
        self._records = records
        self._cgroup_prefix = cgroup_prefix

    def take_over(self, cluster):
        """From here on, nothing but a kubelet writes a pod's status."""
        self._twin.stop_program(kubelets.KWOK.name)
        self._twin.stop_program(kubelets.EXECUTOR)
        self._workspace.in_parallel(
            partial(self._start, node, index) for index, node in enumerate(planned_nodes(cluster))
        )

    def _start(self, planned, index):
        name = planned["metadata"]["name"]
        path, api = path_of(NODE, name=name), self._workspace.api
        command = [
            *("sh", "-ec", _JOIN_CGROUPS, "sh", *cgroups.create(f"{self._cgroup_prefix}-{index}"), "--"),
            *("unshare", "--mount", "--cgroup", _HERE / "node.sh", self._containerd_config(name, index), self._images),
            *self._kubelet(name),
        ]
        env = {"CONTAINER_RECORDS": str(self._records)}
        self._workspace.run(Program(name, command, env, lambda: _is_served(api.get(path), planned)))
        # In place of a device plugin.
        chips = {resource: count for resource, count in planned["status"]["capacity"].items() if "/" in resource}
        api.patch(f"{path}/status", {"status": {"capacity": chips, "allocatable": chips}})

    def _containerd_config(self, name, index):
        home = self._workspace.home(name)
        addresses = {"type": "host-local", "subnet": f"10.244.{index}.0/24", "routes": [{"dst": "0.0.0.0/0"}]}
        network = {"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]}
        networks = write_private(home / "networks/pods.conflist", json.dumps(network)).parent
        values = {
            "pause_image": self._pause_image,
            "plugins": _CNI_PLUGINS,
            "networks": networks,
            "runc": _HERE / "runc.sh",
        }
        quoted = {key: json.dumps(str(value), ensure_ascii=False) for key, value in values.items()}
        return write_private(home / "containerd.toml", _CONTAINERD.format(**quoted))

    def _kubelet(self, name):
        home = self._workspace.home(name)
        identity = self._workspace.authority.issue(home / "tls", f"system:node:{name}", ["system:nodes"])
        config = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "clusterDNS": [ADDRESS],
            "clusterDomain": "cluster.local",
            "resolvConf": "",
            "enableServer": False,
            "healthzPort": 0,
            "cgroupDriver": "cgroupfs",
            "failCgroupV1": False,
            "failSwapOn": False,
            "oomScoreAdj": 0,
            "localStorageCapacityIsolation": False,
            "evictionHard": {"memory.available": "1Mi"},
            "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        }
        return [
            KUBELET.path(),
            f"--config={write_private(home / 'kubelet.json', json.dumps(config))}",
            f"--kubeconfig={self._workspace.write_kubeconfig(home / 'kubeconfig', as_user(identity))}",
            f"--hostname-override={name}",
            f"--node-ip={ADDRESS}",
        ]


def _is_served(node, planned):
    status = node["status"]
    is_ready = any(each["type"] == "Ready" and each["status"] == "True" for each in status["conditions"])
    has_runtime = status["nodeInfo"]["containerRuntimeVersion"].startswith("containerd://")
    return is_ready and has_runtime and node["spec"].get("taints", []) == planned["spec"]["taints"]
