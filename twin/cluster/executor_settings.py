"""What the rest of a twin tells its executor. That is another process, so the settings are files."""

from enum import StrEnum
from pathlib import Path

from twin.cluster.workspace import Workspace
from twin.files import write_private


class PodMode(StrEnum):
    """A switch that makes the twin's nodes misbehave, to see what validation says about it."""

    NORMAL = "normal"
    PRETEND = "pretend"
    """Probe pods are marked Succeeded, and nothing runs."""
    UNPULLABLE = "unpullable"
    """No image can be pulled."""


def current_mode(workspace: Workspace) -> PodMode:
    try:
        return PodMode((workspace.data / "pod-mode").read_text())
    except FileNotFoundError:
        return PodMode.NORMAL


def set_mode(workspace: Workspace, mode: PodMode) -> None:
    write_private(workspace.data / "pod-mode", mode.value)


def publish_route(workspace: Workspace, namespace: str, service: str, port: int) -> None:
    """Send the connections of executed pods to a Service on to a loopback port, where a program of the twin listens."""
    write_private(_route_file(workspace, namespace, service), str(port))


def routed_port(workspace: Workspace, namespace: str, service: str) -> int | None:
    file = _route_file(workspace, namespace, service)
    return int(file.read_text()) if file.exists() else None


def override_variable(workspace: Workspace, name: str, value: str) -> None:
    """Give an environment variable this value in every executed pod that sets it."""
    write_private(workspace.data / "variables" / name, value)


def overridden_variables(workspace: Workspace) -> dict[str, str]:
    return {file.name: file.read_text() for file in (workspace.data / "variables").glob("[!.]*")}


def _route_file(workspace: Workspace, namespace: str, service: str) -> Path:
    return workspace.data / "routes" / f"{service}.{namespace}"
