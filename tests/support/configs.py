"""Small configs, and ways to load them and to run the command line on them."""

import json
from pathlib import Path

import pytest

from charts.rules import chart_rules
from fleet.resolver.resolve import resolve
from fleet.shared.errors import ConfigError
from tests.support.forks import run_muster

ROOT = Path(__file__).parent.parent.parent
SHIPPED = ROOT / "cdk.json"

AWS = {"project_name": "acme", "deployment_regions": {"regional": ["us-east-1"]}}
GCP = {"project_name": "acme", "gcp": {"project": "acme-ml", "regions": ["us-east5"]}}
LAB = {"project_name": "acme", "existing_clusters": {"lab": {"context": "lab"}}}
H100 = {"machine_type": "p5.48xlarge", "max": 4}
V6E = {"machine_type": "ct6e-standard-4t", "zone": "us-east5-a", "topology": "4x4", "slices": 2}


def fleet_of(base=AWS, overrides=None, **settings):
    return resolve({**base, **settings}, Path("/project/cdk.json"), overrides, chart_rules)


def cluster_of(base=AWS, overrides=None, **settings):
    return fleet_of(base, overrides, **settings).clusters[0]


def mistakes_of(base=AWS, overrides=None, **settings):
    """Each mistake's whole line, by its path."""
    with pytest.raises(ConfigError) as caught:
        fleet_of(base, overrides, **settings)
    return {mistake.path: str(mistake) for mistake in caught.value.mistakes}


def write(folder, base=AWS, name="cdk.json", **settings):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(json.dumps({"app": "python3 app.py", "context": {**base, **settings}}))
    return folder / name


def muster(*arguments, code=0, stdin="", **options):
    result = run_muster(arguments, stdin, **options)
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode == code, result.stdout + result.stderr
    return result
