"""List and prune the cache. Files that Muster did not put there are never listed or removed."""

import os
import re
import shutil
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import psutil

from fleet.shared.folders import cache_directory
from twin.tools import locks
from twin.tools.cache import PARTIAL, Tool, folder_of, is_cached, lock_of, was_made
from twin.tools.conda import INDEXES
from twin.tools.golang import GO_CACHES

# What stacks/aws/bundle.py keeps, and the lock that it holds meanwhile.
_FUNCTIONS = "functions"
_FUNCTION_CODE = re.compile(r"(bundle|libraries)-[0-9a-f]{24}")
_FUNCTIONS_LOCK = ".lock"
# A synth touches its bundle, and then copies it without a lock.
_SYNTH_SECONDS = 600


class State(StrEnum):
    NEEDED = "needed"
    UNNEEDED = "unneeded"
    DAMAGED = "damaged"
    UNFINISHED = "unfinished"


@dataclass(frozen=True)
class Entry:
    path: Path
    state: State
    size: int

    @property
    def name(self) -> str:
        return self.path.relative_to(cache_directory()).as_posix()


def entries(needed: Iterable[Tool]) -> list[Entry]:
    root = cache_directory()
    found = [*_tools(root / "tools", needed), *_functions(root / _FUNCTIONS), *_downloads(root)]
    return [Entry(path, state, _size(path)) for path, state in found]


def running_programs() -> list[Path]:
    """Return the program of each running process. A twin of `twin up` outlives the command that locked its tools."""
    listed = (process.info for process in psutil.process_iter(["exe", "cmdline"]))
    # Of another user's process, only the command line can be read.
    return [Path(each["exe"] or each["cmdline"][0]) for each in listed if each["exe"] or each["cmdline"]]


def in_use(entry: Entry, programs: Iterable[Path]) -> bool:
    with _locked_if_unused(entry, programs) as unused:
        return not unused


def remove(entry: Entry, programs: Iterable[Path]) -> bool:
    """Delete the entry and return True, unless it is in use.

    It is renamed first, so that an interruption leaves nothing that looks whole.
    """
    with _locked_if_unused(entry, programs) as unused:
        if unused:
            doomed = entry.path
            with suppress(FileNotFoundError):
                if entry.state != State.UNFINISHED:
                    doomed = doomed.rename(doomed.with_name(f".{doomed.name}{PARTIAL}{os.getpid()}"))
                _make_writable(doomed)
                shutil.rmtree(doomed)
    return unused


@contextmanager
def _locked_if_unused(entry: Entry, programs: Iterable[Path]) -> Iterator[bool]:
    """Yield whether the entry is unused. If it is, nobody can begin to use or make it within the block."""
    places = {entry.path, entry.path.resolve()}
    busy = any(places.intersection(program.parents) for program in programs)
    lock = lock_of(entry.path)
    if entry.path.parent == cache_directory() / _FUNCTIONS:
        lock = entry.path.with_name(_FUNCTIONS_LOCK)
        busy |= entry.path.name.startswith("bundle-") and time.time() - _modified(entry.path) < _SYNTH_SECONDS
    with locks.try_exclusive(lock) as nobody_makes, locks.try_exclusive(entry.path) as nobody_uses:
        yield nobody_makes and nobody_uses and not busy


def _tools(parent: Path, needed: Iterable[Tool]) -> Iterator[tuple[Path, State]]:
    by_folder = {folder_of(tool): tool for tool in needed}
    for folder in _folders(parent):
        if _is_partial(folder) and was_made(folder):
            yield folder, State.UNFINISHED
        elif folder in by_folder:
            yield folder, State.NEEDED if is_cached(by_folder[folder]) else State.DAMAGED
        elif was_made(folder):
            yield folder, State.UNNEEDED


def _functions(parent: Path) -> Iterator[tuple[Path, State]]:
    """Yield the Lambda bundles and libraries. Their names are hashes, so the newest of each kind counts as needed."""
    seen = set()
    for folder in sorted(_folders(parent), key=_modified, reverse=True):
        if _is_partial(folder) and folder.name.startswith((PARTIAL, ".bundle-", ".libraries-")):
            yield folder, State.UNFINISHED
        elif kind := _FUNCTION_CODE.fullmatch(folder.name):
            yield folder, State.UNNEEDED if kind[1] in seen else State.NEEDED
            seen.add(kind[1])


def _downloads(root: Path) -> Iterator[tuple[Path, State]]:
    """Yield the package indexes and Go caches, which speed up the next fetch or build."""
    for folder in _folders(root):
        # Other programs call a folder repodata too, but put no lock files or shards into it.
        is_index = folder.name == INDEXES and any(path.suffix.startswith((".lock", ".shards")) for path in _in(folder))
        is_go = folder.name == GO_CACHES and {path.name for path in _in(folder)} <= {"modules", "objects"}
        if is_index or is_go:
            yield folder, State.NEEDED
        elif folder.name.startswith((f".{INDEXES}{PARTIAL}", f".{GO_CACHES}{PARTIAL}")):
            yield folder, State.UNFINISHED


def _is_partial(folder: Path) -> bool:
    return folder.name.startswith(".") and PARTIAL in folder.name


def _in(folder: Path) -> list[Path]:
    return sorted(folder.iterdir()) if folder.is_dir() else []


def _folders(parent: Path) -> list[Path]:
    return [path for path in _in(parent) if path.is_dir() and not path.is_symlink()]


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return 0


def _size(folder: Path) -> int:
    total = 0
    for parent, _, files in os.walk(folder):
        for name in files:
            with suppress(OSError):
                total += Path(parent, name).lstat().st_size
    return total


def _make_writable(folder: Path) -> None:
    """Make every folder under this one writable. Those of Go's module cache are not, which stops a delete."""
    for parent, _, _ in os.walk(folder):
        if not Path(parent).stat().st_mode & stat.S_IWUSR:
            Path(parent).chmod(stat.S_IRWXU)
