"""A new cloud must not fall into another's `else`, and no cloud's SDK may load before it is needed."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

from fleet.cloud import Cloud
from tests.support.configs import ROOT

# An audit has no config, and takes a cluster with TPU nodes for one on GKE.
AUDIT = Path("validation/audit/layout.py")
LAYERS = ("clouds", "stacks", "muster", "charts", "twin", "validation")


def names_a_cloud(node):
    return isinstance(node, ast.Attribute) and ast.unparse(node) in {f"Cloud.{cloud.name}" for cloud in Cloud}


def is_exhaustive(node):
    return isinstance(node, ast.Match) and ast.unparse(node.cases[-1].body[0]).startswith("assert_never(")


def clouds_named(source):
    """The clouds that the source names other than as a case of an exhaustive `match`."""
    nodes = list(ast.walk(ast.parse(source)))
    patterns = (case.pattern for match in filter(is_exhaustive, nodes) for case in match.cases)
    in_cases = {node for pattern in patterns for node in ast.walk(pattern)}
    return {Cloud[node.attr] for node in nodes if names_a_cloud(node) and node not in in_cases}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_cloud_is_named_only_in_its_home_or_in_an_exhaustive_match(layer):
    files = {path.relative_to(ROOT): path.read_text() for path in (ROOT / layer).rglob("*.py")}
    named = [(path, cloud) for path, source in files.items() if "Cloud." in source for cloud in clouds_named(source)]
    assert files and [(path, cloud) for path, cloud in named if cloud not in path.parts and path != AUDIT] == []


def test_a_comparison_and_a_match_with_a_default_would_be_seen():
    assert clouds_named("if cloud != Cloud.AWS: pass") == {Cloud.AWS}
    assert clouds_named("match cloud:\n case Cloud.GCP: pass\n case _: pass") == {Cloud.GCP}


def test_what_asks_no_cloud_loads_no_sdk():
    program = """
import sys
from clouds.catalog import provider_of
from fleet.cloud import Cloud
parts = [(provider_of(cloud).config, provider_of(cloud).pipeline) for cloud in Cloud]
print(sorted({"boto3", "botocore", "google.auth", "google.cloud.container_v1"} & sys.modules.keys()))
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True).stdout == "[]\n"
