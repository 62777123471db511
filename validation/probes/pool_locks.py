"""Lock an accelerator pool, so that only one probe at a time is on it."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress

from clouds.errors import Unreachable
from clouds.kube.client import ApiError, path_of
from clouds.kube.objects import UNFINISHED_PODS
from clouds.kube.views import Node, Pod, Resource
from fleet.model import Pool
from fleet.shared.kinds import LEASE, POD, Kind, Manifest
from validation.engine.fixes import CLEAN_COMMAND
from validation.engine.informer import Informer
from validation.engine.probing import Probing
from validation.engine.waiting import Judgement, Timeout, Waiting
from validation.probes.leftovers import LOCK_PREFIX, Place, find_leftovers
from validation.probes.neighbours import LOCK_LABEL, is_probe, users_of
from validation.result import Fix, passed, unproven


@asynccontextmanager
async def until_done(probing: Probing, kind: Kind, manifest: Manifest) -> AsyncIterator[Resource]:
    """Create an object that goes as soon as it has served, and not when the slowest check of the run is done."""
    created = await probing.create(kind, manifest)
    try:
        yield created
    finally:
        await _release(probing, created)


@asynccontextmanager
async def lock_pool(probing: Probing, pool: Pool, namespace: str, places: Sequence[Place]) -> AsyncIterator[None]:
    """Be the only probe on the pool. The lock is a Lease in `namespace`, and `places` are where such probes go."""
    # The Lease keeps other runs away, and the local lock this run's other checks.
    async with probing.run.locks["pool", pool.name]:
        lease = await _acquire(probing, pool, namespace, places)
        try:
            await wait_for_earlier_probes(probing, pool)
            yield
        finally:
            await _release(probing, lease)


async def wait_for_earlier_probes(probing: Probing, pool: Pool) -> None:
    """Wait until the pods of earlier probes are gone. They outlive their probe, and hold accelerators until then."""
    query = {"labelSelector": f"{LOCK_LABEL}={pool.name}", "fieldSelector": UNFINISHED_PODS, "limit": "1"}

    async def attempt() -> Judgement:
        page = await probing.run.kube.request("GET", path_of(POD), params=query)
        return _judge_gone(map(Pod, page["items"]), pool)

    await probing.poll(attempt)


async def training_on(probing: Probing, pool: Pool, nodes: Informer[Node]) -> list[Pod]:
    """List the pool's users, once the pods of other probes have left its nodes. Those must not make it look busy."""
    users: list[Pod] = []

    async def attempt() -> Judgement:
        users[:] = await users_of(probing.run.kube, pool, {node.name for node in nodes.live})
        return _judge_gone((pod for pod in users if pod.node and is_probe(pod)), pool)

    await probing.poll(attempt)
    return users


def _judge_gone(pods: Iterable[Pod], pool: Pool) -> Judgement:
    for pod in pods:
        cause = f"pod {pod.name} of an earlier probe does not leave pool {pool.name}"
        outcome = unproven(cause, Fix.join("Check its node, and run ", CLEAN_COMMAND, "."))
        return Waiting("an earlier probe's pods to leave", Timeout.STARTING, outcome)
    return passed()


async def _acquire(probing: Probing, pool: Pool, namespace: str, places: Sequence[Place]) -> Resource:
    """Create the pool's Lease. If a dead run holds it, remove that run's Lease and probes first."""
    run, taken = probing.run, []

    async def attempt() -> Judgement:
        try:
            taken.append(await run.inventory.create(LEASE, LEASE(f"{LOCK_PREFIX}{pool.name}", namespace, spec={})))
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
            for kind, item in await find_leftovers(run, [*places, Place(LEASE, namespace)]):
                await run.kube.delete(kind, item.raw)
            outcome = unproven(f"another run has been using pool {pool.name} all the while", "Run again later.")
            return Waiting("another run's lock on the pool", Timeout.CAPACITY, outcome)
        return passed()

    await probing.poll(attempt)
    return taken[0]


async def _release(probing: Probing, item: Resource) -> None:
    # The run's cleanup tries again, and reports what stays.
    with suppress(ApiError, Unreachable):
        await probing.run.inventory.remove(item)
