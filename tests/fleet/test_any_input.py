"""Whatever the parsers are given, they answer or raise their own error."""

import copy
import json
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from charts.plan import build_plan
from charts.rules import chart_rules
from fleet.resolver.overrides import run_overrides, split_overrides
from fleet.resolver.resolve import resolve
from fleet.settings.context import Settings
from fleet.shared.errors import ConfigError, UsageError
from fleet.shared.quantity import format_quantity, parse_quantity
from fleet.shared.reading.files import parse_json, parse_yaml
from fleet.shared.reading.json_places import places as lines_in
from fleet.systems import SYSTEMS
from tests.support.configs import H100, SHIPPED, V6E

CONTEXT = {
    "project_name": "acme",
    "kubernetes_version": "1.34",
    "kubernetes_version_regions": {"lab": "1.33"},
    "tags": {"team": "ml"},
    "deployment_regions": {"regional": ["us-east-1", "us-west-2"]},
    "aws": {"account": "111122223333"},
    "gcp": {"project": "acme-ml", "regions": ["us-east5"]},
    "existing_clusters": {"lab": {"context": "lab", "system_node_selector": {"role": "system"}}},
    "waves": [["lab"], ["us-east-1", "us-west-2", "us-east5"]],
    "helm": {
        "kueue": {"enabled": True, "version": "0.19.2", "values": {"controllerManager": {}}, "config": {"a": 1}},
        "jobset": {"values": {"controller": {"replicas": 1}}},
        "slurm": {"pools": ["hpc"]},
    },
    "helm_regions": {"lab": {"slurm": {"enabled": False}}},
    "helm_enabled_overrides": ["volcano"],
    "image_registry": "mirror.example.com",
    "system_pool": {"min": 2, "aws_machine_type": "m6i.xlarge"},
    "node_pools": {"h100": H100, "v6e": V6E, "hpc": {"machine_type": "c6i.8xlarge", "regions": ["us-east-1"]}},
    "teams": {
        "a": {"groups": ["a"], "quota": {"h100": 16, "v6e": 32, "cpu": "512"}, "borrow": True},
        "b": {"scheduler": "yunikorn", "quota": {"h100": 8, "memory": "1Ti"}, "paused": True},
    },
    "validation": {
        "wake_pools": ["v6e"],
        "waivers": [{"check": "kueue.x", "cluster": "lab", "reason": "r", "until": "2030-01-01"}],
    },
}


def places(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, inner in items:
        yield (*path, key), inner
        yield from places(inner, (*path, key))


PLACES = list(places(CONTEXT))
# Pieces of the config itself get further into the rules than noise does.
KEYS = st.sampled_from([*sorted({str(path[-1]) for path, _ in PLACES}), *Settings.model_fields, "[key]", "_comment"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
VALUES = st.recursive(
    SCALARS | st.sampled_from([value for _, value in PLACES]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS | st.text(), inner, max_size=3),
    max_leaves=5,
)
EDITS = st.tuples(
    st.sampled_from([path for path, _ in PLACES]), st.sampled_from(["set", "drop", "add"]), KEYS | st.text(), VALUES
)


def seeded(examples):
    chosen = settings(max_examples=examples, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    return lambda test: seed(1)(chosen(test))


def edited(edits):
    context = copy.deepcopy(CONTEXT)
    for path, action, key, value in edits:
        with suppress(KeyError, IndexError, TypeError):
            parent = context
            for step in path[:-1]:
                parent = parent[step]
            if action == "drop":
                del parent[path[-1]]
            else:
                parent[key if action == "add" else path[-1]] = copy.deepcopy(value)
    return json.loads(json.dumps(context))


def test_the_config_that_is_edited_is_sound():
    assert len(resolve(CONTEXT, Path("cdk.json"), None, chart_rules).clusters) == 4


@seeded(400)
@given(st.lists(EDITS, min_size=1, max_size=4))
def test_an_edited_config_gives_plans_or_named_mistakes(edits):
    context = edited(edits)
    untouched = copy.deepcopy(context)
    try:
        fleet = resolve(context, Path("cdk.json"), None, chart_rules)
    except ConfigError as error:
        assert error.mistakes
        assert all(mistake.problem for mistake in error.mistakes)
    else:
        for cluster in fleet.clusters:
            json.dumps([release.values for release in build_plan(cluster).releases], allow_nan=False)
    assert context == untouched


@seeded(300)
@given(st.integers(0, 900), st.integers(0, 30), st.text('{}[]",:\\ \nu0d8e-/', max_size=6) | st.text(max_size=4))
def test_damaged_text_is_read_as_json_reads_it_or_refused(start, length, inserted):
    text = SHIPPED.read_text()
    text = text[:start] + inserted + text[start + length :]
    with suppress(UsageError):
        assert parse_json(text, "cdk.json") == json.loads(text)
    with suppress(UsageError):
        assert isinstance(parse_yaml(text, "cdk.json"), list)


@seeded(100)
@given(VALUES)
def test_every_value_is_found_on_its_line(value):
    text = json.dumps(value, indent=1)
    found, rows = list(lines_in(text)), text.split("\n")
    assert [location for location, _ in found] == [path for path, _ in places(value)]
    for location, line in found:
        start = " " * len(location) + (json.dumps(location[-1]) if isinstance(location[-1], str) else "")
        assert rows[line - 1].startswith(start)


@seeded(200)
@given(VALUES)
def test_any_override_gives_names_or_an_error(value):
    names, mistakes = split_overrides(value)
    assert all(name in str(value) for name in names)
    assert all(mistake.path == "helm_enabled_overrides" for mistake in mistakes)


@seeded(100)
@given(st.lists(st.sampled_from(SYSTEMS)), st.sampled_from([",", " , ", ",,"]))
def test_an_override_is_the_same_as_a_list_a_string_or_a_flag(names, separator):
    text = separator.join(names)
    flag = run_overrides([f"helm_enabled_overrides={text}"])
    assert split_overrides(names) == split_overrides(text) == split_overrides(flag) == (set(names), [])


@seeded(300)
@given(st.text("0123456789.+-eEKMGTPinumk ", max_size=12) | st.text())
def test_any_text_is_a_quantity_or_a_value_error(text):
    with suppress(ValueError):
        assert isinstance(parse_quantity(text), Fraction)


@seeded(100)
@given(st.integers(0, 10**20))
def test_thousandths_survive_being_written_and_read(thousandths):
    amount = Fraction(thousandths, 1000)
    assert parse_quantity(format_quantity(amount)) == amount


@pytest.mark.parametrize(
    ("text", "amount"),
    [("500m", Fraction(1, 2)), ("1.5Gi", 3 * 2**29), ("2k", 2000), ("1e3", 1000), ("1E", 10**18), (".5", 0.5)],
)
def test_quantities(text, amount):
    assert parse_quantity(text) == amount


@pytest.mark.parametrize("text", ["", "1K", "1 Gi", "1GB", "1e999999999", "\u0663", "1\n", "9" * 10_000])
def test_what_is_no_quantity(text):
    with pytest.raises(ValueError, match="not a Kubernetes quantity"):
        parse_quantity(text)
