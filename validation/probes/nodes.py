"""Judge a pool's nodes against the config."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from clouds.kube.client import selector
from clouds.kube.objects import condition, dig, is_leaving, name_of, words_of
from fleet.model import Pool
from fleet.shared.kinds import NODE, Manifest
from fleet.shared.quantity import parse_quantity
from fleet.shared.text import some
from validation.engine.probing import Probing
from validation.engine.waiting import Judgement, Timeout, Waiting, stated
from validation.result import Outcome, failed, passed, skipped

_YOUNG = timedelta(minutes=10)
_SCALING_DOWN = "ToBeDeletedByClusterAutoscaler"


def pool_check_id(pool: Pool) -> str:
    return f"cluster.pool-{pool.name}"


def is_ready(node: Manifest) -> bool:
    return condition(node, "Ready") is not None


def is_scaling_down(node: Manifest) -> bool:
    return is_leaving(node) or any(taint["key"] == _SCALING_DOWN for taint in dig(node, "spec", "taints") or ())


def scale_down_time(node: Manifest, now: datetime) -> timedelta:
    """How long ago its removal began. The autoscaler's taint has that time as its value."""
    taints = (taint for taint in dig(node, "spec", "taints") or () if taint["key"] == _SCALING_DOWN)
    starts = [int(taint["value"]) if taint.get("value", "").isdecimal() else 0.0 for taint in taints]
    if deleted := dig(node, "metadata", "deletionTimestamp"):
        starts.append(datetime.fromisoformat(deleted).timestamp())
    return timedelta(seconds=max(now.timestamp() - min(starts, default=now.timestamp()), 0))


def offered(node: Manifest, resource: str) -> int:
    return int(parse_quantity(dig(node, "status", "allocatable", resource) or 0))


def age_of(node: Manifest, now: datetime) -> timedelta:
    return max(now - datetime.fromisoformat(node["metadata"]["creationTimestamp"]), timedelta(0))


def is_starting(node: Manifest, pool: Pool, now: datetime) -> bool:
    """A new node is not Ready at first, and offers no accelerator until its device plugin has started."""
    young = age_of(node, now) < _YOUNG
    waits_for_plugin = pool.accelerator is not None and dig(node, "status", "allocatable", pool.accelerator) is None
    return young and (not is_ready(node) or waits_for_plugin)


def trouble_of(node: Manifest, pool: Pool) -> str | None:
    """Why the pool's pods cannot go to this node."""
    if not is_ready(node):
        said = condition(node, "Ready", "False") or condition(node, "Ready", "Unknown") or {}
        return f"node {name_of(node)} is not Ready ({words_of(said) or 'no word from its kubelet'})"
    if dig(node, "spec", "unschedulable"):
        return f"node {name_of(node)} is cordoned"
    expected = {toleration["key"] for toleration in pool.tolerations}
    for taint in dig(node, "spec", "taints") or ():
        if taint["effect"] != "PreferNoSchedule" and taint["key"] not in expected:
            return f"node {name_of(node)} has the taint {taint['key']}"
    return None


def shortfall_of(node: Manifest, pool: Pool) -> str | None:
    if pool.accelerator and (count := offered(node, pool.accelerator)) < pool.accelerators_per_node:
        unit = "chips" if pool.slice else "GPUs"
        return f"node {name_of(node)} offers {count} of {pool.accelerators_per_node} {unit} ({pool.accelerator})"
    return None


def judge_system_pool(nodes: Sequence[Manifest], pool: Pool, now: datetime) -> Judgement:
    troubles = [trouble for node in nodes if (trouble := trouble_of(node, pool))]
    if len(troubles) < len(nodes):
        return passed(f"{len(nodes) - len(troubles)} of {len(nodes)} system nodes take pods", *troubles[:5])
    if not nodes:
        cause = f"no node has the system pool's labels ({selector(pool.selector) or 'any'})"
        return stated(failed(cause, "Check the system pool in the cloud, or system_node_selector."))
    outcome = failed(f"no system node takes pods: {some(troubles)}", "Uncordon or repair the system nodes.")
    if any(is_starting(node, pool, now) for node in nodes):
        return Waiting("a node that is starting", Timeout.STARTING, outcome)
    return stated(outcome)


def judge_pool(nodes: Sequence[Manifest], pool: Pool, now: datetime) -> Judgement:
    nodes = [node for node in nodes if not is_scaling_down(node)]
    starting = [node for node in nodes if is_starting(node, pool, now)]
    settled = [node for node in nodes if is_ready(node) and not is_starting(node, pool, now)]
    if short := [shortfall for node in settled if (shortfall := shortfall_of(node, pool))]:
        fix = "Check the device plugin and the driver, or replace the node."
        return stated(failed(f"pool {pool.name}: {some(short)}", fix, *short[:10]))
    # One node that is cordoned for repair is no fault of the pool. All of them are.
    if len(settled) >= pool.min_nodes and any(trouble_of(node, pool) is None for node in settled):
        each = f", each with {pool.accelerators_per_node} {pool.accelerator}" if pool.accelerator else ""
        return passed(f"pool {pool.name} has {len(settled)} Ready nodes{each}")
    if not nodes and pool.min_nodes == 0:
        return skipped(f"pool {pool.name} is at zero nodes")
    troubles = [trouble for node in nodes if (trouble := trouble_of(node, pool) or shortfall_of(node, pool))]
    working = sum(trouble_of(node, pool) is None for node in settled)
    cause = f"pool {pool.name} has {working} working nodes and needs {max(pool.min_nodes, 1)}"
    fix = "Check the pool's nodes, their labels and device plugin, and the cloud's quota."
    outcome = failed(f"{cause}: {some(troubles)}" if troubles else cause, fix)
    return Waiting("a node that is starting", Timeout.STARTING, outcome) if starting else stated(outcome)


async def check_system_pool(probing: Probing) -> Outcome:
    pool = probing.cluster.system_pool
    nodes = await probing.watch(NODE, labels=selector(pool.selector))
    return await probing.wait_for(lambda: judge_system_pool(nodes.live, pool, datetime.now(UTC)))


async def check_pool(pool: Pool, probing: Probing) -> Outcome:
    nodes = await probing.watch(NODE, labels=selector(pool.selector))
    return await probing.wait_for(lambda: judge_pool(nodes.live, pool, datetime.now(UTC)))
