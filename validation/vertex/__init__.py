"""Prove that one compiled Vertex AI pipeline can switch between FLEX_START, SPOT and STANDARD."""

import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from validation.result import Check, ClusterReport, skipped
from validation.vertex.judge import Names, judge
from validation.vertex.reading import read_pipeline

if TYPE_CHECKING:
    from fleet.model import Fleet
    from validation.options import Options

GROUP = "vertex"
# Pipelines belong to no cluster, so they have an entry of their own in a report. No cluster's name has a capital.
ENTRY = "Vertex"


def check_files(paths: Sequence[Path], names: Names) -> ClusterReport:
    """Give each file a check. Raises UsageError for one that is not a whole pipeline."""
    paths, checks = list(dict.fromkeys(paths)), []
    for path, check_id in zip(paths, _check_ids(paths), strict=True):
        began = time.monotonic()
        outcome, details = judge(read_pipeline(path), names)
        checks.append(Check.of(check_id, outcome, details=details, seconds=round(time.monotonic() - began, 2)))
    return ClusterReport(ENTRY, tuple(checks), round(sum(check.seconds for check in checks), 2))


def check_listed(fleet: "Fleet", options: "Options") -> list[ClusterReport]:
    """Check the config's pipelines, and return their report entry if this run is to have one."""
    from validation.guards.gate import with_waivers

    settings = fleet.settings.vertex
    if not options.wants(GROUP) or not (settings.pipelines or options.only):
        return []
    if not settings.pipelines:
        outcome = skipped("the config lists no pipeline", "Add compiled pipelines to vertex.pipelines.")
        return [ClusterReport(ENTRY, (Check.of(f"{GROUP}.pipelines", outcome),))]
    paths = [fleet.path.parent / each for each in settings.pipelines]
    report = check_files(paths, Names.of(settings.strategy_parameter, settings.wait_parameter))
    # A waiver has to name a cluster, and for a pipeline any of them will do.
    waivers = [waiver.model_copy(update={"cluster": ENTRY}) for waiver in fleet.settings.validation.waivers]
    return [with_waivers(report, waivers)]


def _check_ids(paths: Sequence[Path]) -> Iterator[str]:
    """Make a unique check id from each file's name, in the form that a waiver accepts."""
    taken: set[str] = set()
    for path in paths:
        name = stem = re.sub(r"[^-\w.]+", "-", path.stem, flags=re.ASCII).strip("-") or "pipeline"
        number = 1
        while name in taken:
            number += 1
            name = f"{stem}-{number}"
        taken.add(name)
        yield f"{GROUP}.{name}"
