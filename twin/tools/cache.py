"""The tool cache: a folder for each tool and version, which is either whole or absent."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Protocol

import filelock

from fleet.shared.folders import cache_directory
from twin.errors import TwinError
from twin.tools import locks

Progress = Callable[[str], None]

# Marks the name of a folder that is being made or removed.
PARTIAL = ".partial-"

_RECEIPT = "receipt.json"


def quiet(_message: str) -> None:
    """Discard a progress message."""


class Tool(Protocol):
    """Something that can be put into a folder of the cache."""

    @property
    def key(self) -> str:
        """The name of its folder, which changes whenever the content would."""

    @property
    def task(self) -> str:
        """The work of making it, for messages, such as "build kueue 0.19.2"."""

    @property
    def seconds(self) -> int:
        """About how long making it takes on two cores with empty caches."""

    def make(self, staging: Path, progress: Progress) -> list[Path]:
        """Fill `staging`, and return the files to check before each use."""


def folder_of(tool: Tool) -> Path:
    return cache_directory() / "tools" / tool.key


def is_cached(tool: Tool) -> bool:
    """Return whether the tool's files are all there, and unchanged since they were made."""
    folder = folder_of(tool)
    try:
        receipt = json.loads((folder / _RECEIPT).read_text())
        return bool(receipt) and all(_unchanged(folder / name, *facts) for name, facts in receipt.items())
    except (OSError, ValueError, TypeError, AttributeError):
        return False


def was_made(folder: Path) -> bool:
    """Return whether Muster made the folder, for any version of a tool. Its lock file shows that."""
    return lock_of(folder).exists()


def missing(tools: Iterable[Tool]) -> list[Tool]:
    return [tool for tool in {tool.key: tool for tool in tools}.values() if not is_cached(tool)]


def forecast(tools: Sequence[Tool]) -> str:
    """Say how long it takes to make these tools, and list the tasks."""
    return f"{_duration(sum(tool.seconds for tool in tools))} on two cores: {', '.join(tool.task for tool in tools)}"


def ensure(tool: Tool, progress: Progress = quiet) -> Path:
    """Return the tool's folder, making it first if it is missing or damaged. It is not pruned while we run."""
    folder = folder_of(tool)
    locks.share_until_exit(folder)
    if is_cached(tool):
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(lock_of(folder))
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            progress(f"Waiting for another run to {tool.task}")
            lock.acquire()
        try:
            if not is_cached(tool):
                progress(tool.task[0].upper() + tool.task[1:] + f" ({_duration(tool.seconds)})")
                _make(tool, folder, progress)
            locks.share_until_exit(folder)
        finally:
            lock.release()
    except OSError as error:
        raise TwinError(f"Could not {tool.task}: {error}. MUSTER_CACHE_DIR moves the cache.") from error
    return folder


def ensure_all(tools: Sequence[Tool], progress: Progress) -> None:
    """Say what is missing and how long it will take, then make it."""
    for tool in tools:
        locks.share_until_exit(folder_of(tool))
    absent = missing(tools)
    if len(absent) > 1:
        progress(f"First use, {forecast(absent)}. They are kept in {cache_directory()}.")
    for tool in absent:
        ensure(tool, progress)


def lock_of(folder: Path) -> Path:
    """Return the file that is locked while a tool is made. A partial folder shares the lock of its tool."""
    key = folder.name.removeprefix(".").partition(PARTIAL)[0]
    return folder.with_name(f".{key}.lock")


def _make(tool: Tool, folder: Path, progress: Progress) -> None:
    prefix = f".{tool.key}{PARTIAL}"
    for abandoned in folder.parent.glob(f"{prefix}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    workspace = Path(tempfile.mkdtemp(prefix=prefix, dir=folder.parent))
    try:
        staging = workspace / "new"
        staging.mkdir()
        receipt = {
            str(path.relative_to(staging)): (*_stat(path), _digest(path)) for path in tool.make(staging, progress)
        }
        (staging / _RECEIPT).write_text(json.dumps(receipt))
        if folder.exists():
            folder.rename(workspace / "damaged")
        staging.rename(folder)
    finally:
        shutil.rmtree(workspace, ignore_errors=True)


def _unchanged(path: Path, size: int, mode: int, modified: int, digest: str) -> bool:
    # Reading a gigabyte at each start is too slow, so only a file that was touched is read.
    found_size, found_mode, found_modified = _stat(path)
    return (found_size, found_mode) == (size, mode) and (found_modified == modified or _digest(path) == digest)


def _stat(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_size, status.st_mode & 0o500, status.st_mtime_ns


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _duration(seconds: int) -> str:
    return f"about {seconds} s" if seconds < 90 else f"about {round(seconds / 60)} min"
