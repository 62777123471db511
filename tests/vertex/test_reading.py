"""Files as people save them, files that are no pipeline, and seeded properties of the parser."""

import json
from contextlib import suppress

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from fleet.shared.errors import UsageError
from tests.vertex.specs import COMPILED, JOB, bindings, check_file, check_spec, compiled, placeholder
from validation.vertex import check_files
from validation.vertex.judge import Names

PLAIN = (COMPILED / "ok_plain.yaml").read_text()
PADDING = "# A large file is read like a small one.\n" * 10_000
seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("pipelines")


def wrapped(spec, depth, tasks):
    """`depth` DAGs between the root and the job, each with these tasks. They bind nothing."""
    inner = f"comp-{JOB}"
    for level in range(depth):
        spec["components"][f"comp-{level}"] = {"dag": {"tasks": {t: {"componentRef": {"name": inner}} for t in tasks}}}
        inner = f"comp-{level}"
    spec["root"]["dag"]["tasks"][JOB]["componentRef"]["name"] = inner
    return spec


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("mön pipeline.yaml", "\ufeff# PIPELINE DEFINITION\r\n" + PLAIN.replace("\n", "\r\n")),
        ("platform.yml", PLAIN + "---\nplatforms:\n  kubernetes: {}\n"),
        ("platform-first.yaml", "platforms: {}\n---\n" + PLAIN + "---\n"),
        ("yaml.json", PLAIN),
        ("json.yaml", json.dumps(compiled())),
        ("no-suffix", "\ufeff\n" + json.dumps(compiled())),
        ("merged.yaml", PLAIN.replace("pipelineInfo:", "x: &x {a: b}\npipelineInfo:\n  <<: *x")),
        ("bare.json", json.dumps({key: value for key, value in compiled().items() if key != "schemaVersion"})),
        ("large.yaml", PLAIN + PADDING),
        ("job.yaml", yaml.safe_dump({"pipelineSpec": compiled()})),
    ],
    ids=lambda value: value[:20],
)
def test_the_container_makes_no_difference(name, text, tmp_path):
    (tmp_path / name).write_bytes(text.encode())
    assert check_file(tmp_path / name).evidence == check_file(COMPILED / "ok_plain.yaml").evidence


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "does not exist"),
        ("", "is empty"),
        ("# PIPELINE DEFINITION\n# Name: x\n", "is truncated"),
        (PLAIN[: PLAIN.index("      scheduling_strategy:")], "is truncated"),
        (json.dumps(compiled())[:900], "is truncated"),
        ('{"context": {}}', "is not a compiled pipeline"),
        ("// mine\n" + json.dumps(compiled()), "line 1: JSON has no comments"),
        ("[1, 2]", "is not a compiled pipeline"),
        ("openapi: 3.0.0\ncomponents:\n  schemas: {}\n", "is not a compiled pipeline"),
        ("def train():\n    x: int = 1: 2\n", "is not a compiled pipeline"),
        ("apiVersion: argoproj.io/v1alpha1\nkind: Workflow\n", "Argo Workflow"),
        ('{"templateUri": "gs://bucket/train.yaml"}', "only points to its template"),
        (PLAIN + "---\n" + PLAIN, "holds 2 pipelines"),
        ("a: " + "[" * 100_000, "limit"),
        ("a: &a [*a]", "limit"),
        ("- " * 100_000, "limit"),
        (f"a: &a {'x' * 10**6}\nb: [{'*a, ' * 10**4}]", "limit"),
        (PLAIN + "root: {}\n", r'line \d+: the key "root" is given twice'),
        (PADDING + PLAIN + "root: {}\n", r'line \d+: the key "root" is given twice'),
        ('{"pipelineInfo": {}}', 'damaged pipeline: it has no "root"'),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40)), "limit"),
        (PLAIN.replace(f"executorLabel: exec-{JOB}", "executorLabel: gone"), "executor gone"),
        (PLAIN.replace(f"name: comp-{JOB}", "name: gone"), "component gone"),
        (json.dumps(wrapped(compiled(), 60, "ab")), "limit"),
        (json.dumps(wrapped(compiled(), 2000, "a")), "limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_judged_says_why(text, words, tmp_path):
    if text is not None:
        (tmp_path / "file").write_text(text)
    with pytest.raises(UsageError, match=words):
        check_file(tmp_path / "file")


@pytest.mark.parametrize("name", ["y", "n", "on", "1e3"])
def test_a_parameter_keeps_a_name_that_looks_like_a_boolean_or_a_number(name, tmp_path):
    spec = json.loads(json.dumps(compiled()).replace('"scheduling_strategy"', f'"{name}"'))
    (tmp_path / "train.yaml").write_text(yaml.dump(spec) + PADDING)
    (check,) = check_files([tmp_path / "train.yaml"], Names(strategy=name)).checks
    assert check.verdict == "passed"


def test_a_cycle_is_named(tmp_path):
    spec = wrapped(compiled(), 3, "a")
    spec["components"]["comp-0"]["dag"]["tasks"]["back"] = {"componentRef": {"name": "comp-2"}}
    with pytest.raises(UsageError, match="comp-2 calls itself"):
        check_spec(spec, tmp_path)


@seeded
@given(st.data(), st.sampled_from([PLAIN[: PLAIN.index("schemaVersion")], json.dumps(compiled(), indent=1)[:-1]]))
def test_no_cut_file_gets_a_verdict(folder, data, text):
    (folder / "cut").write_text(text[: data.draw(st.integers(30, len(text)))])
    with pytest.raises(UsageError, match="truncated"):
        check_file(folder / "cut")


def places(data):
    for key, inner in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(inner, dict | list):
            yield from places(inner)


@seeded
@given(st.randoms(use_true_random=False), st.sampled_from([None, 0, 1.5, True, "", "{{$", [], [[]], {}, {"a": []}]))
def test_a_wrong_type_anywhere_is_no_crash_and_mends_nothing(folder, random, value):
    spec = compiled("bad_task_output")
    for owner, key in random.sample(list(places(spec)), 3):
        owner[key] = value
    with suppress(UsageError):
        check = check_spec(spec, folder)
        assert check.verdict != "passed"
        json.dumps(check.details)


LINKS = ("direct", "f-string", "constant", "unbound", "loop", "other")


@seeded
@given(st.lists(st.tuples(st.sampled_from(LINKS[:2]) | st.sampled_from(LINKS), st.sampled_from("xyz")), max_size=5))
def test_a_chain_holds_exactly_if_every_link_does(folder, levels):
    """The job is wrapped in one sub-pipeline for each level, each with its own name for the strategy."""
    spec = compiled()
    task, name = spec["root"]["dag"]["tasks"][JOB], "strategy"
    del bindings(spec)[name]
    for number, (link, outer) in enumerate(levels):
        source = {"componentInputParameter": outer}
        task["inputs"]["parameters"] |= {
            "direct": {name: source},
            "f-string": {name: {"runtimeValue": {"constant": placeholder("sibling")}}, "sibling": source},
            "constant": {name: {"runtimeValue": {"constant": "SPOT"}}, "sibling": source},
            "unbound": {"sibling": source},
            "loop": {name: source},
            "other": {name: {"componentInputParameter": "max_wait_duration"}},
        }[link]
        if link == "loop":
            task["parameterIterator"] = {"itemInput": name}
        spec["components"][f"comp-{number}"] = {"dag": {"tasks": {"inner": task}}}
        passing_on = {"max_wait_duration": {"componentInputParameter": "max_wait_duration"}}
        task, name = {"componentRef": {"name": f"comp-{number}"}, "inputs": {"parameters": passing_on}}, outer
    task["inputs"]["parameters"][name] = {"componentInputParameter": "scheduling_strategy"}
    spec["root"]["dag"]["tasks"] = {"outer": task}
    holds = all(link in LINKS[:2] for link, _ in levels)
    assert check_spec(spec, folder).verdict == ("passed" if holds else "failed")
