"""Make text from a user or a cluster safe to show."""

import json
import re
from collections.abc import Iterable

# Control characters other than the line feed, those that reorder text, and halves of a surrogate pair.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# GitHub's runner obeys "::name::" at the start of a line, indented or not. It obeys "##[name]" anywhere in a line,
# as Azure Pipelines does "##vso[" and TeamCity "##teamcity[".
_LEADING_COMMAND = re.compile(r"^(\s*):(?=:)", re.MULTILINE)
_INNER_COMMAND = re.compile(r"#(?<=##)(?=(?:vso|teamcity)?\[)", re.IGNORECASE)
# Nobody reads more than this, and indenting takes eight times as long as the rest.
_LONGEST_INDENTED = 2**22


def printable(text: str) -> str:
    """Escape whatever a terminal, a parser or a CI system would act on."""
    text = _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    return _INNER_COMMAND.sub(r"\\x23", _LEADING_COMMAND.sub(r"\1\\x3a", text))


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def json_text(document: object) -> str:
    """Return JSON that no CI system acts on, and that still parses to the same values."""
    text = json.dumps(document)
    return _INNER_COMMAND.sub(r"\\u0023", text if len(text) > _LONGEST_INDENTED else json.dumps(document, indent=2))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Iterable[str], most: int = 3) -> str:
    """List the first few names, and how many more there are, for a sentence."""
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")
