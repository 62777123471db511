"""The rows of `muster plan --against`."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from muster.views.terminal import columns


class Action(StrEnum):
    ADD = "add"
    CHANGE = "change"
    REPLACE = "replace"
    REMOVE = "remove"


@dataclass(frozen=True)
class Change:
    action: Action
    # "cluster", "pool", "team", "release" or "setting"
    kind: str
    name: str
    detail: str = ""

    @property
    def is_loss(self) -> bool:
        return self.action in (Action.REPLACE, Action.REMOVE)


Changes = dict[str, list[Change]]


def change_lines(changes: Changes) -> Iterator[str]:
    """Each cluster's changes as lines. What ends work or deletes something is in capitals."""
    losses = 0
    for name, found in changes.items():
        yield name if found else f"{name}: no change"
        rows = []
        for change in found:
            losses += change.is_loss
            action = change.action.upper() if change.is_loss else change.action
            rows.append((action, f"{change.kind} {change.name}", change.detail))
        yield from columns(rows, indent="  ")
    yield ""
    yield f"Changes: {sum(map(len, changes.values()))}. Of these, {losses} would replace or remove something."
