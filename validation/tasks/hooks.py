"""What a Pulumi stack does to its cluster between releases. Only plain JSON crosses into the process that does it."""

import asyncio
import os
from collections.abc import Mapping
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Any

from charts.catalog import SYSTEMS
from charts.plan import build_plan, upstream_steps
from charts.record import Record
from charts.steps import Release, WebhookWait
from charts.system import Pin
from clouds.errors import Unreachable
from clouds.existing import existing_endpoint
from clouds.kube.client import ApiError, Kube
from clouds.kube.helm import DamagedRelease, decode, revisions
from clouds.kube.waits import wait_until_accepted
from fleet.model import Cluster, Fleet
from fleet.resolver.resolve import resolve, with_deployed
from fleet.shared.errors import UsageError
from fleet.shared.text import one_line
from validation.deployed import read_record
from validation.guards import user_objects
from validation.guards.announcement import announce
from validation.guards.gate import complaint, stops_deploy
from validation.guards.removal import VOLUMES_CHECK, weigh_removal
from validation.guards.upgrades import Unfinished, finish_upgrade
from validation.result import Outcome, Verdict
from validation.tasks.reach import endpoint_for, run_task

# In Helm's history, this tells a stack's releases from those that someone else installed under the same name.
RELEASE_DESCRIPTION = "Deployed by Muster"
# Set to "true", this variable lets `pulumi destroy` go on although work runs, or the cluster cannot be asked.
IGNORE_WORKLOADS = "MUSTER_IGNORE_WORKLOADS"
# `muster deploy` names here the file that it has read, so that a stack cannot deploy another.
EXPECTED_CONFIG = "MUSTER_EXPECTED_CONFIG"


class Action(StrEnum):
    REMOVAL = "removal"
    WAIT = "wait"
    VALIDATE = "validate"
    TEARDOWN = "teardown"


class DeployStopped(Exception):
    """The message names the cause and the fix."""

    def __init__(self, message: str) -> None:
        super().__init__(one_line(message))


def require_context(cluster: Cluster) -> None:
    """Refuse an existing cluster whose context is not in its kubeconfig, before any other could be taken for it."""
    try:
        existing_endpoint(cluster)
    except Unreachable as error:
        raise UsageError(f"{error.cause}\n{error.fix}") from None


def describe(fleet: Fleet, cluster: Cluster, path: str) -> dict[str, Any]:
    """The config as the stack read it. A hook never reads the file again, which may have been edited since."""
    overrides = None if fleet.overrides is None else sorted(fleet.overrides)
    return {"context": fleet.context, "path": path, "overrides": overrides, "cluster": cluster.name}


def perform(action: str, config: Mapping[str, Any], subject: str = "") -> str:
    """Raise DeployStopped, or return what there is to say, which only a validation has."""
    name = config["cluster"]
    if action == Action.TEARDOWN and os.environ.get(IGNORE_WORKLOADS) == "true":
        with suppress(ApiError, Unreachable, UsageError):
            asyncio.run(_refuse_another(_fleet(config).cluster(name)))
        return ""
    try:
        fleet = _fleet(config)
        cluster = fleet.cluster(name)
        match Action(action):
            case Action.REMOVAL:
                asyncio.run(_guard(fleet, cluster))
            case Action.WAIT:
                asyncio.run(_wait(cluster, subject))
            case Action.TEARDOWN:
                asyncio.run(_refuse_another(cluster))
                asyncio.run(_refuse_busy(fleet, cluster))
            case Action.VALIDATE:
                return asyncio.run(_validate(fleet, cluster))
    except Unreachable as error:
        raise DeployStopped(f"{name} cannot be reached: {error.cause}. {error.fix}") from None
    except (ApiError, DamagedRelease, Unfinished, UsageError) as error:
        raise DeployStopped(f"Stopped at {name}: {error}") from None
    return ""


def _fleet(config: Mapping[str, Any]) -> Fleet:
    return resolve(config["context"], Path(config["path"]).absolute(), config["overrides"])


async def _validate(fleet: Fleet, cluster: Cluster) -> str:
    report = await run_task("validate", fleet, cluster)
    if stops_deploy(report, cluster.settings.validation):
        raise DeployStopped(announce(report))
    return announce(report)


async def _guard(fleet: Fleet, cluster: Cluster) -> None:
    """The gate's setting has no say here: it never lets a deploy delete users' work."""
    endpoint = await endpoint_for(cluster)
    if problem := complaint(await run_task("removal", fleet, cluster, endpoint=endpoint)):
        raise DeployStopped(problem)
    async with Kube(endpoint) as kube:
        if record := await _own_record(kube, cluster):
            await _refuse_late_removal(kube, cluster, record)


async def _own_record(kube: Kube, cluster: Cluster) -> Record | None:
    record = await read_record(kube, cluster)
    if isinstance(record, Outcome) and record.verdict == Verdict.FAILED:
        raise DeployStopped(f"Nothing was changed, since {record.cause}. Correct the kubeconfig context.")
    return record if isinstance(record, Record) else None


async def _refuse_another(cluster: Cluster) -> None:
    async with Kube(await endpoint_for(cluster)) as kube:
        await _own_record(kube, cluster)


async def _refuse_late_removal(kube: Kube, cluster: Cluster, record: Record) -> None:
    """An `up` rewrites the record first and uninstalls last, or never if it fails. Meanwhile users can go on."""
    off = (system for system in SYSTEMS if system.key not in record.systems and not cluster.enabled(system.key))
    left = [system.key for system in off if await _was_installed_by_a_stack(kube, system.pin)]
    if not left:
        return
    deployed = user_objects.Deployed.of(build_plan(with_deployed(cluster, left)).record)
    for key in left:
        outcome = await weigh_removal(kube, cluster, deployed, key)
        if outcome.verdict.is_bad:
            raise DeployStopped(f"{key} is turned off but still installed, so {outcome.cause}. {outcome.fix}")


async def _was_installed_by_a_stack(kube: Kube, pin: Pin) -> bool:
    """Any revision counts, since a failed upgrade or `helm rollback` gives the newest another description."""
    history = await revisions(kube, pin.release, pin.namespace)
    return any(decode(secret).description == RELEASE_DESCRIPTION for secret in history)


async def _refuse_busy(fleet: Fleet, cluster: Cluster) -> None:
    report = await run_task("workloads", fleet, cluster)
    if causes := [
        f"{check.cause}. {check.fix}" for check in report.checks if check.blocks and check.id != VOLUMES_CHECK
    ]:
        raise DeployStopped(
            f"Nothing was removed from {cluster.name}: {' '.join(causes)} To go on anyway, set {IGNORE_WORKLOADS}=true."
        )


async def _wait(cluster: Cluster, name: str) -> None:
    steps = upstream_steps(cluster)
    wait = next(step for step in steps if isinstance(step, WebhookWait) and step.name == name)
    release = next(step for step in reversed(steps[: steps.index(wait)]) if isinstance(step, Release))
    seconds = cluster.settings.validation.start_timeout_seconds
    async with Kube(await endpoint_for(cluster)) as kube:
        await finish_upgrade(kube, release, seconds)
        try:
            await wait_until_accepted(kube, wait.kind, wait.manifest, seconds)
        except ApiError as error:
            raise DeployStopped(
                f"The webhook of {name} did not accept a {wait.kind.kind} within {seconds} s: {error.message}. "
                f"Check the pods in {release.namespace}, and that the control plane can reach them."
            ) from None
