"""How YAML's scalars, keys, tags and merges are read, for Helm's manifests and for users' files."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from fleet.shared.errors import UsageError
from fleet.shared.reading.files import parse_yaml


def read(text, **options):
    (document,) = parse_yaml(text, "a.yaml", **options)
    return document


@pytest.mark.parametrize(
    ("text", "to_helm"),
    [("y", True), ("N", False), ("1e3", 1000.0), ("1e-4", 0.0001), ("0o17", 15), ("08", 8.0), ("0X1f", 31)],
)
def test_what_only_kubernetes_gives_a_type_stays_a_string_in_a_users_file(text, to_helm):
    assert repr(read(f"a: {text}", as_helm=True)["a"]) == repr(to_helm)
    assert read(f"{text}: {text}") == {text: text}


@pytest.mark.parametrize("as_helm", [False, True])
@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[yes, Off, ~, '', 'no', yEs]", [True, False, None, "", "no", "yEs"]),
        ("[0644, -0x10, 1_000, 1.5e+3, .5, -.inf]", [420, -16, 1000, 1500.0, 0.5, float("-inf")]),
        ("[2027-01-01, 12:30, =, 1.2.3, 1e999, _1, -]", ["2027-01-01", "12:30", "=", "1.2.3", "1e999", "_1", "-"]),
        ("[!!str 1, !!int '2', !!float 3, !!bool y]", ["1", 2, 3.0, True]),
        ("{80: a, on: b, 1.5: c}", {"80": "a", "true": "b", "1.5": "c"}),
        ("{<<: [{a: 1}, {a: 2, b: 2}], b: 3, '<<': 4}", {"a": 1, "b": 3, "<<": 4}),
        ("[&a 1, *a, &a 2, *a]", [1, 1, 2, 2]),
    ],
)
def test_what_is_read_alike_everywhere(text, value, as_helm):
    assert repr(read(text, as_helm=as_helm)) == repr(value)


def test_an_unknown_tag_is_refused_unless_helm_has_ignored_it():
    text = "a: 1\nb: !Ref 2\nc: !Join [3]\nd: !!binary aGk="
    assert read(text, as_helm=True) == {"a": 1, "b": "2", "c": [3], "d": "hi"}
    with pytest.raises(UsageError, match=r"line 2: .*!Ref"):
        read(text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a: 1\nb: {{ name }}", "line 2: .* unhashable key"),
        ("a: 1\n<<: 2", "line 2: .* for merging"),
        ("a: &a 1\n---\nb: *a", "line 3: .* undefined alias"),
        ("a: &a " + "[" * 60 + "]" * 60 + "\nb: " + "[" * 60 + "*a" + "]" * 60, "nested deeper"),
    ],
    ids=lambda value: value[:20],
)
def test_yaml_that_is_no_json_is_refused(text, words):
    with pytest.raises(UsageError, match=words):
        parse_yaml(text, "a.yaml")


WORDS = st.text("ynYNoOeExb0189_.+-:~<= ", max_size=5) | st.text(max_size=5)
DATA = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**64), 2**64) | st.floats(allow_nan=False) | WORDS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(WORDS, inner, max_size=4),
)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(DATA)
def test_whatever_python_writes_is_read_back(data):
    assert read(yaml.safe_dump([data]), unique_keys=True) == [data]
