"""Ask a twin's API server whether it would accept some objects."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from clouds.errors import Unreachable
from clouds.kube.client import ApiError, Kube, path_of
from fleet.shared.kinds import CRD, NAMESPACE, Kind, Manifest

NO_SUCH_KIND = "has no such kind"

_CRD_SECONDS = 60


async def refusals(kube: Kube, objects: Sequence[Manifest], installed_with: Sequence[Manifest]) -> list[str]:
    """Dry-run the objects, and return each refusal in the server's words. CRDs in `installed_with` count as present."""
    used = {(item["apiVersion"].partition("/")[0], item["kind"]) for item in objects}
    crds = [item for item in installed_with if CRD.describes(item) and _defines(item) in used]
    namespaces = {item["metadata"]["name"] for item in await kube.list(NAMESPACE)}
    refused = []
    async with _temporary_crds(kube, crds):
        kinds = {version: await kube.kinds_of(version) for version in {item["apiVersion"] for item in objects}}
        for item in objects:
            kind = kinds[item["apiVersion"]].get(item["kind"])
            problem = await _refusal(kube, kind, item, namespaces) if kind else f"{item['apiVersion']} {NO_SUCH_KIND}"
            if problem:
                refused.append(f"{item['kind']} {item['metadata'].get('name')} ({problem})")
    return refused


async def _refusal(kube: Kube, kind: Kind, item: Manifest, namespaces: set[str]) -> str | None:
    # A twin lacks the namespaces of the releases that it does not run.
    namespace = item["metadata"].get("namespace")
    namespace = namespace if namespace in namespaces else "default"
    # YAML has sets and bytes, which JSON does not.
    body = json.loads(json.dumps({**item, "metadata": {**item["metadata"], "namespace": namespace}}, default=str))
    params = {"dryRun": "All", "fieldValidation": "Strict"}
    try:
        await kube.request("POST", path_of(kind, namespace), params=params, body=body)
    except ApiError as error:
        # The name is looked up last, after validation and admission.
        return None if error.reason == "AlreadyExists" else error.message
    return None


def _defines(crd: Manifest) -> tuple[str, str]:
    spec = crd.get("spec", {})
    return spec.get("group"), spec.get("names", {}).get("kind")


@asynccontextmanager
async def _temporary_crds(kube: Kube, crds: Sequence[Manifest]) -> AsyncIterator[None]:
    """Create the missing CRDs for the block. An object can be dry-run only while its CRD really exists."""
    created = []
    try:
        for crd in crds:
            if await kube.get(CRD, crd["metadata"]["name"]) is None:
                created.append(await kube.create(CRD, crd))
        for crd in created:
            await _wait_for_discovery(kube, crd, bool)
        yield
    finally:
        for crd in created:
            await kube.delete(CRD, crd)
        for crd in created:
            await _wait_for_discovery(kube, crd, lambda served: not served)


async def _wait_for_discovery(kube: Kube, crd: Manifest, wanted: Callable[[bool], bool]) -> None:
    group, kind = _defines(crd)
    version = next(each["name"] for each in crd["spec"]["versions"] if each["storage"])
    try:
        async with asyncio.timeout(_CRD_SECONDS):
            while not wanted(kind in await kube.kinds_of(f"{group}/{version}")):  # noqa: ASYNC110
                await asyncio.sleep(0.1)
    except TimeoutError:
        raise Unreachable(f"the CRD {crd['metadata']['name']} did not settle within {_CRD_SECONDS} s") from None
