"""Build JSON-like data from the events of PyYAML's parser, in one pass and within the limits.

PyYAML's own loader has no limits, and takes three times as long.
"""

import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import yaml
from yaml import AliasEvent, DocumentStartEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from fleet.shared.errors import UsageError
from fleet.shared.reading import limits
from fleet.shared.reading.yaml_scalars import STANDARD_TAG, kubernetes_value, portable_value, tagged_value

_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_SCALAR_TAGS = {
    STANDARD_TAG + name for name in ("str", "int", "float", "bool", "null", "binary", "timestamp", "value", "merge")
}
_COLLECTION_TAGS = {f"{STANDARD_TAG}map", f"{STANDARD_TAG}seq"}


class _Anchored(NamedTuple):
    """The value of an anchor, and what each alias of it adds to the size of the data."""

    value: Any
    values: int
    characters: int


def documents(text: str, source: object, *, unique_keys: bool, as_helm: bool) -> list[Any]:
    """Return the documents that are not empty. Raises UsageError, with the line where there is one."""
    try:
        builder = _Builder(_PARSER(text).get_event, source, unique_keys=unique_keys, as_helm=as_helm)
        return [document for document in builder.documents() if document is not None]
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):
            raise limits.too_deep(source) from None
        raise UsageError(_describe(error, text, source)) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, text.find(chr(error.character))) + 1
        raise UsageError(f"{source}, line {line}: YAML has no character U+{error.character:04X}. Remove it.") from None
    except ValueError:
        # Without the error's text, which would quote the value.
        raise UsageError(f"{source} is not valid YAML: a value does not fit its type. Put it in quotes.") from None


class _Builder:
    def __init__(self, next_event: Callable[[], Any], source: object, *, unique_keys: bool, as_helm: bool) -> None:
        self._next_event = next_event
        self._source = source
        self._unique_keys = unique_keys
        self._as_helm = as_helm
        self._untagged_value = kubernetes_value if as_helm else portable_value
        # None while the anchor's own value is being read.
        self._anchors: dict[str, _Anchored | None] = {}
        self._values = self._characters = 0

    def documents(self) -> Iterator[Any]:
        for event in iter(self._next_event, None):
            if type(event) is DocumentStartEvent:
                self._anchors = {}
                document = self._node(self._next_event(), 1)
                if self._anchors:
                    # Aliases can make the data deeper than its text.
                    limits.check_size(document, self._source)
                yield document

    def _node(self, event: Any, depth: int) -> Any:
        """Return the value that starts with this event, and consume the rest of its events."""
        if event.anchor is not None:
            return self._alias(event) if type(event) is AliasEvent else self._anchored(event, depth)
        if type(event) is ScalarEvent:
            text = event.value
            self._count(1, len(text))
            if event.implicit[0]:
                return self._untagged_value(text)
            return text if event.tag is None else self._tagged(event)
        self._count(1, 0)
        if depth > limits.MAX_DEPTH:
            raise limits.too_deep(self._source)
        if not event.implicit:
            self._check_tag(event, _COLLECTION_TAGS)
        return self._mapping(depth + 1) if type(event) is MappingStartEvent else self._sequence(depth + 1)

    def _sequence(self, depth: int) -> list[Any]:
        items = []
        while type(event := self._next_event()) is not SequenceEndEvent:
            items.append(self._node(event, depth))
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        key_events: dict[str, Any] = {}
        while type(event := self._next_event()) is not MappingEndEvent:
            key = self._node(event, depth)
            if key == "<<" and _is_merge_key(event):
                merged |= self._merged(self._next_event(), depth)
                continue
            if type(key) is not str:
                key = _key_as_text(key, event)
            if self._unique_keys and (first := key_events.setdefault(key, event)) is not event:
                problem = f'the key "{key}" is given twice, first on line {first.start_mark.line + 1}'
                raise UsageError(f"{self._source}, line {event.start_mark.line + 1}: {problem}. Keep one.")
            mapping[key] = self._node(self._next_event(), depth)
        return merged | mapping if merged else mapping

    def _merged(self, event: Any, depth: int) -> dict[str, Any]:
        """Return the entries that a `<<` key brings in. Of a list of mappings, the first to have a key wins."""
        value = self._node(event, depth)
        mappings = value if isinstance(value, list) else [value]
        if not all(isinstance(each, dict) for each in mappings):
            raise _invalid(event, "expected a mapping or list of mappings for merging")
        return {key: item for each in reversed(mappings) for key, item in each.items()}

    def _anchored(self, event: Any, depth: int) -> Any:
        """Read a node that has an anchor, and keep its value and size for the aliases."""
        name, values, characters = event.anchor, self._values, self._characters
        self._anchors[name] = event.anchor = None
        value = self._node(event, depth)
        self._anchors[name] = _Anchored(value, self._values - values, self._characters - characters)
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _invalid(event, "found undefined alias")
        anchored = self._anchors[event.anchor]
        if anchored is None:
            # The value would contain itself.
            raise limits.too_deep(self._source)
        self._count(anchored.values, anchored.characters)
        return anchored.value

    def _count(self, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > limits.MAX_VALUES:
            raise limits.too_many_values(self._source)
        if self._characters > limits.MAX_BYTES:
            raise limits.too_large(f"{self._source}, with its aliases written out,")

    def _tagged(self, event: Any) -> Any:
        self._check_tag(event, _SCALAR_TAGS)
        value = tagged_value(event.tag, event.value)
        return value.decode(errors="replace") if self._as_helm and isinstance(value, bytes) else value

    def _check_tag(self, event: Any, known: set[str]) -> None:
        if event.tag not in known and not self._as_helm:
            raise _invalid(event, f"could not determine a constructor for the tag {event.tag!r}")


def _is_merge_key(event: Any) -> bool:
    """Whether a `<<` merges. In quotes it is a key like any other."""
    return type(event) is ScalarEvent and (event.implicit[0] or event.tag == f"{STANDARD_TAG}merge")


def _key_as_text(key: object, event: Any) -> str:
    """Spell a number, a boolean or null as JSON does, since JSON's keys are all strings."""
    if isinstance(key, dict | list | bytes):
        raise _invalid(event, "found unhashable key")
    return json.dumps(key)


def _invalid(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


def _describe(error: yaml.MarkedYAMLError, text: str, source: object) -> str:
    if error.problem_mark is None:
        return f"{source}: not valid YAML: {error.problem}."
    number = error.problem_mark.line
    line = "".join(text.split("\n")[number : number + 1])
    hint = " Indent with spaces, not tabs." if line.lstrip(" ").startswith("\t") else ""
    if ":\xa0" in text:
        number, hint = text.count("\n", 0, text.find(":\xa0")), " A no-break space follows a colon. Type it again."
    return f"{source}, line {number + 1}: not valid YAML: {error.problem}.{hint}"
