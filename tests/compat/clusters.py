"""A twin that holds what a release deployed. Of the plan's and the twin's internals, the tests use only these."""

from contextlib import contextmanager
from dataclasses import replace

from charts.load import load_config
from charts.steps import Release as HelmRelease
from tests.compat.projects import write_files
from twin import lifecycle


@contextmanager
def deployed_by(release, name, project):
    """Write a recorded project, and run its twin from the release's values and the release's own chart.

    The programs are today's twin's: the release's would have to be built again whenever a Go module has changed.
    """
    recorded = release.recorded["twins"][name]
    write_files(project, recorded["files"])
    chart = write_files(project / "own-chart", release.recorded["own_chart"])

    def as_released(step):
        if not isinstance(step, HelmRelease):
            return step
        return replace(
            step,
            values=recorded["values"][step.name],
            chart=replace(step.chart, path=chart) if step.own else step.chart,
        )

    plan = lifecycle.plan_for(load_config(project).clusters[0])
    later = {each.name for each in plan.releases} - recorded["values"].keys()
    plan = replace(plan, steps=tuple(as_released(step) for step in plan.steps if step.name not in later))
    assert {each.name for each in plan.releases} == recorded["values"].keys(), "today's plan lacks a release"
    with lifecycle.start(plan, project / "twin", print) as twin:
        yield twin
