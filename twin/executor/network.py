"""Cluster DNS and Service routing for executed pods, answered from the API server and nowhere else."""

import ipaddress
from collections.abc import Container
from pathlib import Path

from fleet.shared.kinds import POD, SERVICE
from twin.cluster.api import Api, Object, path_of
from twin.files import write_private
from twin.processes.ports import LOOPBACK
from twin.site import Site


def publish_route(site: Site, namespace: str, service: str, port: int) -> None:
    """Say that a program of the twin stands behind a Service."""
    write_private(_route_file(site, namespace, service), str(port))


def _route_file(site: Site, namespace: str, service: str) -> Path:
    return site.data / "routes" / f"{service}.{namespace}"


def hostname_of(pod: Object) -> str:
    return str(pod["spec"].get("hostname") or pod["metadata"]["name"])


class Network:
    """As one pod sees it."""

    def __init__(self, site: Site, pod: Object, address: str, executed: Container[str]) -> None:
        self._site = site
        self._api: Api = site.api
        self._pod = pod
        self._address = address
        self._executed = executed

    def resolve(self, name: str) -> str | None:
        """A name's address. As in a pod's search path, the pod's own namespace is tried first."""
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
        """Where a connection really goes: to another executed pod, to a program behind a Service, or nowhere."""
        if address in self._executed:
            return address, port
        for service in self._api.call("GET", path_of(SERVICE))["items"]:
            metadata, spec = service["metadata"], service["spec"]
            file = _route_file(self._site, metadata["namespace"], metadata["name"])
            if spec.get("clusterIP") == address and any(each["port"] == port for each in spec.get("ports", [])):
                return (LOOPBACK, int(file.read_text())) if file.exists() else None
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
        selector = ",".join(f"{key}={value}" for key, value in spec["selector"].items())
        for pod in self._api.call("GET", path_of(POD, namespace), labelSelector=selector)["items"]:
            is_named = not host or [pod["spec"].get("hostname"), pod["spec"].get("subdomain")] == [*host, name]
            if is_named and _is_endpoint(pod, spec):
                return str(pod["status"]["podIP"])
        return None


def _is_endpoint(pod: Object, service: Object) -> bool:
    status = pod["status"]
    ready = any(each["type"] == "Ready" and each["status"] == "True" for each in status.get("conditions", []))
    alive = status.get("podIP") and status["phase"] not in ("Succeeded", "Failed")
    return bool(alive and (ready or service.get("publishNotReadyAddresses")))
