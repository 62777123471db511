"""`muster vertex`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from muster.commands import options
from muster.views.terminal import columns

if TYPE_CHECKING:
    from validation.result import Check

Files = Annotated[
    list[Path] | None,
    Argument(metavar="FILE...", help="Compiled pipelines or PipelineJobs. By default, the config's vertex.pipelines."),
]
Strategy = Annotated[str | None, Option("--strategy-parameter", metavar="NAME", help="If not scheduling_strategy.")]
Wait = Annotated[str | None, Option("--wait-parameter", metavar="NAME", help="If not max_wait_duration.")]


def vertex(
    files: Files = None,
    strategy: Strategy = None,
    wait: Wait = None,
    config: options.Config = options.DEFAULT_CONFIG,
    context: options.Context = None,
    report_dir: options.ReportDir = None,
    as_json: options.Json = False,
) -> None:
    """Prove that one compiled Vertex AI pipeline can switch between FLEX_START, SPOT and STANDARD.

    Example: muster vertex pipelines/train.yaml
    """
    from fleet.shared.errors import UsageError
    from muster.views.finishing import finish
    from muster.views.report_view import safe, summary_lines
    from validation.result import Report
    from validation.vertex import check_files
    from validation.vertex.judge import Names

    try:
        folder, settings = _vertex_block(config, context)
        paths = files or [folder / each for each in settings.get("pipelines", ())]
        if not paths:
            raise UsageError("Name a compiled pipeline, or list some under vertex.pipelines in cdk.json.")
        names = Names.of(strategy or settings.get("strategy_parameter"), wait or settings.get("wait_parameter"))
        with options.gc_paused():
            entry = check_files(paths, names)
    except UsageError as error:
        raise UsageError(safe(str(error))) from None
    report = Report((entry,), entry.seconds)

    def lines() -> Iterator[str]:
        for number, check in enumerate(entry.checks):
            yield from [""] * bool(number)
            yield from _pipeline_lines(check)
        yield from summary_lines(report)

    finish(report, lines(), as_json=as_json, report_dir=report_dir)


def _vertex_block(path: Path, context: list[str] | None) -> tuple[Path, Mapping[str, Any]]:
    """The folder of the config, and its `vertex` block alone: resolving a fleet takes longer than the check."""
    from fleet.resolver.overrides import run_overrides
    from fleet.shared.errors import MissingFile
    from fleet.shared.reading.files import parse_json, read_text

    # No override bears on a pipeline, but a `-c` that was meant to must not pass unnoticed.
    run_overrides(context or [])
    try:
        document = parse_json(read_text(path), path)
    except MissingFile:
        if path != options.DEFAULT_CONFIG:
            raise
        document = None
    match document:
        case {"context": {"vertex": block}}:
            from pydantic import ValidationError

            from fleet.settings.vertex import VertexSettings

            try:
                settings = VertexSettings.model_validate(block)
            except ValidationError:
                # This says what is wrong with it, in the words that every other command would use.
                settings = options.load(path, context).settings.vertex
            return path.parent, settings.model_dump()
    return path.parent, {}


def _pipeline_lines(check: "Check") -> Iterator[str]:
    from muster.views.report_view import safe
    from validation.vertex.judge import ARROW

    details = check.details
    yield safe(f"{check.verdict} {details['file']} (pipeline {details['pipeline']})")
    rows = [["parameter", "type", "default", "optional", "in the PipelineJob"]]
    for each in details["parameters"]:
        default, given = ("none" if each[key] is None else each[key] for key in ("default", "job_value"))
        rows.append(
            [
                safe(str(cell))
                for cell in (each["name"], each["type"], default, "yes" if each["optional"] else "no", given)
            ]
        )
    is_job = any(each["job_value"] is not None for each in details["parameters"])
    if details["parameters"]:
        yield from columns([row if is_job else row[:-1] for row in rows], "  ")
    for task in details["tasks"]:
        yield f"  task {safe(task['task'])}"
        yield from (f"    {field:<17}{ARROW}{ARROW.join(map(safe, links))}" for field, links in task["chains"].items())
