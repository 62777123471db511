"""Run checks side by side, and clean up whatever happens to them."""

import asyncio
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from clouds.errors import Unreachable
from clouds.kube.client import ApiError
from clouds.kube.objects import describe, uid_of
from fleet.shared.text import some
from validation.engine.inventory import descendants
from validation.engine.liveness import hold_lease
from validation.engine.probing import Concluded, Probe, Probing
from validation.engine.refusals import judge_error
from validation.engine.state import Run
from validation.engine.waiting import CLEANUP_SECONDS
from validation.result import Check, Outcome, passed, unproven

CLEANUP = "cluster.cleanup"


async def run_probes(run: Run, probes: Sequence[Probe], source_of: Callable[[str], str] = lambda _: "") -> list[Check]:
    """One check for each probe, and one for the cleanup. When the run is stopped, open checks are unproven."""
    run.results.update(dict.fromkeys(probe.id for probe in probes))
    run.needs.update({probe.id: probe.needs for probe in probes})
    tasks = [asyncio.create_task(_check(Probing(run, probe), source_of(probe.group))) for probe in probes]
    everything: asyncio.Future[Any] = asyncio.gather(*tasks, return_exceptions=True)
    stopped = asyncio.create_task(run.options.stop.wait())
    try:
        await asyncio.wait([everything, stopped], timeout=run.options.time_limit, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in (*tasks, stopped):
            task.cancel()
        await everything
        began = run.elapsed
        cleanup = Check.of(CLEANUP, await _clean_up(run), seconds=round(run.elapsed - began, 2))
        await run.close()
    never_begun = unproven("the run was stopped before this check began", "Run again.")
    return [*(run.results[probe.id] or Check.of(probe.id, never_begun) for probe in probes), cleanup]


async def _check(probing: Probing, source: str) -> None:
    run, blocked_by = probing.run, None
    try:
        outcome = await probing.probe.perform(probing)
    except Concluded as concluded:
        outcome, blocked_by = concluded.outcome, concluded.blocked_by
    except (ApiError, Unreachable) as error:
        outcome = judge_error(error).otherwise
    except asyncio.CancelledError:
        awaited = f" while this check waited for {probing.note}" if probing.note else ""
        outcome = unproven(f"the run was stopped or ran out of time{awaited}", "Run again.")
    except Exception as error:
        # A fault of ours in one check must not cost the others their verdicts.
        outcome = unproven(
            f"the check itself broke: {type(error).__name__}: {error}", "Report this as a bug in Muster."
        )
    check = Check.of(
        probing.probe.id,
        outcome,
        seconds=run.elapsed,
        source=source,
        blocked_by=blocked_by,
        timeline=probing.timeline,
        details=probing.details,
    )
    run.results[check.id] = check
    run.announce_change()
    run.listener.finished(run.cluster.name, check)


async def _clean_up(run: Run) -> Outcome:
    fix = "Run `muster clean` when the cluster is well again."
    lease = None
    with suppress(ApiError, Unreachable):
        lease = await hold_lease(run)
    run.inventory.closed = True
    # The Lease goes last, so that no other run sweeps what is still being removed.
    problems = await run.inventory.remove_all(keep=lease)
    try:
        lingering = [] if problems else await _await_departure(run, keep=uid_of(lease) if lease else "")
    except (ApiError, Unreachable) as error:
        lingering, problems = [], [f"whether all is gone could not be seen: {error}"]
    problems = problems or await run.inventory.remove_all()
    if problems:
        return unproven(f"not everything could be removed: {some(problems, 1)}", fix, *problems)
    if lingering:
        return unproven(f"{some(lingering)} is still there {CLEANUP_SECONDS} s after its deletion", fix, *lingering)
    return passed(f"the {len(run.inventory.created)} objects that the run created are gone, with all that they owned")


async def _await_departure(run: Run, keep: str) -> list[str]:
    """A thousand pods take their time, so the limit counts from when the last one went."""
    deadline, fewest = math.inf, math.inf
    while True:
        change, began = run.next_change, run.elapsed
        ours = descendants(run.inventory.created, (item for informer in run.informers for item in informer.seen)) - {
            keep
        }
        left = sorted({describe(item) for informer in run.informers for item in informer.live if uid_of(item) in ours})
        if len(left) < fewest:
            deadline, fewest = run.elapsed + CLEANUP_SECONDS, len(left)
        if not left or run.elapsed > deadline:
            return left
        await asyncio.sleep(max(0.01, 20 * (run.elapsed - began)))
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await change.wait()
