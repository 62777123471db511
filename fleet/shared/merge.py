"""Merge settings the way Helm merges values."""

from collections.abc import Mapping
from typing import Any


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` with `over` merged in: objects key by key, while anything else, lists included, replaces."""
    result = dict(base)
    for key, value in over.items():
        both_objects = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both_objects else value
    return result
