"""Where in a JSON text each value stands, which the standard parser does not tell."""

import json
import re
from collections.abc import Iterator

# The keys and list positions that lead to a value.
Location = tuple[str | int, ...]

_TOKEN = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|[][{},]|[^][{},"\s]+')


def dotted(location: Location) -> str:
    """Spell a location as messages do: waves[0][1], or helm.kueue.enabled."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).removeprefix(".")


def tokens(text: str) -> Iterator[tuple[re.Match[str], int]]:
    """Yield each token with its line. Group 1 is set for a string, and group 2 too if that is a key."""
    line, counted = 1, 0
    for token in _TOKEN.finditer(text):
        line += text.count("\n", counted, token.start())
        counted = token.start()
        yield token, line


def places(text: str) -> Iterator[tuple[Location, int]]:
    """Yield the location and line of each key and list item. The text must be valid as far as this is read."""
    location: list[str | int] = []
    for token, line in tokens(text):
        position = location[-1] if location else None
        if token[0] in ("]", "}"):
            location.pop()
        elif token[2]:
            location[-1] = json.loads(token[1])
            yield tuple(location), line
        elif token[0] == ",":
            location[-1] = position + 1 if isinstance(position, int) else ""
        else:
            if isinstance(position, int):
                yield tuple(location), line
            if token[0] in ("[", "{"):
                location.append(0 if token[0] == "[" else "")
