"""Ask Pulumi how the cloud differs from its state, without writing that state. These calls block."""

import json
import os
import signal
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from clouds.drift import RefreshPreview, StrayStack
from clouds.errors import Unreachable
from clouds.programs.finding import find_program, require_pulumi_project
from clouds.programs.pulumi import PLAIN, stacks_in
from clouds.programs.runner import ProgramFailed, cause_in, start
from fleet.cloud import DeployTool
from fleet.model import Cluster, Fleet
from fleet.names import CLOUD_PREFIX

_POLL_SECONDS = 0.2
_FIX = "Check the backend with `pulumi whoami -v`, and the cloud credentials."


def read_stack(cluster: Cluster, stop: threading.Event) -> RefreshPreview | None:
    stack = cluster.cloud_name
    if _stack_sizes(cluster.folder, stop).get(stack, 0) == 0:
        return None
    return RefreshPreview(stack, refresh_preview(cluster.folder, stack, stop))


def stray_stacks(fleet: Fleet, cluster: Cluster, stop: threading.Event) -> Iterator[StrayStack]:
    declared = {each.cloud_name for each in fleet.clusters if each.cloud.tool == DeployTool.PULUMI}
    for name, size in _stack_sizes(cluster.folder, stop).items():
        # A destroyed stack stays, empty.
        if name.startswith(CLOUD_PREFIX) and name not in declared and size != 0:
            fix = f"Put its cluster back in the config, or run: pulumi destroy --stack {name}"
            yield StrayStack(name, "present", fix)


def _stack_sizes(folder: Path, stop: threading.Event) -> dict[str, int | None]:
    """The number of resources in each stack of the project, where the backend tells."""
    try:
        return stacks_in(_ask(folder, stop, "stack", "ls"))
    except ProgramFailed as error:
        raise Unreachable(str(error), _FIX) from None


def refresh_preview(folder: Path, stack: str, stop: threading.Event) -> dict[str, Any]:
    """Preview a refresh, and return Pulumi's digest of it, in which secrets are masked."""
    digest = _digest_in(_ask(folder, stop, "refresh", "--preview-only", "--stack", stack))
    if not digest.get("changeSummary"):
        raise Unreachable("pulumi refresh did not print what it had compared", _FIX)
    return digest


def _ask(folder: Path, stop: threading.Event, *arguments: str) -> str:
    program = find_program("pulumi", folder)
    require_pulumi_project(folder)
    try:
        process = start([program, *arguments, "--json", *PLAIN], folder, {}, subprocess.PIPE)
    except ProgramFailed as error:
        raise Unreachable(str(error), _FIX) from None
    output, errors = _wait(process, stop)
    if process.returncode != 0:
        # With --json, a provider's complaint is in the digest and not on standard error.
        diagnostics = _digest_in(output).get("diagnostics", ())
        said = [*(each["message"] for each in diagnostics if each.get("severity") == "error"), *errors.splitlines()]
        raise Unreachable(f"pulumi {arguments[0]} ended with code {process.returncode}: {cause_in(said)}", _FIX)
    return output


def _digest_in(output: str) -> dict[str, Any]:
    try:
        digest = json.loads(output)
    except ValueError:
        return {}
    return digest if isinstance(digest, dict) else {}


def _wait(process: "subprocess.Popen[str]", stop: threading.Event) -> tuple[str, str]:
    while True:
        try:
            return process.communicate(timeout=_POLL_SECONDS)
        except subprocess.TimeoutExpired:
            if stop.is_set():
                # A preview has no state to save.
                os.killpg(process.pid, signal.SIGTERM)
                return process.communicate()
