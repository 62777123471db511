"""Read a release's manifest as Helm's own parser did.

PyYAML's loader would turn a date into an object that equals nothing live, and takes three times as long over CRDs.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import yaml

from clouds.kube.helm import DamagedRelease
from clouds.kube.objects import dig
from fleet.shared.kinds import Manifest

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS = {
    spelling: value
    for value, words in (
        (None, ("", "~", "null")),
        (True, ("true", "yes", "y", "on")),
        (False, ("false", "no", "n", "off")),
    )
    for word in words
    for spelling in (word, word.capitalize(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,30}|0x[0-9a-fA-F]+|0o[0-7]+|0b[01]+)")
_OCTAL = re.compile(r"[-+]?0[0-7]+")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?")


def objects_in(text: str, source: str) -> list[Manifest]:
    try:
        documents = list(_documents(text))
    except (yaml.YAMLError, KeyError, TypeError, ValueError):
        # Without the error's text, which could quote a Secret.
        raise DamagedRelease(f"{source} is not valid YAML") from None
    items = (item for document in documents for item in dig(document, "items") or [document])
    return [item for item in items if dig(item, "metadata", "name") and item.get("kind") and item.get("apiVersion")]


def _documents(text: str) -> Iterator[Any]:
    open_items: list[Any] = []
    outer: list[tuple[list[Any], str | None]] = []
    anchors: dict[str | None, Any] = {}
    for event in yaml.parse(text, Loader=_LOADER):
        if isinstance(event, yaml.ScalarEvent):
            value = anchors[event.anchor] = _plain(event.value) if event.implicit[0] else event.value
            open_items.append(value)
        elif isinstance(event, yaml.CollectionStartEvent):
            outer.append((open_items, event.anchor))
            open_items = []
        elif isinstance(event, yaml.CollectionEndEvent):
            whole = _mapping(open_items) if isinstance(event, yaml.MappingEndEvent) else open_items
            open_items, anchor = outer.pop()
            anchors[anchor] = whole
            open_items.append(whole)
        elif isinstance(event, yaml.AliasEvent):
            open_items.append(anchors[event.anchor])
        elif isinstance(event, yaml.DocumentEndEvent):
            yield open_items.pop()


def _mapping(items: list[Any]) -> dict[str, Any]:
    keys = (key if isinstance(key, str) else str(key).lower() for key in items[::2])
    mapping = dict(zip(keys, items[1::2], strict=True))
    merged = mapping.pop("<<", [])
    for defaults in merged if isinstance(merged, list) else [merged]:
        mapping = {**defaults, **mapping}
    return mapping


@lru_cache(maxsize=4096)
def _plain(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    digits = text.replace("_", "") if text[0] != "_" else text
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    return float(digits) if _FLOAT.fullmatch(digits) else text
