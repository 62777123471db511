"""TPU slices on their node pools, put together from the details of the `tpu.` checks."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from validation.reports.digest import STATES, state_of, worst
from validation.result import Check


@dataclass(frozen=True)
class Host:
    name: str
    chips: str
    # Whether it offers other than the chips of its machine type.
    short: bool
    # The number of the probe's slice that has a pod here.
    slice: int | None


@dataclass(frozen=True)
class NodePool:
    name: str
    hosts: list[Host]
    missing: int
    busy: bool
    slices: list[int]
    # Whether one of those slices is also on another node pool.
    split: bool

    @property
    def short(self) -> int:
        return sum(host.short for host in self.hosts)

    @property
    def columns(self) -> int:
        """The number of columns: a power of two that makes the grid of hosts about square."""
        return int(2 ** math.ceil(math.log2(max(len(self.hosts) + self.missing, 1)) / 2))


@dataclass(frozen=True)
class PoolPicture:
    name: str
    state: str
    topology: str
    hosts_per_slice: int
    chips_per_host: int
    chips_exercised: bool
    node_pools: list[NodePool]


def pictures_of(checks: Iterable[Check]) -> dict[str, PoolPicture]:
    """Build a picture of each configured pool, by the pool's name."""
    by_pool = defaultdict(list)
    for check in checks:
        if check.group == "tpu" and "pool" in check.details:
            by_pool[check.details["pool"]].append(check)
    return {name: _picture(name, its) for name, its in by_pool.items()}


def _picture(name: str, checks: Sequence[Check]) -> PoolPicture:
    # Where several checks placed slices, the placement that went wrong is the one to show.
    facts: dict[str, Any] = {}
    for check in sorted(checks, key=lambda check: -STATES.index(state_of(check))):
        facts |= {key: value for key, value in check.details.items() if value}
    slices: Mapping[str, Sequence[str]] = facts.get("slices", {})
    slice_of = {host: number for number, each in enumerate(sorted(slices, key=_natural)) for host in slices[each]}
    hosts_per_slice, chips = facts.get("hosts_per_slice", 0), facts.get("chips_per_host", 0)
    listed: Mapping[str, Mapping[str, object]] = facts.get("node_pools", {})

    pools_of_slice = defaultdict(set)
    for pool, hosts in listed.items():
        for host in hosts.keys() & slice_of.keys():
            pools_of_slice[slice_of[host]].add(pool)

    def listed_pool(pool: str) -> NodePool:
        offers = {host: str(listed[pool][host] or 0) for host in sorted(listed[pool], key=_natural)}
        hosts = [Host(host, offer, offer != str(chips), slice_of.get(host)) for host, offer in offers.items()]
        numbers = sorted(number for number, pools in pools_of_slice.items() if pool in pools)
        split = any(len(pools_of_slice[number]) > 1 for number in numbers)
        missing = max(hosts_per_slice - len(hosts), 0)
        return NodePool(pool or "no node pool", hosts, missing, pool in facts.get("busy", ()), numbers, split)

    # The hosts of a pool that the probe woke came after the listing.
    known = {host for hosts in listed.values() for host in hosts}
    woken = defaultdict(list)
    for host in sorted(slice_of.keys() - known, key=_natural):
        woken[slice_of[host]].append(Host(host, "", short=False, slice=slice_of[host]))
    node_pools = [
        *map(listed_pool, sorted(listed, key=_natural)),
        *(NodePool("new hosts", hosts, 0, False, [number], False) for number, hosts in sorted(woken.items())),
    ]
    exercised = bool(facts.get("chips_exercised"))
    return PoolPicture(name, worst(checks), facts.get("topology", ""), hosts_per_slice, chips, exercised, node_pools)


def _natural(name: str) -> list[object]:
    """Return a sort key by which slice-10 comes after slice-9."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split("([0-9]+)", name))]
