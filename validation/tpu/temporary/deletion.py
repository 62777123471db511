"""Delete temporary pools. They cost money, so one that may still be there is a failure."""

import asyncio
import time
from collections.abc import Collection, Sequence

from clouds.errors import Unreachable
from clouds.gcp.node_pools import Busy, NoAnswer, NodePools
from fleet.model import Cluster
from validation.options import Listener
from validation.result import Check, Outcome, failed, passed, unproven
from validation.tpu.temporary.order import DELETE_SECONDS, mark_of

DELETED = "tpu.pools-deleted"
EXPIRED = "tpu.pools-expired"

_ATTEMPTS = 3
_NO_ANSWER_SECONDS = 120
# How long a create that got no answer may still take effect.
_LATE_SECONDS = 60
_PAUSE_SECONDS = (0.25, 10.0)


class _Deletion:
    """The deletion of one node pool."""

    def __init__(self, gke: NodePools, name: str, *, may_come: bool) -> None:
        self._gke = gke
        self._name = name
        self._operation: str | None = None
        self._failures = 0
        self._may_come_until = time.monotonic() + _LATE_SECONDS if may_come else 0

    async def finish(self) -> str | None:
        """Delete the pool. Returns None once it is seen to be gone, or else why it is not."""
        began = answered = time.monotonic()
        pause, said = _PAUSE_SECONDS[0], "GKE has not finished deleting it"
        while time.monotonic() - began < DELETE_SECONDS and time.monotonic() - answered < _NO_ANSWER_SECONDS:
            try:
                if await asyncio.to_thread(self._advance):
                    return None
                answered = time.monotonic()
            except Busy as error:
                said, answered = error.cause, time.monotonic()
            except NoAnswer as error:
                said = error.cause
            except Unreachable as error:
                return error.cause
            await asyncio.sleep(pause)
            pause = min(1.5 * pause, _PAUSE_SECONDS[1])
        return said

    def _advance(self) -> bool:
        if self._operation:
            progress = self._gke.progress(self._operation)
            if not progress.done:
                return False
        state = self._gke.state(self._name)
        if state is None:
            return time.monotonic() >= self._may_come_until
        self._may_come_until = 0
        if self._operation:
            self._operation, self._failures = None, self._failures + 1
            if self._failures == _ATTEMPTS:
                raise Unreachable(f"{_ATTEMPTS} deletes failed: {progress.trouble or f'it is still {state}'}")
        # A pool that is stopping is being deleted by someone else.
        if state != "STOPPING" or self._failures:
            self._operation = self._gke.delete(self._name)
        return False


async def delete_pools(cluster: Cluster, names: Sequence[str], unanswered: Collection[str] = ()) -> Outcome:
    """Delete these pools. A pass has a line of evidence for each."""

    async def delete(name: str) -> str | None:
        try:
            gke = await asyncio.to_thread(NodePools, cluster)
            return await _Deletion(gke, name, may_come=name in unanswered).finish()
        except Unreachable as error:
            return error.cause
        except Exception as error:
            # Such as a proxy's page in place of an answer. It must cost neither the warning nor the other deletes.
            return f"{type(error).__name__}: {error}"

    results = dict(zip(names, await asyncio.gather(*map(delete, names)), strict=True))
    left = {name: cause for name, cause in results.items() if cause}
    if not left:
        return passed(*(f"temporary pool {name} is gone" for name in names))
    assert cluster.settings.gcp is not None
    where = f"--cluster {cluster.cloud_name} --location {cluster.region} --project {cluster.settings.gcp.project}"
    cause = f"NOT DELETED, and may be costing money: {', '.join(left)}: {next(iter(left.values()))}"
    fix = "Delete now: " + "; ".join(f"gcloud container node-pools delete {name} {where}" for name in left)
    return failed(cause, fix, *(f"{name}: {reason}" for name, reason in left.items()))


async def remove_expired(cluster: Cluster, owner: str | None, listener: Listener) -> Check:
    """Delete the temporary pools that have expired, and those of the run named `owner`."""
    try:
        listed = await asyncio.to_thread(lambda: NodePools(cluster).labels())
    except Unreachable as error:
        return Check.of(EXPIRED, unproven(f"temporary pools could not be looked for: {error.cause}", error.fix))
    now = time.time()
    found = {name: mark for name, labels in listed.items() if (mark := mark_of(name, labels))}
    due = [name for name, mark in found.items() if mark.expiry <= now or mark.owner == owner]
    if due:
        listener.waiting(cluster.name, EXPIRED, f"GKE to delete {', '.join(due)}")
    outcome = await delete_pools(cluster, due)
    if outcome.verdict.is_bad:
        return Check.of(EXPIRED, outcome)
    kept = (
        f"temporary pool {name} is kept for {(mark.expiry - now) / 60:.0f} more minutes, and costs money."
        f" If its run is dead: muster clean --run-id {mark.owner}"
        for name, mark in found.items()
        if name not in due
    )
    return Check.of(EXPIRED, passed(*outcome.evidence, *kept, "no expired temporary pool is left"))
