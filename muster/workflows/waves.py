"""Do one thing to each cluster, wave by wave, and stop at the first wave in which it fails."""

import signal
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from enum import StrEnum

from fleet.model import Cluster, Fleet
from muster.views.terminal import progress
from validation.reports.redaction import redact
from validation.tasks.isolation import unexpected

Waves = Sequence[Sequence[Cluster]]


class State(StrEnum):
    DONE = "done"
    FAILED = "failed"
    NOT_STARTED = "not-started"


@dataclass(frozen=True)
class Result:
    name: str
    wave: int
    state: State
    cause: str = ""


def waves_of(fleet: Fleet, clusters: Sequence[Cluster]) -> Waves:
    """The fleet's waves, with only these clusters in them."""
    wanted = {cluster.name: cluster for cluster in clusters}
    waves = ([wanted[name] for name in wave if name in wanted] for wave in fleet.waves)
    return [wave for wave in waves if wave]


def run_waves(
    waves: Waves, act: Callable[[Cluster], str | None], interrupt: Callable[[], None], parallel: int
) -> list[Result]:
    """Call `act` for each cluster, wave by wave. It returns why it failed, if it did.

    The rest of a wave that fails is finished, since half a deploy is worse.
    """
    results: list[Result] = []
    stopped = ""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for number, wave in enumerate(waves, start=1):
            if stopped:
                results += (Result(cluster.name, number, State.NOT_STARTED, stopped) for cluster in wave)
                continue
            progress(f"Wave {number} of {len(waves)}: {', '.join(cluster.name for cluster in wave)}")
            with ThreadPoolExecutor(parallel) as pool:
                futures = [pool.submit(act, cluster) for cluster in wave]
                interrupted = _wait_for(futures, interrupt)
            results += (_result(cluster, number, future) for cluster, future in zip(wave, futures, strict=True))
            if interrupted or any(result.state != State.DONE for result in results):
                stopped = "the run was interrupted" if interrupted else f"wave {number} failed"
    finally:
        signal.signal(signal.SIGTERM, previous)
    return results


def _wait_for(futures: Sequence[Future[str | None]], interrupt: Callable[[], None]) -> bool:
    """Wait for all futures, passing on each Ctrl-C. Returns whether there was one."""
    interrupted = False
    while True:
        try:
            wait(futures)
        except KeyboardInterrupt:
            interrupted = True
            for future in futures:
                future.cancel()
            interrupt()
            progress("Interrupted. Waiting for the running programs to stop.")
        else:
            return interrupted


def _result(cluster: Cluster, wave: int, future: Future[str | None]) -> Result:
    if future.cancelled():
        return Result(cluster.name, wave, State.NOT_STARTED, "the run was interrupted")
    try:
        cause = future.result()
    except Exception as error:
        outcome = unexpected(error)
        cause = redact(f"{outcome.cause}. {outcome.fix}")
    return Result(cluster.name, wave, State.FAILED if cause else State.DONE, cause or "")
