"""What drift has to know of a system, beyond the releases and objects of the plan."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from charts.record import Record
from clouds.kube.client import Kube
from fleet.shared.kinds import Kind, Manifest


@dataclass(frozen=True)
class FieldRules:
    """How to compare the fields of some kinds. Each set holds names of fields."""

    # Maps of the user's own text, where "" is a value and "1.10" is not "1.1".
    text_maps: frozenset[str] = frozenset()
    quantities: frozenset[str] = frozenset()
    quantity_maps: frozenset[str] = frozenset()
    durations: frozenset[str] = frozenset()
    # False, zero or empty says something else than absent.
    meaningful_when_blank: frozenset[str] = frozenset()
    # Lists whose order does not matter.
    sets: frozenset[str] = frozenset()
    # Values that a controller fills in, by the end of their path.
    defaults: dict[tuple[str, ...], tuple[Any, ...]] = field(default_factory=dict)

    def __or__(self, other: "FieldRules") -> "FieldRules":
        return FieldRules(**{name: ours | getattr(other, name) for name, ours in vars(self).items()})


@dataclass(frozen=True, kw_only=True)
class DriftExtras:
    # The kinds of its queues. One that the config does not declare is noted.
    queues: tuple[Kind, ...]
    # Lists what acts on the system from outside its release. That is drift, and a repair deletes it.
    strays: Callable[[Kube, Record], Awaitable[list[tuple[Kind, Manifest]]]] | None
    fields: FieldRules
    # Whether clusters often have it for reasons of their own, so that a release that the plan lacks is only a note.
    is_common: bool
