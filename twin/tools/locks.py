"""Lock the folders of the cache: a shared lock while one is used, and an exclusive lock to prune it.

The lock is on the folder itself, so it follows a rename, works in a read-only cache and ends with its process.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

_kept: dict[Path, int] = {}


def share_until_exit(folder: Path) -> None:
    """Take a shared lock on the folder, if it is there, until this process ends."""
    with suppress(OSError):
        descriptor, earlier = os.open(folder, os.O_RDONLY), _kept.pop(folder, None)
        _kept[folder] = descriptor
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        finally:
            if earlier is not None:
                os.close(earlier)


@contextmanager
def shared(folder: Path) -> Iterator[None]:
    """Make the folder if need be, and hold a shared lock on it within the block."""
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder, fcntl.LOCK_SH):
        yield


def try_exclusive(path: Path) -> AbstractContextManager[bool]:
    """Try to lock a folder or file exclusively for the block, without waiting. Yield whether that worked."""
    return _locked(path, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextmanager
def _locked(path: Path, how: int) -> Iterator[bool]:
    with ExitStack() as stack:
        granted = True
        try:
            descriptor = os.open(path, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, how)
        except OSError as error:
            # What is gone, or lies on a file system without locks, has no holder.
            granted = not isinstance(error, BlockingIOError)
        yield granted
