"""A probe's JobSet on free slices, from taking the turn to giving the slices back."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from charts.jobset import JOBSET
from clouds.kube.objects import owned_by
from fleet.model import Pool
from fleet.shared.kinds import Manifest
from fleet.systems import KUEUE
from validation.engine.informer import Informer
from validation.engine.probing import Concluded, Probing
from validation.engine.waiting import Judgement
from validation.probes.jobs import JobInformers
from validation.probes.neighbours import giving_way
from validation.probes.pods import PodsView, node_of
from validation.probes.pool_locks import training_on, turn_on, until_done
from validation.result import Outcome
from validation.tpu.claims import Claim, Usage, claim_slices, lost_slice, not_probed
from validation.tpu.hosts import judge_live_hosts, shape_of, slices_of, watch_hosts
from validation.tpu.placement import is_misplaced, judge_placement, pods_by_slice
from validation.tpu.queued import name_request, request_capacity


@dataclass(frozen=True)
class ProbeJobSet:
    probing: Probing
    claim: Claim
    # As the API server answered the create.
    created: Manifest
    jobsets: Informer
    nodes: Informer
    view: Callable[[], PodsView]
    # Every wait that can be long goes through this.
    unless_in_the_way: Callable[[Judgement], Judgement]

    @property
    def live(self) -> Manifest | None:
        return self.jobsets.latest(self.created)

    def judge_placement(self, view: PodsView) -> Judgement:
        self.probing.details["slices"] = {
            name: [node_of(pod) for pod in pods] for name, pods in pods_by_slice(view.bound).items()
        }
        return judge_placement(view, self.claim, slices_of(self.nodes.live, self.claim.pool))

    async def suspend(self) -> None:
        await self._set(suspend=True)

    async def resume(self) -> None:
        if self.claim.needs_request:
            await request_capacity(self.probing, self.claim.pool, self.created)
        await self._set(suspend=False)

    async def require(self, judge: Callable[[PodsView], Judgement]) -> tuple[str, ...]:
        """As `Probing.require`. A slice that went to training, or to sleep, is no fault of the cluster's."""
        try:
            return await self.probing.require(lambda: self.unless_in_the_way(judge(self.view())))
        except Concluded as concluded:
            view, pool = self.view(), self.claim.pool
            is_unplaced = concluded.outcome.verdict.is_bad and not concluded.blocked_by and len(view.bound) < view.size
            if not is_unplaced or is_misplaced(view, self.claim, slices_of(self.nodes.live, pool)):
                raise
            if cause := lost_slice(self.claim, await survey(self.probing, pool)):
                raise Concluded(not_probed(cause, "Run again.", self.probing.cluster.settings.validation)) from None
            raise

    async def _set(self, **spec: bool) -> None:
        await self.probing.retry(lambda: self.probing.run.kube.patch(JOBSET, self.created, {"spec": spec}))


async def survey(probing: Probing, pool: Pool) -> Usage:
    nodes = await watch_hosts(probing, pool)
    users = await training_on(probing, pool, nodes)
    return Usage.of(pool, slices_of(nodes.live, pool), users)


@asynccontextmanager
async def turn_on_slices(probing: Probing, pool: Pool) -> AsyncIterator[Usage]:
    targets = probing.run.targets
    namespaces = [targets.tpu, *([targets.kueue] if probing.cluster.enabled(KUEUE) else [])]
    async with turn_on(probing, pool, targets.turns, [(JOBSET, namespace) for namespace in namespaces]):
        # The turn can be long in coming, and slices wake meanwhile. This ends the check if one is wrong.
        nodes = await watch_hosts(probing, pool)
        await probing.wait_for(lambda: judge_live_hosts(probing.run, slices_of(nodes.live, pool), pool))
        usage = await survey(probing, pool)
        probing.details.update(pool=pool.name, busy=sorted(usage.busy))
        yield usage


@asynccontextmanager
async def free_slices(probing: Probing, pool: Pool, most: int | None = None) -> AsyncIterator[Claim]:
    """Ends the check with a skip if there are none."""
    async with turn_on_slices(probing, pool) as usage:
        claim = claim_slices(pool, usage, probing.cluster.settings.validation, most)
        if isinstance(claim, Outcome):
            raise Concluded(claim)
        yield claim


@asynccontextmanager
async def trial_of(probing: Probing, claim: Claim, manifest: Manifest) -> AsyncIterator[ProbeJobSet]:
    run, pool, namespace = probing.run, claim.pool, manifest["metadata"]["namespace"]
    nodes = await watch_hosts(probing, pool)
    informers = await JobInformers.watch(probing, namespace)
    jobsets = await probing.watch(JOBSET, namespace, run.own_objects)
    if claim.needs_request:
        name_request(manifest)
    cause = f"training came for pool {pool.name} while the probe was waiting, and the probe gave way"
    gave_way = not_probed(cause, "Run again.", run.cluster.settings.validation)
    async with until_done(probing, JOBSET, manifest) as created:

        def view() -> PodsView:
            return informers.view(
                probing, owned_by(informers.jobs.live, [created]), claim.replicas * shape_of(pool).hosts
            )

        with giving_way(run.kube, pool, created, view, gave_way) as unless_in_the_way:
            yield ProbeJobSet(probing, claim, created, jobsets, nodes, view, unless_in_the_way)
