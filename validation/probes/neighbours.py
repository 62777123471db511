"""Who else holds a pool's accelerators, or waits for them."""

import asyncio
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

from charts.probe_pods import PRIORITY_CLASS_NAME
from clouds.errors import Unreachable
from clouds.kube.client import ApiError, Kube
from clouds.kube.objects import UNFINISHED_PODS, dig, is_leaving, labels_of, uid_of
from fleet import names
from fleet.model import Pool
from fleet.shared.kinds import POD, Manifest
from validation.engine.probing import Concluded
from validation.engine.waiting import Judgement, Timeout, Waiting
from validation.probes.pods import PodsView, node_of
from validation.result import Outcome

# On the pods of a probe, with the name of the pool whose accelerators they ask for.
TURN_LABEL = "muster/turn"

# Up to this many hosts, asking for each one's pods is cheaper than listing all pods of a large cluster.
_FEW_HOSTS = 32
_LOOK_SECONDS = 2
# The other waits are short, and may be about to show a fault.
_LONG_WAITS = (Timeout.AUTOSCALER, Timeout.STARTING, Timeout.CAPACITY)


def has_ended(pod: Manifest) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def is_probe(pod: Manifest) -> bool:
    """A user's own probe keeps its labels, and is known by its priority class."""
    return TURN_LABEL in labels_of(pod) or dig(pod, "spec", "priorityClassName") == PRIORITY_CLASS_NAME


def asks_for(pod: Manifest, resource: str) -> bool:
    containers = [*pod["spec"]["containers"], *pod["spec"].get("initContainers", ())]
    return any(dig(container, "resources", "limits", resource) not in (None, "0") for container in containers)


def waits_for(pod: Manifest, pool: Pool, node_pools: Collection[str] = ()) -> bool:
    """Whether it is work without a node that nothing keeps off the pool. `node_pools` add to those of the config."""
    if node_of(pod) or is_leaving(pod) or is_probe(pod) or dig(pod, "spec", "schedulingGates"):
        return False
    wanted, group = dict(dig(pod, "spec", "nodeSelector") or {}), pool.groups[0]
    if wanted.pop(names.GKE_NODE_POOL_LABEL, None) not in (None, *node_pools, *(each.name for each in pool.groups)):
        return False
    # A toleration without a key is for every taint.
    tolerated = {each.get("key", "") for each in dig(pod, "spec", "tolerations") or ()}
    if "" not in tolerated and any(taint.key not in tolerated for taint in group.taints):
        return False
    labels = {**group.node_labels, **pool.selector}
    return all(labels.get(key, value) == value for key, value in wanted.items())


async def users_of(kube: Kube, pool: Pool, hosts: Collection[str]) -> list[Manifest]:
    """The pods that ask for the pool's kind of accelerator, on these hosts or on none yet, but for its own probes'."""
    places = {"", *hosts}

    async def listed(fields: str) -> list[Manifest]:
        return [
            pod
            async for page in kube.pages(POD, labels=f"{TURN_LABEL}!={pool.name}", fields=fields)
            for pod in page["items"]
            if node_of(pod) in places and asks_for(pod, str(pool.accelerator))
        ]

    if len(hosts) > _FEW_HOSTS:
        return await listed(UNFINISHED_PODS)
    # In this order, a pod that is bound meanwhile is seen twice and not missed.
    unbound = await listed(f"spec.nodeName=,{UNFINISHED_PODS}")
    bound = await asyncio.gather(*(listed(f"spec.nodeName={host},{UNFINISHED_PODS}") for host in hosts))
    return [*unbound, *(pod for found in bound for pod in found)]


@contextmanager
def giving_way(
    kube: Kube, pool: Pool, probe: Manifest, view: Callable[[], PodsView], otherwise: Outcome
) -> Iterator[Callable[[Judgement], Judgement]]:
    """Gives a filter for judgements. It ends a long wait with `otherwise` once the probe is in training's way."""
    lookout = asyncio.create_task(_until_training_waits(kube, pool, probe, view))

    def unless_in_the_way(state: Judgement) -> Judgement:
        if lookout.done() and isinstance(state, Waiting) and state.timeout in _LONG_WAITS:
            lookout.result()
            raise Concluded(otherwise)
        return state

    try:
        yield unless_in_the_way
    finally:
        lookout.cancel()


async def _until_training_waits(kube: Kube, pool: Pool, probe: Manifest, view: Callable[[], PodsView]) -> None:
    """Room was left for the work that came before the probe. What comes later has one more look to find its own."""
    began = probe["metadata"]["creationTimestamp"]
    waiting: set[str] = set()
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        with suppress(ApiError, Unreachable):
            pods = [] if all(map(has_ended, view().bound)) else await users_of(kube, pool, ())
            later = {
                uid_of(pod) for pod in pods if waits_for(pod, pool) and pod["metadata"]["creationTimestamp"] >= began
            }
            if waiting & later:
                return
            waiting = later
