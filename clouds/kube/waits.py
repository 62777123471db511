"""Wait for a webhook by asking it."""

import asyncio
import time

from clouds.kube.client import ApiError, Kube
from fleet.shared.kinds import Kind, Manifest


async def wait_until_accepted(kube: Kube, kind: Kind, manifest: Manifest, seconds: float) -> None:
    """Retry a dry-run create until it is accepted. When time is up, raise the last refusal."""
    deadline, pause = time.monotonic() + seconds, 0.1
    while True:
        try:
            await kube.create(kind, manifest, dry_run=True)
        except ApiError:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(pause)
            pause = min(2 * pause, 0.5)
        else:
            return
