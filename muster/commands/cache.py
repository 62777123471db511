"""`muster cache list` and `prune`."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from fleet.shared.errors import UsageError
from muster.commands import options
from muster.views.terminal import columns, complain, say, say_json

if TYPE_CHECKING:
    from twin.tools.inventory import Entry

# As for leftovers that `muster clean` cannot delete.
NOT_ALL_REMOVED = 3

app = typer.Typer(
    help="List and prune what Muster has fetched and built.\n\nExample: muster cache list",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command("list")
def list_entries(as_json: options.Json = False) -> None:
    """Show what the cache holds, how large it is, and whether this version needs it.

    Example: muster cache list
    """
    from twin.tools import cache_directory, inventory

    found, programs = _entries(), inventory.running_programs()
    busy = [inventory.in_use(entry, programs) for entry in found]
    if as_json:
        listed = [{**_document(entry), "in_use": used} for entry, used in zip(found, busy, strict=True)]
        say_json({"schema": 1, "directory": str(cache_directory()), "entries": listed})
        return
    for line in columns([(*_row(entry), "in use" if used else "") for entry, used in zip(found, busy, strict=True)]):
        say(line)
    say(f"{_megabytes(found)} in {cache_directory()}")
    if spare := [e for e, used in zip(found, busy, strict=True) if e.state != inventory.State.NEEDED and not used]:
        say(f"`muster cache prune` frees {_megabytes(spare)}.")


@app.command()
def prune(
    everything: Annotated[bool, typer.Option("--all", help="Also remove what this version needs.")] = False,
    as_json: options.Json = False,
) -> None:
    """Remove what this version no longer needs. What a running twin or a build uses always stays.

    Example: muster cache prune --all
    """
    from twin.tools import cache_directory, conda, inventory

    doomed = [entry for entry in _entries() if everything or entry.state != inventory.State.NEEDED]
    programs = inventory.running_programs()
    removed: list[Entry] = []
    in_use: list[Entry] = []
    stuck: list[Entry] = []
    for entry in doomed:
        try:
            (removed if inventory.remove(entry, programs) else in_use).append(entry)
        except OSError as error:
            complain(f"{entry.path} cannot be removed: {error.strerror}.")
            stuck.append(entry)

    outcomes = {"removed": removed, "in_use": in_use, "not_removed": stuck}
    if as_json:
        lists = {outcome: list(map(_document, listed)) for outcome, listed in outcomes.items()}
        say_json({"schema": 1, "directory": str(cache_directory()), **lists})
    else:
        rows = [(outcome.replace("_", " "), *_row(entry)) for outcome, listed in outcomes.items() for entry in listed]
        say("\n".join([*columns(rows), f"{_megabytes(removed)} freed in {cache_directory()}"]))
        if everything and conda.installed_go():
            say("This machine's Go shares its caches with other projects. `go clean -cache -modcache` frees those.")
    if stuck:
        raise typer.Exit(NOT_ALL_REMOVED)


def _entries() -> Sequence["Entry"]:
    from twin.needs import every_tool
    from twin.tools import inventory

    try:
        return inventory.entries(every_tool())
    except OSError as error:
        raise UsageError(f"The cache cannot be read: {error}. MUSTER_CACHE_DIR moves it.") from None


def _document(entry: "Entry") -> dict[str, object]:
    return {"name": entry.name, "bytes": entry.size, "state": entry.state}


def _row(entry: "Entry") -> tuple[str, ...]:
    return entry.name, _megabytes([entry]).rjust(8), entry.state


def _megabytes(entries: Iterable["Entry"]) -> str:
    return f"{sum(entry.size for entry in entries) / 1e6:,.0f} MB"
