"""One check while it runs: it creates things, then waits until its judge comes to a verdict."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from clouds.errors import Unreachable
from clouds.kube.client import ApiError
from fleet.shared.kinds import Kind, Manifest
from validation.engine.informer import Informer
from validation.engine.refusals import dead_webhook, judge_error
from validation.engine.state import Run
from validation.engine.waiting import BLOCKED_GRACE_SECONDS, POLL_SECONDS, Judgement, Timeout, Waiting
from validation.result import Check, Outcome, Verdict, passed, unproven

T = TypeVar("T")

_NOTICEABLE_SECONDS = 5.0


class Concluded(Exception):
    """A check has its verdict before its last step."""

    def __init__(self, outcome: Outcome, blocked_by: str | None = None) -> None:
        super().__init__(outcome.cause)
        self.outcome = outcome
        self.blocked_by = blocked_by


@dataclass(frozen=True)
class Probe:
    """A check, as data."""

    id: str
    perform: Callable[["Probing"], Awaitable[Outcome]]
    # Checks whose not passing would explain this one's. They run at the same time, not before it.
    needs: tuple[str, ...] = ()

    @classmethod
    def foregone(cls, check_id: str, outcome: Outcome) -> Self:
        """One whose outcome is known without looking."""

        async def give(_: "Probing") -> Outcome:
            return outcome

        return cls(check_id, give)

    @property
    def group(self) -> str:
        return self.id.partition(".")[0]


def blocked(by: Check) -> Concluded:
    """Point to the root cause, which is the only check to report it as its own."""
    if by.blocked_by:
        return Concluded(unproven(by.cause, by.fix), by.blocked_by)
    return Concluded(unproven(f"blocked by {by.id}: {by.cause}", by.fix), by.id)


class Probing:
    def __init__(self, run: Run, probe: Probe) -> None:
        self.run = run
        self.cluster = run.cluster
        self.probe = probe
        self.timeline: dict[str, float] = {}
        self.details: dict[str, Any] = {}
        self.note = ""
        # Seconds spent on each note: in all, and since the checks that could explain it have finished.
        self._held: dict[str, float] = defaultdict(float)
        self._counted: dict[str, float] = defaultdict(float)

    def mark(self, stage: str) -> None:
        self.timeline.setdefault(stage, self.run.elapsed)

    async def watch(self, kind: Kind, namespace: str | None = None, labels: str = "") -> Informer:
        return await self.retry(lambda: self.run.informer(kind, namespace, labels))

    async def create(self, kind: Kind, manifest: Manifest) -> Manifest:
        created = await self.retry(lambda: self.run.inventory.create(kind, manifest))
        self.mark("created")
        return created

    async def dry_run(self, kind: Kind, manifest: Manifest) -> Manifest | ApiError:
        """The object as it would be stored, or its denial. Being unable to ask raises, as for any request."""
        try:
            return await self.run.kube.create(kind, manifest, dry_run=True)
        except ApiError as error:
            if error.status in (400, 403, 422) and "denied" in error.message and not dead_webhook(error.message):
                return error
            raise

    async def retry(self, request: Callable[[], Awaitable[T]]) -> T:
        """Make a request that has to succeed, again for as long as its failure may be a passing one."""
        answers = []

        async def attempt() -> Judgement:
            answers.append(await request())
            return passed()

        await self.poll(attempt)
        return answers[0]

    async def wait_for(self, judge: Callable[[], Judgement]) -> Outcome:
        """Judge what the informers show whenever they change, until that gives a verdict."""

        async def attempt() -> Judgement:
            return judge()

        return await self._until_verdict(attempt, on_change=True)

    async def require(self, judge: Callable[[], Judgement]) -> tuple[str, ...]:
        """Settle a step that has to pass for the check to go on. Returns its evidence."""
        outcome = await self.wait_for(judge)
        if outcome.verdict != Verdict.PASSED:
            raise Concluded(outcome)
        return outcome.evidence

    async def poll(self, attempt: Callable[[], Awaitable[Judgement]]) -> Outcome:
        """For what cannot be watched, such as the answer to a dry run."""
        return await self._until_verdict(attempt, on_change=False)

    async def after(self, check_id: str) -> Check:
        """Wait for one of this check's needs, or of the cluster's foundation. If it is bad, this one is blocked."""
        while (check := self.run.results[check_id]) is None:
            await self.run.next_change.wait()
        if check.verdict.is_bad:
            raise blocked(check)
        return check

    async def _until_verdict(self, attempt: Callable[[], Awaitable[Judgement]], *, on_change: bool) -> Outcome:
        self._held.clear()
        self._counted.clear()
        last, refreshed = time.monotonic(), not on_change
        while True:
            change, began = self.run.next_change, time.monotonic()
            try:
                state = await attempt()
            except (ApiError, Unreachable) as error:
                state = judge_error(error)
            if isinstance(state, Outcome):
                return state
            now = time.monotonic()
            if self._is_overdue(state, now - last if state.note == self.note else now - began):
                if refreshed or state.timeout in (Timeout.NONE, Timeout.STATED):
                    raise Concluded(state.otherwise)
                await self.run.refresh()
                refreshed = True
            last = now
            if on_change:
                # Judging takes a bounded share of the time, however many objects there are.
                await asyncio.sleep(max(0.01, min(20 * (now - began), 0.5)))
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        await change.wait()
            else:
                await asyncio.sleep(max(POLL_SECONDS, min(self._held[state.note] / 20, 5)))

    def _is_overdue(self, state: Waiting, seconds: float) -> bool:
        """Count the time spent in a state. Raises Concluded if another check's failure explains it."""
        self.note = state.note
        was_held = self._held[state.note]
        self._held[state.note] += seconds
        if was_held < _NOTICEABLE_SECONDS <= self._held[state.note]:
            self.run.listener.waiting(self.cluster.name, self.probe.id, state.note)

        timeout = state.timeout.seconds(self.cluster.settings.validation)
        explanations = self._results_of([*self.probe.needs, *state.unless])
        culprit = next((check for check in explanations if check and check.verdict.is_bad), None)
        if culprit:
            if self._held[state.note] >= min(timeout, BLOCKED_GRACE_SECONDS):
                raise blocked(culprit)
        elif all(explanations):
            self._counted[state.note] += seconds
            return self._counted[state.note] >= timeout
        return False

    def _results_of(self, check_ids: Iterable[str]) -> Sequence[Check | None]:
        """Not of those that stand on this check, since each would wait for the other for ever."""
        run = self.run
        return [
            run.results[each] for each in check_ids if each in run.results and not run.stands_on(each, self.probe.id)
        ]
