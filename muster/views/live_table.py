"""A table of clusters by checks that fills in while they run."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from muster.views.report_view import safe
from validation.options import Listener
from validation.result import Check, ClusterReport, Verdict

_STYLES = {
    Verdict.PASSED: "green",
    Verdict.SKIPPED: "dim",
    Verdict.FAILED: "bold red",
    Verdict.UNPROVEN: "yellow",
}
_CLUSTERS_PER_TABLE = 5


class LiveTable:
    def __init__(self) -> None:
        # By cluster and check: its result, or what it is waiting for.
        self._cells: dict[str, dict[str, Check | str]] = {}
        self.listener = Listener(self._began, self._waiting, self._finished)

    def complete(self, report: ClusterReport) -> None:
        self._cells[report.name] = {check.id: check for check in report.checks}

    def __rich__(self) -> RenderableType:
        # Copied first: this is called from the thread that draws.
        columns = [(name, dict(cells)) for name, cells in list(self._cells.items())]
        starts = range(0, len(columns), _CLUSTERS_PER_TABLE)
        return Group(*(_table(dict(columns[start : start + _CLUSTERS_PER_TABLE])) for start in starts))

    def _began(self, cluster: str, check_ids: list[str]) -> None:
        self._cells.setdefault(cluster, {}).update(dict.fromkeys(check_ids, ""))

    def _waiting(self, cluster: str, check_id: str, note: str) -> None:
        if check_id in self._cells.get(cluster, ()):
            self._cells[cluster][check_id] = note

    def _finished(self, cluster: str, check: Check) -> None:
        self._cells.setdefault(cluster, {})[check.id] = check


def _table(columns: dict[str, dict[str, Check | str]]) -> Table:
    table = Table("check", box=None, header_style="bold", pad_edge=False)
    for name in columns:
        table.add_column(Text(safe(name)))
    check_ids = list(dict.fromkeys(check_id for cells in columns.values() for check_id in cells))
    groups = list(dict.fromkeys(check_id.partition(".")[0] for check_id in check_ids))
    for check_id in sorted(check_ids, key=lambda check_id: groups.index(check_id.partition(".")[0])):
        row = [cells.get(check_id) for cells in columns.values()]
        # The summary gives the reasons for these, and without them the table fits on a screen.
        if not all(cell is None or (isinstance(cell, Check) and cell.verdict == Verdict.SKIPPED) for cell in row):
            table.add_row(Text(safe(check_id)), *map(_cell, row))
    return table


def _cell(state: Check | str | None) -> Text:
    if state is None:
        return Text("")
    if isinstance(state, str):
        return Text(safe(f"waiting for {state}") if state else "...", "cyan", no_wrap=True, overflow="ellipsis")
    note = "waived" if state.waiver else "blocked" if state.blocked_by else f"{state.seconds:.1f} s"
    return Text.assemble((state.verdict, _STYLES[state.verdict]), (f" {note}", "dim"))


@contextmanager
def live_table(*, on_stderr: bool) -> Iterator[LiveTable]:
    table = LiveTable()
    # Lines that others print meanwhile go above the table, but never from one stream into the other.
    with Live(table, console=Console(stderr=on_stderr), redirect_stdout=False, redirect_stderr=sys.stderr.isatty()):
        yield table
