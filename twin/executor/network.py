"""Cluster DNS and Service routing for executed pods, answered from the API server and nowhere else."""

import ipaddress
from collections.abc import Container

from clouds.kube.client import path_of, selector
from clouds.kube.objects import condition
from fleet.shared.kinds import POD, SERVICE, Manifest
from twin.cluster.api import Api
from twin.cluster.executor_settings import routed_port
from twin.cluster.workspace import Workspace
from twin.processes.ports import LOOPBACK


def hostname_of(pod: Manifest) -> str:
    return str(pod["spec"].get("hostname") or pod["metadata"]["name"])


class Network:
    """The cluster's names and addresses, as one pod sees them."""

    def __init__(self, workspace: Workspace, pod: Manifest, address: str, executed: Container[str]) -> None:
        self._workspace = workspace
        self._api: Api = workspace.api
        self._pod = pod
        self._address = address
        self._executed = executed

    def resolve(self, name: str) -> str | None:
        """Return a name's address. As in a pod's search path, the pod's own namespace is tried first."""
        name = name.lower().rstrip(".")
        if name in (hostname_of(self._pod), "localhost"):
            return self._address
        try:
            return str(ipaddress.IPv4Address(name))
        except ValueError:
            pass
        relative = name.removesuffix(".cluster.local").removesuffix(".svc")
        labels = relative.split(".")
        if not all(label.replace("-", "").isalnum() and label.isascii() for label in labels):
            return None
        searches = [[*labels, self._pod["metadata"]["namespace"]], labels] if relative == name else [labels]
        return next((found for search in searches if (found := self._look_up(search))), None)

    def route(self, address: str, port: int) -> tuple[str, int] | None:
        """Return where a connection goes: to another executed pod, to a program behind a Service, or nowhere."""
        if address in self._executed:
            return address, port
        for service in self._api.call("GET", path_of(SERVICE))["items"]:
            metadata, spec = service["metadata"], service["spec"]
            if spec.get("clusterIP") == address and any(each["port"] == port for each in spec.get("ports", [])):
                local_port = routed_port(self._workspace, metadata["namespace"], metadata["name"])
                return (LOOPBACK, local_port) if local_port else None
        return None

    def _look_up(self, labels: list[str]) -> str | None:
        if len(labels) not in (2, 3):
            return None
        *host, name, namespace = labels
        spec = (self._api.get(path_of(SERVICE, namespace, name)) or {}).get("spec", {})
        if spec.get("clusterIP") != "None":
            return None if host else spec.get("clusterIP")
        if not spec.get("selector"):
            return None
        for pod in self._api.call("GET", path_of(POD, namespace), labelSelector=selector(spec["selector"]))["items"]:
            is_named = not host or [pod["spec"].get("hostname"), pod["spec"].get("subdomain")] == [*host, name]
            if is_named and _is_endpoint(pod, spec):
                return str(pod["status"]["podIP"])
        return None


def _is_endpoint(pod: Manifest, service: Manifest) -> bool:
    status = pod["status"]
    alive = status.get("podIP") and status["phase"] not in ("Succeeded", "Failed")
    return bool(alive and (condition(pod, "Ready") or service.get("publishNotReadyAddresses")))
