"""The TPU check on pools of growing size, beside the time that the twin alone needs to make the same JobSet Ready.

Run it with: python -m benchmarks.tpu [SLICES:TOPOLOGY ...]
"""

import asyncio
import json
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.measuring import heading, passing, row
from charts.jobset import JOBSET
from clouds.kube.client import Kube, path_of
from clouds.kube.kubeconfig import endpoint_of
from clouds.kube.objects import name_of
from clouds.kube.views import Node
from fleet.shared.kinds import NODE, POD
from tests.support.stage import Stage, staged
from tests.support.twins import only, write_config
from validation.engine.state import Run
from validation.options import Listener, Options
from validation.systems.jobset.views import JobSet, replica_count
from validation.tpu.allocation import Allocation, Usage
from validation.tpu.hosts import Slices, faults_of, host_selector, slices_of
from validation.tpu.jobsets import SLICE_JOB, slice_jobset, waiting_pod

SIZES = ("1:16x16", "4:16x16", "16:16x16")
MOST_SHARE = 0.1
PATIENCE_SECONDS = 300


@dataclass(frozen=True)
class Figures:
    hosts: int
    alone: float
    # From the start of the run to its seeing every slice Ready.
    checked: float
    # With Python's start, and the wait until every pod has gone.
    command: float
    peak_mb: float

    @property
    def share(self) -> float:
        return self.checked / self.alone - 1


def context_of(size: str) -> dict[str, Any]:
    slices, _, topology = size.partition(":")
    pool = {"zone": "us-east5-a", "machine_type": "ct6e-standard-4t", "topology": topology, "slices": int(slices)}
    return {**only(), "node_pools": {"v6e": pool}}


async def settled_slices(kube: Kube, stage: Stage) -> Slices:
    """New nodes are tainted at first. Counting that wait as the cluster's own time would flatter the check."""
    pool = stage.cluster.tpu_pools[0]
    while True:
        slices = slices_of(map(Node, await kube.list(NODE, labels=host_selector(stage.cluster, pool))), pool)
        if not any(faults_of(name, hosts, pool) for name, hosts in slices.items()):
            return slices
        await asyncio.sleep(1)


async def seconds_alone(stage: Stage) -> float:
    """Nothing is watched, and only the JobSet's status is read."""
    pool = stage.cluster.tpu_pools[0]
    async with Kube(endpoint_of(stage.twin.kubeconfig)) as kube, asyncio.timeout(PATIENCE_SECONDS):
        run = Run(kube, stage.plan, Options(), Listener())
        slices = await settled_slices(kube, stage)
        allocation = Allocation(pool, Usage.of(pool, slices, ()), len(slices), waking=0)
        manifest = slice_jobset(run, allocation, waiting_pod(run, allocation))
        manifest["spec"]["suspend"] = False
        began = time.perf_counter()
        live = created = await kube.create(JOBSET, manifest)
        while replica_count(JobSet(live), SLICE_JOB, "ready") != allocation.replicas:
            await asyncio.sleep(0.1)
            live = await kube.request("GET", path_of(JOBSET, run.targets.tpu_namespace, name_of(created)))
        seconds = time.perf_counter() - began
        await kube.delete(JOBSET, created)
        pods = path_of(POD, run.targets.tpu_namespace)
        while (await kube.request("GET", pods, params={"limit": "1"}))["items"]:  # noqa: ASYNC110
            await asyncio.sleep(0.5)
    return seconds


def measure(first: Stage, size: str) -> Figures:
    stage = Stage(write_config(first.config.parent, context_of(size)), first.twin)
    stage.twin.apply(stage.plan)
    alone = asyncio.run(seconds_alone(stage))
    measured = passing("validate", "--twin", "--only", "tpu", "--config", stage.config, "--json")
    checks = {check["id"]: check for check in json.loads(measured.output)["clusters"][0]["checks"]}
    checked = checks["tpu.ready-v6e"]["timeline"]["ran"]
    return Figures(stage.cluster.tpu_pools[0].max_nodes, alone, checked, measured.seconds, measured.peak_mb)


def main(sizes: list[str]) -> None:
    print("| hosts | cluster alone | until Ready is seen | added | whole command | per host | peak memory | per host |")
    print("|---" * 8 + "|")
    results = []
    with tempfile.TemporaryDirectory() as folder, staged(Path(folder), context_of(sizes[0])) as stage:
        for size in sizes:
            results.append(each := measure(stage, size))
            times = f"{each.alone:.1f} s | {each.checked:.1f} s | {each.share:+.0%} | {each.command:.1f} s"
            memory = f"{each.peak_mb:.0f} MB | {each.peak_mb / each.hosts:.2f} MB"
            print(f"| {each.hosts:,} | {times} | {1000 * each.command / each.hosts:.0f} ms | {memory} |", flush=True)

    # Against the next smaller size, where the fixed costs hide the least.
    smaller, largest = results[max(len(results) - 2, 0)], results[-1]
    hosts = largest.hosts / smaller.hosts
    growth = {"time": largest.command / smaller.command, "memory": largest.peak_mb / smaller.peak_mb}
    print()
    heading()
    for name, factor in growth.items():
        title = f"{name}, from {smaller.hosts:,} to {largest.hosts:,} hosts"
        row(title, f"{factor:.1f} times", f"at most {hosts:g} times", factor <= hosts)
    met = largest.share <= MOST_SHARE
    row(f"time added at {largest.hosts:,} hosts", f"{largest.share:+.0%}", f"at most {MOST_SHARE:.0%}", met)


if __name__ == "__main__":
    main(sys.argv[1:] or list(SIZES))
