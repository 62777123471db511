"""Dynamic resources that act on the cluster during `pulumi up` or `destroy`, and fail it with a cause.

They are resources and not Pulumi's resource hooks, because a resource that failed is tried again by the next `up`.
Every stack's state names `HookProvider` in this module, so neither can be renamed.
"""

import json
import sys
import uuid
from collections.abc import Sequence
from typing import Any

import pulumi
from pulumi import dynamic

from charts.steps import WebhookWait
from fleet.model import Cluster, Fleet
from stacks.pulumi.target import portable
from validation.guards.announcement import opening
from validation.result import Verdict
from validation.tasks import hooks

REMOVAL_GUARD = "removal-guard"
REMOVAL_RECHECK = "removal-recheck"
TEARDOWN_GUARD = "teardown-guard"
VALIDATION = "validation"


class HookProvider(dynamic.ResourceProvider):
    """Runs in a process of its own."""

    def create(self, props: dict[str, Any]) -> dynamic.CreateResult:
        return dynamic.CreateResult(props["action"], _on_up(props))

    def update(self, _id: str, _olds: dict[str, Any], _news: dict[str, Any]) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(_on_up(_news))

    def delete(self, _id: str, _props: dict[str, Any]) -> None:
        if _props.get("action") == hooks.Action.TEARDOWN:
            _perform(_props)


def _on_up(props: dict[str, Any]) -> dict[str, Any]:
    """The hook's outputs, which are all that `delete` is given."""
    return dict(props) if props["action"] == hooks.Action.TEARDOWN else {"message": _perform(props)}


def _perform(props: dict[str, Any]) -> str:
    try:
        return hooks.perform(props["action"], json.loads(props["config"]), props.get("subject", ""))
    except hooks.DeployStopped as stop:
        # Pulumi prints whatever is raised here as a traceback. With no frames, the message is all that is left.
        sys.tracebacklimit = 0
        raise stop from None


class Hook(dynamic.Resource, module="muster", name="Hook"):
    message: pulumi.Output[str]


class Hooks:
    """The hooks of one cluster."""

    def __init__(self, fleet: Fleet, cluster: Cluster) -> None:
        # As one text, which keeps its numbers and nulls; as a secret, which keeps it out of every preview.
        self._config = pulumi.Output.secret(json.dumps(hooks.describe(fleet, cluster, portable(fleet.path))))
        # An input that differs each time makes a hook run on every `up`.
        self._run = uuid.uuid4().hex
        self._plain_pass = opening(cluster.name, Verdict.PASSED)

    def removal_guard(self, after: Sequence[pulumi.Resource]) -> Hook:
        return self._hook(REMOVAL_GUARD, after, action=hooks.Action.REMOVAL, run=self._run)

    def removal_recheck(self, after: Sequence[pulumi.Resource]) -> Hook:
        return self._hook(REMOVAL_RECHECK, after, action=hooks.Action.REMOVAL, run=self._run)

    def webhook_wait(self, wait: WebhookWait, revision: pulumi.Input[Any], after: Sequence[pulumi.Resource]) -> Hook:
        return self._hook(f"{wait.name}-webhook", after, action=hooks.Action.WAIT, subject=wait.name, revision=revision)

    def teardown_guard(self, after: Sequence[pulumi.Resource], *, protect: bool) -> Hook:
        """It acts when it is deleted, which `pulumi destroy` has to do before it can touch what it comes after."""
        return self._hook(TEARDOWN_GUARD, after, action=hooks.Action.TEARDOWN, protect=protect)

    def validation(self, after: Sequence[pulumi.Resource]) -> Hook:
        return self._hook(VALIDATION, after, action=hooks.Action.VALIDATE, run=self._run)

    def _hook(
        self, name: str, after: Sequence[pulumi.Resource], action: hooks.Action, protect: bool = False, **inputs: Any
    ) -> Hook:
        props = {"action": action.value, "config": self._config, "message": None, **inputs}
        hook = Hook(HookProvider(), name, props, pulumi.ResourceOptions(depends_on=list(after), protect=protect))
        hook.message.apply(lambda message: self._say(message, hook))
        return hook

    def _say(self, message: str | None, hook: Hook) -> None:
        if message == self._plain_pass:
            pulumi.log.info(message, hook)
        elif message:
            pulumi.log.warn(message, hook)
