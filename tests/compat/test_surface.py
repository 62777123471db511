"""What a release offered to programs is still offered: commands, flags, JSON keys, and its own files."""

import ast
import json
import re

import pytest
import yaml

from tests.compat.reports import without_new_keys
from tests.surface.command_line import invocations, objection
from tests.surface.recorded import golden_lines
from validation.result import ClusterReport


def offers(lines):
    """Each fact of command-line.txt on its own, so that a new alias or choice takes nothing away."""
    for line in lines:
        if not line.startswith(" "):
            command, position = line, 0
            yield command
            continue
        declared, _, default = line.strip().partition(" = ")
        names = re.findall(r"(?:^|, )(-[-\w]+)", declared)
        if not names:
            position += 1
        # What stands in capitals only names a value.
        values = [word for word in re.split("[ |]", declared) if not word.startswith(("-", "(required)"))]
        facts = ["", *("takes a value" if word.isupper() else word for word in values), default and f"= {default}"]
        yield from (f"{command} {name} {fact}".strip() for name in names or [f"#{position}"] for fact in facts)


def required(lines):
    for line in lines:
        if not line.startswith(" "):
            command = line
        elif "(required)" in line:
            yield command, line.split()[0].rstrip(",")


def typed_paths(lines):
    pairs = (line.split(": ") for line in lines)
    return {f"{path}: {kind}" for path, kinds in pairs for kind in kinds.split(" or ")}


def test_every_command_flag_choice_and_default_is_kept_and_nothing_more_is_required(release):
    """tests/surface holds today's golden files to the code."""
    then, now = release.recorded["golden"]["command-line.txt"].splitlines(), golden_lines("command-line")
    assert set(offers(then)) - set(offers(now)) == set()
    assert {each for each in required(now) if each[0] in then} - set(required(then)) == set()


def test_every_json_key_is_kept_with_its_type(release):
    shapes = {name.removesuffix(".txt"): text for name, text in release.recorded["golden"].items()}
    del shapes["command-line"]
    lost = {name: typed_paths(text.splitlines()) - typed_paths(golden_lines(name)) for name, text in shapes.items()}
    assert "report" in lost and {name: paths for name, paths in lost.items() if paths} == {}


def commands_of_workflow(text):
    steps = (step for job in yaml.safe_load(text)["jobs"].values() for step in job.get("steps", ()))
    return [arguments for step in steps for arguments in invocations(step.get("run", ""))]


def commands_of_dags(text):
    assignments = (node for node in ast.parse(text).body if isinstance(node, ast.Assign))
    checks = next(ast.literal_eval(node.value) for node in assignments if node.targets[0].id == "CHECKS")
    # The DAG adds this option when it runs.
    return [
        [*check[task][1:], *(["--run-id=airflow-0"] if check["labels_pools"] else [])]
        for check in checks
        for task in ("check", "teardown")
    ]


@pytest.mark.parametrize(
    ("suffix", "commands_of", "expected"),
    [
        (".yml", commands_of_workflow, {"plan", "rehearse", "drift", "deploy", "validate", "pipeline"}),
        (".py", commands_of_dags, {"validate", "clean"}),
    ],
    ids=["github", "airflow"],
)
def test_the_commands_of_generated_pipelines_parse(release, suffix, commands_of, expected):
    files = (text for name, text in release.recorded["pipelines"].items() if name.endswith(suffix))
    commands = {tuple(arguments) for text in files for arguments in commands_of(text)}
    assert {arguments[0] for arguments in commands} >= expected
    assert {arguments: said for arguments in commands if (said := objection(arguments))} == {}


@pytest.mark.parametrize("command", ["validate", "drift"])
def test_a_report_opens_whole(release, command):
    (stored,) = release.recorded["twins"]["everything"]["reports"][command]["clusters"]
    opened = json.loads(json.dumps(ClusterReport.from_json(stored).to_json()))
    assert without_new_keys(opened, stored) == stored
