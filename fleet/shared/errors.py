"""Errors for what a user got wrong. They end a command with exit code 2, before anything is touched."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Final

from fleet.shared.text import count

ABSENT: Final = object()
_LONGEST_VALUE = 80


class UsageError(Exception):
    """Bad input. The message names the cause and the fix."""


class MissingFile(UsageError):
    """A file that the user named does not exist."""


@dataclass(frozen=True)
class Mistake:
    """One thing that is wrong in the config: where, with what value, and what is allowed."""

    path: str
    problem: str
    value: object = ABSENT
    # Other paths whose being wrong would explain this mistake, which is then not listed as well.
    depends_on: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.value is ABSENT:
            return f"{self.path}: {self.problem}"
        shown = json.dumps(self.value, ensure_ascii=False, default=str)
        if len(shown) > _LONGEST_VALUE:
            shown = shown[:_LONGEST_VALUE] + "..."
        return f"{self.path} = {shown}: {self.problem}"


class ConfigError(UsageError):
    """Every mistake of one config."""

    def __init__(self, mistakes: Sequence[Mistake], line_of: Callable[[str], int | None] = lambda _: None) -> None:
        # A mistake that every cluster shares is found once for each of them.
        self.mistakes = tuple({str(mistake): mistake for mistake in mistakes}.values())
        rows = (f"{each} (line {line})" if (line := line_of(each.path)) else str(each) for each in self.mistakes)
        super().__init__("\n  ".join([f"The config has {count(len(self.mistakes), 'mistake')}:", *rows]))


def closest(word: str, candidates: Iterable[str], cutoff: float = 0.7) -> str | None:
    """Return the candidate that `word` is most likely a misspelling of."""
    by_lower_case = {candidate.lower(): candidate for candidate in candidates}
    matches = get_close_matches(word.lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[matches[0]] if matches else None


def choices(word: object, allowed: Iterable[str]) -> str:
    """Say what is allowed in place of `word`, the likeliest first."""
    names = sorted(allowed)
    guess = closest(word, names) if isinstance(word, str) else None
    listing = f"allowed: {', '.join(names) or 'none'}"
    return f'did you mean "{guess}"? ({listing})' if guess else listing
