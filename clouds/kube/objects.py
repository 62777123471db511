"""Read Kubernetes objects, whose fields may all be missing."""

from collections.abc import Iterable
from typing import Any

from fleet.shared.kinds import Manifest

# A field selector.
UNFINISHED_PODS = "status.phase!=Succeeded,status.phase!=Failed"


def dig(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def name_of(item: Manifest) -> str:
    return str(item["metadata"]["name"])


def uid_of(item: Manifest) -> str:
    return str(item["metadata"]["uid"])


def labels_of(item: Manifest) -> dict[str, str]:
    return dig(item, "metadata", "labels") or {}


def owners_of(item: Manifest) -> set[str]:
    return {owner["uid"] for owner in dig(item, "metadata", "ownerReferences") or ()}


def owned_by(items: Iterable[Manifest], owners: Iterable[Manifest]) -> list[Manifest]:
    uids = set(map(uid_of, owners))
    return [item for item in items if uids & owners_of(item)]


def describe(item: Manifest) -> str:
    namespace = item["metadata"].get("namespace")
    return f"{item['kind']} {namespace + '/' if namespace else ''}{name_of(item)}"


def is_leaving(item: Manifest) -> bool:
    return bool(dig(item, "metadata", "deletionTimestamp"))


def condition(item: Manifest | None, kind: str, status: str = "True") -> Manifest | None:
    """The condition of this type, if it has this status."""
    conditions = dig(item, "status", "conditions") or ()
    return next((each for each in conditions if (each.get("type"), each.get("status")) == (kind, status)), None)


def words_of(statement: Manifest) -> str:
    """What a condition, an event or a container's state says."""
    return ": ".join(str(statement[key]).strip() for key in ("reason", "message") if statement.get(key))


def reporter_of(event: Manifest) -> str:
    # The systems use both of Kubernetes' event recorders.
    return str(event.get("reportingComponent") or dig(event, "source", "component") or "")
