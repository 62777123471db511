"""Decide which slices of a pool a probe may use."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from clouds.kube.views import Pod
from fleet.model import Pool
from fleet.settings.pools import Capacity
from fleet.settings.validation import ValidationSettings
from validation.probes.neighbours import waits_for
from validation.result import Outcome, skipped, unproven
from validation.systems.catalog import SCHEDULERS
from validation.tpu.hosts import Slices


@dataclass(frozen=True)
class Usage:
    """A pool as it was when the probe got its lock."""

    slices: Slices
    # The pods of others that hold its chips.
    holders: Sequence[Pod]
    # The slices that those are on.
    busy: frozenset[str]
    # How many jobs have no node yet and could get one here. A slice is left for each.
    queued_jobs: int
    # How long the newest of those has waited for nodes. Waiting for quota says nothing about the pool.
    queued_seconds: float = 0

    @classmethod
    def of(cls, pool: Pool, slices: Slices, users: Sequence[Pod]) -> "Usage":
        holders = [pod for pod in users if pod.node]
        held = {pod.node for pod in holders}
        busy = frozenset(name for name, hosts in slices.items() if any(host.name in held for host in hosts))
        waiting = [pod for pod in users if waits_for(pod, pool, slices)]
        jobs = set(map(_job_of, waiting)) - set(map(_job_of, holders))
        lacking_nodes = [pod for pod in waiting if not _waits_for_quota(pod, slices)]
        return cls(slices, holders, busy, len(jobs), min(map(_age, lacking_nodes), default=0))

    @property
    def idle(self) -> frozenset[str]:
        return frozenset(self.slices) - self.busy

    @property
    def taken(self) -> int:
        return len(self.busy) + self.queued_jobs


@dataclass(frozen=True)
class Allocation:
    """The slices of a pool that the probe is to use."""

    pool: Pool
    usage: Usage
    replicas: int
    # How many of them have to be woken first.
    waking: int

    @property
    def needs_request(self) -> bool:
        return self.waking > 0 and self.pool.settings.capacity == Capacity.QUEUED


def allocate_slices(
    pool: Pool, usage: Usage, settings: ValidationSettings, most: int | None = None
) -> Allocation | Outcome:
    asleep = max(len(pool.groups) - len(usage.slices), 0) if pool.name in settings.wake_pools else 0
    free = max(len(usage.slices) - usage.taken, 0)
    replicas = len(usage.slices) + asleep - usage.taken
    if pool.settings.capacity == Capacity.QUEUED:
        # One request brings one slice, and every pod of the JobSet has to name that request.
        replicas = free or min(replicas, 1)
    replicas = min(replicas, most or replicas)
    if replicas > 0:
        return Allocation(pool, usage, replicas, max(replicas - free, 0))
    if not usage.busy and usage.queued_seconds > settings.capacity_timeout_seconds:
        cause = f"work has waited {usage.queued_seconds / 60:.0f} minutes for pool {pool.name}, and none runs there"
        return unproven(cause, "See why those pods are Pending: the pool may be unable to get its nodes.")
    if usage.slices or asleep:
        cause = f"every slice of pool {pool.name} is in use or awaited, and a probe never disturbs training"
        return not_probed(cause, "Run again when a slice is free.", settings)
    fix = f"Add {pool.name} to validation.wake_pools to have it woken, at the cost of its nodes."
    return not_probed(f"pool {pool.name} is scaled to zero and is not in validation.wake_pools", fix, settings)


def lost_slice(allocation: Allocation, now: Usage) -> str | None:
    """Say how the probe has lost a slice since it was allocated, if it has."""
    pool = allocation.pool
    if now.busy - allocation.usage.busy:
        return f"training took a slice of pool {pool.name} first, and a probe never disturbs training"
    if allocation.usage.idle - now.idle and len(now.slices) >= pool.settings.min_slices:
        return f"an idle slice of pool {pool.name} was scaled down just as the probe came"
    return None


def not_probed(cause: str, fix: str, settings: ValidationSettings) -> Outcome:
    if settings.tpu.require_probe:
        return unproven(cause, f"{fix} With validation.tpu.require_probe off, this would be a skip.")
    return skipped(cause, fix)


def _waits_for_quota(pod: Pod, slices: Slices) -> bool:
    return any(scheduler.waits_for_quota(pod, pool_has_nodes=bool(slices)) for scheduler in SCHEDULERS.values())


def _age(pod: Pod) -> float:
    return (datetime.now(UTC) - pod.created_at).total_seconds()


def _job_of(pod: Pod) -> str:
    return min(pod.owner_uids, default=pod.uid)
