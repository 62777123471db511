"""Install one conda package. This runs as a process of its own, because rattler's threads cannot be interrupted."""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(channel: str, spec: str, staging: str, final: str, packages: str, repodata: str) -> None:
    records = await rattler.solve(
        [channel], [spec], gateway=rattler.Gateway(Path(repodata)), virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(
        records,
        staging,
        cache_dir=Path(packages),
        alternative_target_prefix=final,
        execute_link_scripts=False,
        show_progress=False,
    )


def main() -> int:
    try:
        asyncio.run(install(*sys.argv[1:]))
    except Exception as error:  # rattler's errors share no base class
        print(f"{error}\nCheck the network, or name a mirror in MUSTER_CONDA_CHANNEL.", file=sys.stderr, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    # A thread of rattler's that calls into Python while that shuts down aborts the process, after a success too.
    os._exit(main())
