"""Create the pools. That GKE will not make them proves nothing about the cluster."""

import asyncio
from collections.abc import Sequence

from clouds.errors import Unreachable
from clouds.gcp.node_pools import Busy, NoAnswer, NodePools, Progress
from fleet.model import NodeGroup, Pool
from validation.engine.probing import Concluded, Probing
from validation.engine.waiting import Judgement, Timeout, Waiting, is_pass
from validation.result import Outcome, failed, passed, unproven
from validation.tpu.hosts import watch_hosts
from validation.tpu.temporary.order import Order

_FIX = "Check the zone's TPU stock and the project's quota, or try another zone."


def judge_creation(name: str, progress: Progress) -> Judgement:
    if not progress.done:
        cause = f"GKE has not finished creating pool {name}" + (f": {progress.trouble}" if progress.trouble else "")
        return Waiting("GKE to create the pools", Timeout.CAPACITY, unproven(cause, _FIX))
    return unproven(f"GKE could not create pool {name}: {progress.trouble}", _FIX) if progress.trouble else passed()


def judge_joined(hosts: int, pool: Pool) -> Judgement:
    if hosts >= pool.max_nodes:
        return passed()
    cause = f"GKE made the pools, but {hosts} of their {pool.max_nodes} hosts joined the cluster"
    outcome = failed(cause, "Check the nodes' service account, and their way to the control plane.")
    return Waiting("the new hosts to join", Timeout.STARTING, outcome)


class Creation:
    def __init__(self, order: Order) -> None:
        self._order = order
        # The node pools that may exist. A name is added before GKE is asked.
        self.requested: list[str] = []
        # Those that GKE may yet come to create, although it gave no answer.
        self.unanswered: list[str] = []

    async def check(self, first: Sequence[str], probing: Probing) -> Outcome:
        """Create the pools and wait for their hosts. Nothing is paid for unless the checks in `first` have passed."""
        for check_id in first:
            await probing.after(check_id)
        pool = self._order.pool
        gke = await asyncio.to_thread(NodePools, probing.cluster)
        nodes = await watch_hosts(probing, pool)
        operations = {group.name: await self._request(probing, gke, group) for group in pool.groups}
        probing.mark("created")

        async def attempt() -> Judgement:
            try:
                states = [
                    judge_creation(name, await asyncio.to_thread(gke.progress, operation))
                    for name, operation in operations.items()
                ]
            except (Busy, NoAnswer) as error:
                return Waiting("the GKE API", Timeout.STARTING, unproven(error.cause, error.fix))
            # One pool that failed is reason enough to stop paying for the others.
            open_or_bad = sorted(
                (state for state in states if not is_pass(state)), key=lambda s: isinstance(s, Waiting)
            )
            return next(iter(open_or_bad), passed())

        if (outcome := await probing.poll(attempt)).verdict.is_bad:
            return outcome
        for name in operations:
            if (state := await asyncio.to_thread(gke.state, name)) not in ("RUNNING", "RECONCILING"):
                return unproven(f"GKE left pool {name} half made: it is {state or 'gone'}", _FIX)
        await probing.require(lambda: judge_joined(len(nodes.live), pool))
        return passed(f"GKE created {', '.join(operations)} in {pool.settings.zone}, and all their hosts joined")

    async def _request(self, probing: Probing, gke: NodePools, group: NodeGroup) -> str:
        policy, operations = probing.cluster.settings.validation.tpu.temporary_pools.workload_policy, []
        self.requested.append(group.name)

        async def attempt() -> Judgement:
            call = asyncio.ensure_future(
                asyncio.to_thread(gke.create, self._order.pool, group, self._order.labels, policy)
            )
            try:
                operations.append(await asyncio.shield(call))
            except Busy as error:
                return Waiting("other operations of GKE", Timeout.CAPACITY, unproven(error.cause, error.fix))
            finally:
                # After Ctrl-C, the delete must not overtake a create that is on its way.
                [answer] = await asyncio.gather(call, return_exceptions=True)
                if isinstance(answer, NoAnswer):
                    self.unanswered.append(group.name)
                elif isinstance(answer, Unreachable) and not isinstance(answer, Busy):
                    self.requested.remove(group.name)
            return passed()

        if (outcome := await probing.poll(attempt)).verdict.is_bad:
            raise Concluded(outcome)
        return operations[0]
