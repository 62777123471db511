"""Everything that a run creates, so that all of it, and nothing else, is removed."""

import asyncio
from collections.abc import Iterable

from clouds.errors import Unreachable
from clouds.kube.client import ApiError, Kube
from clouds.kube.objects import describe, labels_of, name_of, owners_of, uid_of
from fleet.shared.kinds import Kind, Manifest

RUN_LABEL = "muster/run"


def descendants(roots: Iterable[Manifest], candidates: Iterable[Manifest]) -> set[str]:
    """The UIDs of the roots, and of whatever they own at any depth."""
    found, rest = set(map(uid_of, roots)), list(candidates)
    while children := {uid_of(item) for item in rest if owners_of(item) & found} - found:
        found |= children
    return found


class Inventory:
    def __init__(self, kube: Kube, run_id: str) -> None:
        self._kube = kube
        self._run_id = run_id
        self._requests: set[asyncio.Task[Manifest]] = set()
        # Requests that got no answer, and may have created something all the same.
        self._unanswered: list[tuple[Kind, Manifest]] = []
        self._standing: dict[str, tuple[Kind, Manifest]] = {}
        self.created: list[Manifest] = []
        # Set when the cleanup begins, since work that several checks share outlasts those checks.
        self.closed = False

    async def create(self, kind: Kind, manifest: Manifest) -> Manifest:
        """The request runs to its end even if the caller is cancelled, so that its object is on record."""
        if self.closed:
            raise Unreachable("the run has ended")
        metadata = {**manifest["metadata"], "labels": {**labels_of(manifest), RUN_LABEL: self._run_id}}
        request = asyncio.create_task(self._create(kind, {**manifest, "metadata": metadata}))
        self._requests.add(request)
        return await asyncio.shield(request)

    async def remove(self, item: Manifest) -> None:
        if entry := self._standing.get(uid_of(item)):
            await self._kube.delete(*entry)
            self._standing.pop(uid_of(item), None)

    async def remove_all(self, *, keep: Manifest | None = None) -> list[str]:
        """Returns what could not be removed, each with the reason."""
        await asyncio.gather(*self._requests, return_exceptions=True)
        unanswered, self._unanswered = self._unanswered, []
        standing = [item for _, item in self._standing.values() if item is not keep]
        results = await asyncio.gather(
            *map(self.remove, standing), *(self._remove_if_made(*entry) for entry in unanswered), return_exceptions=True
        )
        items = [*standing, *(manifest for _, manifest in unanswered)]
        return [f"{describe(item)}: {error}" for item, error in zip(items, results, strict=True) if error]

    async def _create(self, kind: Kind, manifest: Manifest) -> Manifest:
        try:
            item = await self._kube.create(kind, manifest)
        except Unreachable:
            self._unanswered.append((kind, manifest))
            raise
        except ApiError as error:
            # A request that was sent again after a broken connection finds its own object there.
            earlier = await self._find(kind, manifest) if error.reason == "AlreadyExists" else None
            if earlier is None:
                raise
            item = earlier
        self._standing[uid_of(item)] = (kind, item)
        self.created.append(item)
        return item

    async def _remove_if_made(self, kind: Kind, manifest: Manifest) -> None:
        if item := await self._find(kind, manifest):
            await self._kube.delete(kind, item)

    async def _find(self, kind: Kind, manifest: Manifest) -> Manifest | None:
        item = await self._kube.get(kind, name_of(manifest), manifest["metadata"].get("namespace"))
        return item if item and labels_of(item).get(RUN_LABEL) == self._run_id else None
