"""Compare a queue's limits with the plan's."""

from collections.abc import Mapping

from charts.probe_pods import OVER_QUOTA, QUOTA
from fleet.shared.quantity import parse_quantity

OVER_QUOTA_WORDS = f"it asks for {OVER_QUOTA['cpu']} CPU, and its queue's limit is {QUOTA['cpu']}"


def difference(planned: Mapping[str, str], live: Mapping[str, str]) -> str | None:
    """Say how a queue's limits differ from the planned ones, in words that go after its name. None if they do not."""
    for resource in {**planned, **live}:
        wanted, found = planned.get(resource), live.get(resource)
        try:
            same = wanted is not None and found is not None and parse_quantity(wanted) == parse_quantity(found)
        except ValueError:
            same = False
        if not same:
            return f"has {_words(found)} on {resource}, and the config has {_words(wanted)}"
    return None


def _words(limit: str | None) -> str:
    return "no limit" if limit is None else f"a limit of {limit}"
