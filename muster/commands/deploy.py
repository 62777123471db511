"""`muster deploy`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import typer

from fleet.shared.text import one_line
from muster.commands import options
from muster.views.terminal import columns, say, say_json

if TYPE_CHECKING:
    from muster.workflows.waves import Result


def deploy(
    config: options.Config = options.DEFAULT_CONFIG,
    context: options.Context = None,
    cluster: options.Clusters = None,
    optional_schedulers: options.OptionalSchedulers = None,
    parallel: options.Parallel = options.DEFAULT_PARALLEL,
    report_dir: options.SummaryDir = None,
    as_json: options.Json = False,
) -> None:
    """Run CDK and Pulumi for the fleet, wave by wave. Each cluster is validated, and a wave that fails is the last.

    Example: muster deploy --cluster acme-us-east-1
    """
    from muster.workflows.deployment import Deployment
    from muster.workflows.waves import State, run_waves, waves_of
    from validation.result import Verdict

    fleet = options.load(config, context, optional_schedulers)
    clusters = fleet.select(cluster)
    deployment = Deployment(fleet, clusters)
    results = run_waves(waves_of(fleet, clusters), deployment.deploy, deployment.interrupt, parallel)

    verdicts: dict[str, Verdict] = {}
    for index, result in enumerate(results):
        if result.state == State.DONE:
            verdicts[result.name], remark = deployment.validation_of(fleet.cluster(result.name))
            if remark:
                results[index] = replace(result, cause=f"validation {verdicts[result.name]}: {remark}")
    worst = next((each for each in (Verdict.FAILED, Verdict.UNPROVEN) if each in verdicts.values()), Verdict.PASSED)
    if report_dir:
        from muster.pipelines.summary import save_section

        stopped = any(result.state != State.DONE for result in results)
        save_section(
            report_dir, "Not deployed in full" if stopped else f"Deployed; validation {worst}", _lines(results)
        )
    finish(results, as_json, {each.name: {"validation": verdicts.get(each.name)} for each in results}, worst)


def finish(
    results: Sequence["Result"], as_json: bool, more: Mapping[str, Mapping[str, Any]], verdict_if_done: str = "passed"
) -> None:
    """Print what became of each cluster, and fail unless all are done. `more` adds to a cluster's JSON."""
    from muster.workflows.waves import State

    complete = all(result.state == State.DONE for result in results)
    if as_json:
        clusters = [{**vars(result), **more.get(result.name, {})} for result in results]
        say_json({"schema": 1, "verdict": verdict_if_done if complete else "failed", "clusters": clusters})
    else:
        say("\n".join(_lines(results)))
    if not complete:
        raise typer.Exit(1)


def _lines(results: Sequence["Result"]) -> Iterator[str]:
    return columns([(each.name, each.state, one_line(each.cause)) for each in results])
