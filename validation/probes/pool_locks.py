"""Runs take turns on an accelerator pool."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress

from charts.jobset import JOBSET
from clouds.errors import Unreachable
from clouds.kube.client import ApiError, path_of
from clouds.kube.objects import UNFINISHED_PODS, name_of
from fleet.model import Pool
from fleet.shared.kinds import LEASE, POD, Kind, Manifest
from validation.engine.informer import Informer
from validation.engine.liveness import abandoned
from validation.engine.probing import Probing
from validation.engine.waiting import Judgement, Timeout, Waiting
from validation.probes.leftovers import TURN_PREFIX, was_made_by_a_run
from validation.probes.neighbours import TURN_LABEL, is_probe, users_of
from validation.probes.pods import node_of
from validation.result import passed, unproven


@asynccontextmanager
async def until_done(probing: Probing, kind: Kind, manifest: Manifest) -> AsyncIterator[Manifest]:
    """An object that goes as soon as it has served, and not when the slowest check of the run is done."""
    created = await probing.create(kind, manifest)
    try:
        yield created
    finally:
        await _give_back(probing, created)


@asynccontextmanager
async def turn_on(probing: Probing, pool: Pool, leases: str, places: Sequence[tuple[Kind, str]]) -> AsyncIterator[None]:
    """Be the only probe on the pool. `leases` is a namespace, and `places` are where such probes are created."""

    # The Lease keeps other runs away, and the lock this run's other checks.
    async with probing.run.locks["turn", pool.name]:
        lease = await _take_lease(probing, pool, leases, places)
        try:
            await await_departure(probing, pool)
            yield
        finally:
            await _give_back(probing, lease)


async def take_turn(probing: Probing, pool: Pool) -> Manifest:
    """For work on a TPU pool that is none of its checks. The caller gives the Lease back through the run's ledger."""
    targets = probing.run.targets
    lease = await _take_lease(probing, pool, targets.turns, [(JOBSET, targets.tpu)])
    await await_departure(probing, pool)
    return lease


async def await_departure(probing: Probing, pool: Pool) -> None:
    """The pods of an earlier probe outlive it, and hold their accelerators until they are gone."""
    query = {"labelSelector": f"{TURN_LABEL}={pool.name}", "fieldSelector": UNFINISHED_PODS, "limit": "1"}

    async def attempt() -> Judgement:
        return _judge_departed((await probing.run.kube.request("GET", path_of(POD), params=query))["items"], pool)

    await probing.poll(attempt)


async def training_on(probing: Probing, pool: Pool, nodes: Informer) -> list[Manifest]:
    """As `users_of`, once the pods of other probes have left the nodes. They must not make the pool look busy."""
    users: list[Manifest] = []

    async def attempt() -> Judgement:
        users[:] = await users_of(probing.run.kube, pool, set(map(name_of, nodes.live)))
        return _judge_departed((pod for pod in users if node_of(pod) and is_probe(pod)), pool)

    await probing.poll(attempt)
    return users


def _judge_departed(pods: Iterable[Manifest], pool: Pool) -> Judgement:
    for pod in pods:
        cause = f"pod {name_of(pod)} of an earlier probe does not leave pool {pool.name}"
        outcome = unproven(cause, "Check its node, and run `muster clean`.")
        return Waiting("an earlier probe's pods to leave", Timeout.STARTING, outcome)
    return passed()


async def _take_lease(probing: Probing, pool: Pool, namespace: str, places: Sequence[tuple[Kind, str]]) -> Manifest:
    run, taken = probing.run, []

    async def attempt() -> Judgement:
        try:
            taken.append(await run.inventory.create(LEASE, LEASE(f"{TURN_PREFIX}{pool.name}", namespace, spec={})))
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
            for kind, item in await abandoned(run, [*places, (LEASE, namespace)]):
                if was_made_by_a_run(item):
                    await run.kube.delete(kind, item)
            outcome = unproven(f"another run has been using pool {pool.name} all the while", "Run again later.")
            return Waiting("another run's turn on the pool", Timeout.CAPACITY, outcome)
        return passed()

    await probing.poll(attempt)
    return taken[0]


async def _give_back(probing: Probing, item: Manifest) -> None:
    # The run's cleanup tries again, and reports what stays.
    with suppress(ApiError, Unreachable):
        await probing.run.inventory.remove(item)
