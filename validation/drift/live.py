"""Fetch many objects in few requests."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Iterable, Sequence
from typing import TypeVar

from clouds.errors import Unreachable
from clouds.kube.client import ApiError, Kube, selector
from clouds.kube.helm import MANAGED_BY_HELM, DamagedRelease
from clouds.kube.objects import dig, name_of
from fleet.shared.kinds import CONFIG_MAP, CRD, SECRET, Kind, Manifest
from validation.result import Outcome, unproven

Unreadable = ApiError | Unreachable | DamagedRelease
UNREADABLE = (ApiError, Unreachable, DamagedRelease)

_AT_ONCE = 16
# The reader may list these only in the releases' namespaces.
_LISTED_BY_NAMESPACE = (SECRET, CONFIG_MAP)

_Value = TypeVar("_Value")


async def attempt(reading: Awaitable[_Value]) -> _Value | Unreadable:
    try:
        return await reading
    except UNREADABLE as error:
        return error


def unread(what: str, error: Unreadable) -> Outcome:
    if isinstance(error, Unreachable):
        fix = error.fix
    elif isinstance(error, ApiError) and error.status == 403:
        fix = "Run as the service account muster-system/muster-drift or a member of its group, and grant it this too."
    else:
        fix = "Deploy again." if isinstance(error, DamagedRelease) else "Look at the API server's and webhooks' logs."
    return unproven(f"{what} could not be read: {error}", fix)


class Reader:
    def __init__(self, kube: Kube) -> None:
        self.kube = kube
        self._kinds: dict[str, dict[str, Kind] | Unreadable] = {}
        self._schemas: dict[Kind, Manifest | None] = {}
        self._turns = asyncio.Semaphore(_AT_ONCE)

    def kind_of(self, manifest: Manifest) -> Kind | None:
        """For a manifest that was fetched. None if the cluster does not serve its kind."""
        served = self._kinds[manifest["apiVersion"]]
        return served.get(manifest["kind"]) if isinstance(served, dict) else None

    async def fetch(self, manifests: Sequence[Manifest]) -> list[Manifest | Unreadable | None]:
        """The live object for each manifest. None only where the server says that there is none."""
        versions = list({manifest["apiVersion"] for manifest in manifests} - self._kinds.keys())
        found = await asyncio.gather(*(attempt(self.kube.kinds_of(version)) for version in versions))
        self._kinds.update(zip(versions, found, strict=True))

        results: list[Manifest | Unreadable | None] = [None] * len(manifests)
        batches = defaultdict(list)
        for index, manifest in enumerate(manifests):
            if isinstance(served := self._kinds[manifest["apiVersion"]], UNREADABLE):
                results[index] = served
            elif kind := self.kind_of(manifest):
                namespace = manifest["metadata"].get("namespace") if kind in _LISTED_BY_NAMESPACE else None
                batches[kind, namespace].append(index)

        async def fill(kind: Kind, namespace: str | None, indices: list[int]) -> None:
            items = await self._batch(kind, namespace, [manifests[index] for index in indices])
            for index, item in zip(indices, items, strict=True):
                results[index] = item

        await asyncio.gather(*(fill(*place, indices) for place, indices in batches.items()))
        return results

    async def schema(self, kind: Kind) -> Manifest | None:
        """None for a kind that is built in."""
        if kind not in self._schemas:
            crd = await self.kube.get(CRD, f"{kind.plural}.{kind.group}") if "." in kind.group else None
            versions = {f"{kind.group}/{each['name']}": each for each in dig(crd, "spec", "versions") or ()}
            self._schemas[kind] = dig(versions.get(kind.api_version), "schema", "openAPIV3Schema")
        return self._schemas[kind]

    async def _batch(
        self, kind: Kind, namespace: str | None, manifests: Sequence[Manifest]
    ) -> Iterable[Manifest | Unreadable | None]:
        def identity(item: Manifest) -> tuple[str | None, str]:
            return item["metadata"].get("namespace") if kind.namespaced else None, name_of(item)

        listed = {}
        # Others' CRDs can be far larger than ours.
        if len(manifests) > 2 and kind != CRD:
            items = await attempt(self.kube.list(kind, namespace, labels=selector(MANAGED_BY_HELM)))
            if isinstance(items, Unreachable):
                return [items] * len(manifests)
            listed = {identity(item): item for item in items} if isinstance(items, list) else {}

        async def get(manifest: Manifest) -> Manifest | Unreadable | None:
            where, name = identity(manifest)
            if (where, name) in listed:
                return listed[where, name]
            async with self._turns:
                return await attempt(self.kube.get(kind, name, where))

        return await asyncio.gather(*map(get, manifests))
