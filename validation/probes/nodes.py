"""Judge a pool's nodes against the config."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from clouds.kube.client import selector
from clouds.kube.views import Node, Statement
from fleet.model import Pool
from fleet.shared.text import some
from validation.engine.probing import Probing
from validation.engine.waiting import Judgement, Timeout, Waiting, stated
from validation.result import Outcome, failed, passed, skipped

_YOUNG = timedelta(minutes=10)
_SCALING_DOWN = "ToBeDeletedByClusterAutoscaler"


def pool_check_id(pool: Pool) -> str:
    return f"cluster.pool-{pool.name}"


def is_scaling_down(node: Node) -> bool:
    return node.is_terminating or any(taint.key == _SCALING_DOWN for taint in node.taints)


def scale_down_time(node: Node, now: datetime) -> timedelta:
    """How long ago its removal began. The autoscaler's taint has that time as its value."""
    values = (taint.value for taint in node.taints if taint.key == _SCALING_DOWN)
    starts = [int(value) if value.isdecimal() else 0.0 for value in values]
    if node.deleted_at:
        starts.append(node.deleted_at.timestamp())
    return timedelta(seconds=max(now.timestamp() - min(starts, default=now.timestamp()), 0))


def age_of(node: Node, now: datetime) -> timedelta:
    return max(now - node.created_at, timedelta(0))


def is_starting(node: Node, pool: Pool, now: datetime) -> bool:
    """Whether it is new, and not yet Ready or still without the accelerators that its device plugin will offer."""
    waits_for_plugin = pool.accelerator is not None and node.allocatable(pool.accelerator) is None
    return age_of(node, now) < _YOUNG and (not node.is_ready or waits_for_plugin)


def trouble_of(node: Node, pool: Pool) -> str | None:
    """Why the pool's pods cannot go to this node."""
    if not node.is_ready:
        said = node.not_ready or Statement()
        return f"node {node.name} is not Ready ({said.words or 'no word from its kubelet'})"
    if node.is_cordoned:
        return f"node {node.name} is cordoned"
    expected = {toleration["key"] for toleration in pool.tolerations}
    for taint in node.taints:
        if taint.effect != "PreferNoSchedule" and taint.key not in expected:
            return f"node {node.name} has the taint {taint.key}"
    return None


def shortfall_of(node: Node, pool: Pool) -> str | None:
    """Say how many accelerators the node offers, if that is fewer than its machine type has."""
    if pool.accelerator and (count := node.offered(pool.accelerator)) < pool.accelerators_per_node:
        unit = "chips" if pool.slice else "GPUs"
        return f"node {node.name} offers {count} of {pool.accelerators_per_node} {unit} ({pool.accelerator})"
    return None


def judge_system_pool(nodes: Sequence[Node], pool: Pool, now: datetime) -> Judgement:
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


def judge_pool(nodes: Sequence[Node], pool: Pool, now: datetime) -> Judgement:
    nodes = [node for node in nodes if not is_scaling_down(node)]
    starting = [node for node in nodes if is_starting(node, pool, now)]
    settled = [node for node in nodes if node.is_ready and not is_starting(node, pool, now)]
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
    nodes = await probing.watch(Node, labels=selector(pool.selector))
    outcome = await probing.wait_for(lambda: judge_system_pool(nodes.live, pool, datetime.now(UTC)))
    # With no config, every node counts as the system pool, and the taints of other pools are no news.
    return outcome if probing.run.has_config else replace(outcome, evidence=outcome.evidence[:1])


async def check_pool(pool: Pool, probing: Probing) -> Outcome:
    nodes = await probing.watch(Node, labels=selector(pool.selector))
    return await probing.wait_for(lambda: judge_pool(nodes.live, pool, datetime.now(UTC)))
