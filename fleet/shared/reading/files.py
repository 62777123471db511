"""Read the files that users bring, within limits and with errors that name the line."""

import codecs
import json
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from fleet.shared.errors import MissingFile, UsageError
from fleet.shared.reading import limits
from fleet.shared.reading.json_places import Location, places, tokens

_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def file_at(path: Path, name: str) -> Path:
    """Return the path itself or, if that is a folder, the file of this name in it."""
    # Reading the path will say what is wrong with it.
    with suppress(OSError):
        if path.is_dir():
            return path / name
    return path


def read_text(path: Path) -> str:
    """Read a UTF-8 file, with or without a byte-order mark."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.MAX_BYTES + 1)
    except FileNotFoundError:
        raise MissingFile(f"{path} does not exist.") from None
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    except ValueError:
        raise UsageError(f"{str(path)!r} is not the name of a file.") from None
    if len(data) > limits.MAX_BYTES:
        raise limits.too_large(path)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in data[:2]:
        raise UsageError(f"{path}, line 1: the file is saved as UTF-16. Save it as UTF-8.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: the text is not UTF-8. Save the file as UTF-8.") from None


def parse_json(text: str, source: object) -> Any:
    """Parse strict JSON, as `cdk` does, and refuse a key that is given twice."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs):
            raise UsageError(f"{source}, {_describe_repeated_key(text)}. Keep one.")
        return found

    def refuse(word: str) -> NoReturn:
        line = next((line for token, line in tokens(text) if token[0].startswith(word)), 1)
        raise UsageError(f"{source}, line {line}: {word} is not a JSON number.")

    def finite(number: str) -> float:
        return float(number) if math.isfinite(float(number)) else refuse(number)

    try:
        value = json.loads(text, object_pairs_hook=unique, parse_constant=refuse, parse_float=finite)
    except json.JSONDecodeError as error:
        raise UsageError(f"{source}, {_describe_syntax(text, error)}") from None
    except RecursionError:
        raise limits.too_deep(source) from None
    except ValueError as error:
        raise UsageError(f"{source} is not valid JSON: {error}.") from None
    limits.check_size(value, source)
    if _SURROGATE_ESCAPE.search(text):
        _refuse_half_characters(text, source)
    return value


def parse_yaml(text: str, source: object, *, unique_keys: bool = False, as_helm: bool = False) -> list[Any]:
    """Parse YAML, and return its documents that are not empty. Every key is a string.

    `unique_keys` refuses a key that is given twice. It is for users' files: charts repeat keys, and Helm allows it.

    `as_helm` is for text that Helm has sent to a cluster, which has to equal what the cluster holds: `y` and `n` are
    booleans, `1e3` is a number, and an unknown tag is ignored. Otherwise those are strings, and the tag is refused.
    """
    from fleet.shared.reading.yaml_reader import documents

    return documents(text, source, unique_keys=unique_keys, as_helm=as_helm)


def _refuse_half_characters(text: str, source: object) -> None:
    """Refuse an escape of half a surrogate pair, which JSON allows and no other format can carry."""
    for token, line in tokens(text):
        if token[1] and re.search("[\ud800-\udfff]", json.loads(token[1])):
            raise UsageError(f"{source}, line {line}: a \\u escape holds only half of a character. Write it out.")


def _describe_syntax(text: str, error: json.JSONDecodeError) -> str:
    before, after = text[: error.pos].rstrip(), text[error.pos :].lstrip(" \t\r\n")
    line, cause = error.lineno, f"not valid JSON at column {error.colno}: {error.msg}."
    if not text.strip():
        cause = "the file is empty."
    elif after.startswith(("//", "/*", "#")):
        cause = 'JSON has no comments. Remove it, or use a key that starts with "_comment".'
    elif "trailing comma" in error.msg or (before.endswith(",") and after.startswith(("}", "]"))):
        # Before Python 3.13 the parser points at the bracket.
        line = before.count("\n") + 1 if before.endswith(",") else line
        cause = "a trailing comma stands before the closing bracket. Remove it."
    elif not after or error.msg.startswith("Unterminated"):
        cause = "the file ends in the middle of a value. It may be truncated."
    elif after[0] in "'\u2018\u201c\u201d":
        cause = 'JSON strings need straight double quotes (").'
    elif after[0] == "\xa0":
        cause = "a no-break space stands where a space should. Type it again."
    elif after[0] == "\\":
        cause = "a backslash in a string has to be written twice. In a path, use a slash."
    return f"line {line}: {cause}"


def _describe_repeated_key(text: str) -> str:
    lines: dict[Location, int] = {}
    for location, line in places(text):
        if location in lines:
            return f'line {line}: the key "{location[-1]}" is given twice, first on line {lines[location]}'
        lines[location] = line
    return "a key is given twice"
