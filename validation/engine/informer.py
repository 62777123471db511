"""A local copy of some objects, kept current by a watch."""

import asyncio
from collections.abc import Callable

from clouds.errors import Unreachable
from clouds.kube.client import ApiError, Kube
from clouds.kube.objects import name_of, uid_of
from fleet.shared.kinds import EVENT, Kind, Manifest

_RECONNECT_SECONDS = 0.1


class Informer:
    def __init__(self, kube: Kube, kind: Kind, namespace: str | None, labels: str, changed: Callable[[], None]) -> None:
        self.kind = kind
        self._kube = kube
        self._namespace = namespace
        self._labels = labels
        self._changed = changed
        self._live: dict[str, Manifest] = {}
        self._departed: dict[str, Manifest] = {}
        self._version = ""
        self._failure: Exception | None = None

    @property
    def live(self) -> list[Manifest]:
        return list(self._current().values())

    @property
    def seen(self) -> list[Manifest]:
        """The live objects, and the last state of those that are gone."""
        return [*self._current().values(), *self._departed.values()]

    def named(self, name: str, namespace: str | None = None) -> Manifest | None:
        return self._current().get(f"{namespace or self._namespace or ''}/{name}")

    def latest(self, item: Manifest) -> Manifest | None:
        """The current state of this very object."""
        found = self._current().get(_key(item))
        return found if found and uid_of(found) == uid_of(item) else None

    async def load(self) -> None:
        # Events from before the watch began cannot be about this run, so the first list asks only for a version.
        from_now = self.kind == EVENT and not self._version
        fields = "metadata.name=none" if from_now else ""
        listed: dict[str, Manifest] = {}
        async for page in self._kube.pages(self.kind, self._namespace, labels=self._labels, fields=fields):
            listed |= {_key(item): _slim(item) for item in page["items"]}
            self._version = page["metadata"]["resourceVersion"]
        for gone in [item for key, item in self._live.items() if key not in listed]:
            self._depart(gone)
        self._live = listed
        self._changed()

    async def follow(self) -> None:
        """Keep the copy current until cancelled. If that cannot be done, reading the copy raises."""
        try:
            while True:
                try:
                    await self._apply_changes()
                except ApiError as error:
                    if error.status not in (410, 429) and error.status < 500:
                        raise
                    await self.load()
                await asyncio.sleep(_RECONNECT_SECONDS)
        except Exception as error:
            # A copy that has gone stale would look like a scheduler that has gone silent.
            self._failure = (
                error if isinstance(error, ApiError) else Unreachable(f"a watch broke off: {error}", "Run again.")
            )
            self._changed()

    async def _apply_changes(self) -> None:
        async for change, item in self._kube.watch(self.kind, self._namespace, self._version, labels=self._labels):
            self._version = item["metadata"]["resourceVersion"]
            if change == "BOOKMARK":
                continue
            if change == "DELETED":
                self._live.pop(_key(item), None)
                self._depart(_slim(item))
            else:
                self._live[_key(item)] = _slim(item)
            self._changed()

    def _depart(self, item: Manifest) -> None:
        item["metadata"].setdefault("deletionTimestamp", "unknown")
        self._departed[uid_of(item)] = item

    def _current(self) -> dict[str, Manifest]:
        if self._failure:
            raise self._failure
        return self._live


def _key(item: Manifest) -> str:
    return f"{item['metadata'].get('namespace', '')}/{name_of(item)}"


def _slim(item: Manifest) -> Manifest:
    """Drop the bulky fields that no check reads."""
    item["metadata"].pop("managedFields", None)
    if isinstance(item.get("status"), dict):
        item["status"].pop("images", None)
    return item
