"""What Helm leaves undone when it installs or upgrades a chart."""

import asyncio
import time
from collections.abc import Iterable, Iterator

from charts.steps import Release
from clouds.kube.client import APPLY, FIELD_MANAGER, Kube, path_of
from clouds.kube.helm import read_release
from fleet.shared.kinds import CRD, MUTATING_WEBHOOKS, SECRET, VALIDATING_WEBHOOKS, Manifest

_AUTHORITY = "ca.crt"
_WEBHOOKS = (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS)


class Unfinished(Exception):
    """An upgrade could not be finished. The message names the cause and the fix."""


async def finish_upgrade(kube: Kube, release: Release, seconds: float) -> None:
    """Apply the chart's CRDs, which Helm never upgrades, and wait until its webhook has a certificate again."""
    # Helm's own record holds the whole chart, so nothing has to be downloaded again.
    installed = await read_release(kube, release.name, release.namespace, "status=deployed")
    if installed is None:
        raise Unfinished(f"Helm has no deployed release {release.name}. Install it again: pulumi up --refresh")
    for crd in installed.crds():
        # On the server, since JobSet's is too large for the annotation that kubectl's own way needs.
        await kube.request(
            "PATCH",
            path_of(CRD, name=crd["metadata"]["name"]),
            params={"fieldManager": FIELD_MANAGER, "force": "true"},
            body=crd,
            content_type=APPLY,
        )
    objects = installed.objects([kind.kind for kind in (SECRET, *_WEBHOOKS)])
    deadline = time.monotonic() + seconds
    for name in _blanked_secrets(objects):
        while not await _is_in_use(kube, name, release.namespace, objects):
            if time.monotonic() > deadline:
                raise Unfinished(
                    f"{release.name} did not fill its certificate Secret {name} and hand it to its webhooks within "
                    f"{seconds:.0f} s. Restart it: kubectl -n {release.namespace} rollout restart deployment"
                )
            await asyncio.sleep(0.5)


def _blanked_secrets(objects: Iterable[Manifest]) -> Iterator[str]:
    """The names of the Secrets that the chart declares with an empty certificate, as JobSet's does.

    Each upgrade wipes what the controller had put there.
    """
    for item in filter(SECRET.describes, objects):
        if (item.get("data") or {}).get(_AUTHORITY) == "":
            yield item["metadata"]["name"]


async def _is_in_use(kube: Kube, secret: str, namespace: str, objects: Iterable[Manifest]) -> bool:
    """Whether the Secret is filled, and the webhook configurations trust its authority.

    Until then, a dry run would only show that the old certificate still works.
    """
    authority = ((await kube.get(SECRET, secret, namespace) or {}).get("data") or {}).get(_AUTHORITY)
    bundles = [
        webhook["clientConfig"].get("caBundle")
        for item in objects
        for kind in _WEBHOOKS
        if kind.describes(item)
        for webhook in (await kube.get(kind, item["metadata"]["name"]) or {}).get("webhooks") or ()
    ]
    return bool(authority) and all(bundle == authority for bundle in bundles)
