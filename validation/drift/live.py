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

_MAX_CONCURRENT_GETS = 16
# The reader may list these only in the releases' namespaces.
_LISTED_BY_NAMESPACE = (SECRET, CONFIG_MAP)

_Value = TypeVar("_Value")


async def or_error(reading: Awaitable[_Value]) -> _Value | Unreadable:
    """Await a request, and return its error instead of raising it, so that one failure does not end the run."""
    try:
        return await reading
    except UNREADABLE as error:
        return error


def read_failure(what: str, error: Unreadable) -> Outcome:
    """Return the unproven outcome for something that could not be read, with the fix that suits the error."""
    if isinstance(error, Unreachable):
        fix = error.fix
    elif isinstance(error, ApiError) and error.status == 403:
        fix = "Run as the service account muster-system/muster-drift or a member of its group, and grant it this too."
    else:
        fix = "Deploy again." if isinstance(error, DamagedRelease) else "Look at the API server's and webhooks' logs."
    return unproven(f"{what} could not be read: {error}", fix)


class Reader:
    """Reads live objects, and caches API discovery and schemas."""

    def __init__(self, kube: Kube) -> None:
        self.kube = kube
        self._kinds: dict[str, dict[str, Kind] | Unreadable] = {}
        self._schemas: dict[Kind, Manifest | None] = {}
        self._semaphore = asyncio.Semaphore(_MAX_CONCURRENT_GETS)

    def kind_of(self, manifest: Manifest) -> Kind | None:
        """Return the kind of a manifest that was fetched, or None if the cluster does not serve it."""
        served = self._kinds[manifest["apiVersion"]]
        return served.get(manifest["kind"]) if isinstance(served, dict) else None

    async def fetch(self, manifests: Sequence[Manifest]) -> list[Manifest | Unreadable | None]:
        """Return the live object for each manifest. It is None only where the server says that there is none."""
        versions = list({manifest["apiVersion"] for manifest in manifests} - self._kinds.keys())
        found = await asyncio.gather(*(or_error(self.kube.kinds_of(version)) for version in versions))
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
        """Return a custom resource's OpenAPI schema, or None for a kind that is built in."""
        if kind not in self._schemas:
            crd = await self.kube.get(CRD, f"{kind.plural}.{kind.group}") if "." in kind.group else None
            versions = {f"{kind.group}/{each['name']}": each for each in dig(crd, "spec", "versions") or ()}
            self._schemas[kind] = dig(versions.get(kind.api_version), "schema", "openAPIV3Schema")
        return self._schemas[kind]

    async def _batch(
        self, kind: Kind, namespace: str | None, manifests: Sequence[Manifest]
    ) -> Iterable[Manifest | Unreadable | None]:
        """Fetch objects of one kind: by one list if there are several, and then by name those that it lacks."""

        def identity(item: Manifest) -> tuple[str | None, str]:
            return item["metadata"].get("namespace") if kind.namespaced else None, name_of(item)

        listed = {}
        # CRDs are never listed, since those of other releases can be far larger than Muster's.
        if len(manifests) > 2 and kind != CRD:
            items = await or_error(self.kube.list(kind, namespace, labels=selector(MANAGED_BY_HELM)))
            if isinstance(items, Unreachable):
                return [items] * len(manifests)
            listed = {identity(item): item for item in items} if isinstance(items, list) else {}

        async def get(manifest: Manifest) -> Manifest | Unreadable | None:
            where, name = identity(manifest)
            if (where, name) in listed:
                return listed[where, name]
            async with self._semaphore:
                return await or_error(self.kube.get(kind, name, where))

        return await asyncio.gather(*map(get, manifests))
