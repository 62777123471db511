"""The probes of one cluster on a common axis of time."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from validation.result import Check

STAGES = ("created", "admitted", "bound", "ran")
_MOST_TICKS = 8


@dataclass(frozen=True)
class Mark:
    name: str
    seconds: float
    # From 0 to 100, along the axis.
    at: float
    # How far it is to the next mark, or to the verdict.
    length: float = 0.0


@dataclass(frozen=True)
class Lane:
    check: Check
    stages: list[Mark]
    verdict: Mark


@dataclass(frozen=True)
class Timeline:
    ticks: list[Mark]
    lanes: list[Lane]


def timeline_of(checks: Iterable[Check]) -> Timeline | None:
    """Lay out the checks that have a timeline, or return None if none has."""
    probes = [check for check in checks if check.timeline]
    if not probes:
        return None
    longest = max(0.1, *map(_end, probes))
    unit = 10.0 ** math.floor(math.log10(longest / _MOST_TICKS))
    step = next(unit * factor for factor in (1, 2, 5, 10) if longest <= unit * factor * _MOST_TICKS)
    steps = math.ceil(longest / step)

    def mark(name: str, seconds: float, until: float | None = None) -> Mark:
        scale = 100 / (steps * step)
        return Mark(name, seconds, round(seconds * scale, 2), round(((until or seconds) - seconds) * scale, 2))

    def lane(check: Check) -> Lane:
        stages = sorted(check.timeline.items(), key=lambda stage: stage[1])
        ends = [*(seconds for _, seconds in stages[1:]), _end(check)]
        marks = [mark(*stage, until) for stage, until in zip(stages, ends, strict=True)]
        return Lane(check, marks, mark(check.verdict, _end(check)))

    return Timeline([mark(f"{index * step:g}", index * step) for index in range(steps + 1)], list(map(lane, probes)))


def _end(check: Check) -> float:
    return max(check.seconds, *check.timeline.values())
