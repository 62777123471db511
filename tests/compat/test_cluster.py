"""A cluster that a release deployed validates, and shows no drift, before today's code has deployed anything."""

import json

import pytest
import yaml

from tests.compat.clusters import deployed_by
from tests.compat.releases import TODAY
from tests.compat.reports import verdicts

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def project(release, tmp_path_factory):
    """Its kubeconfig has the rights that the release gave its validator, and no more."""
    folder = tmp_path_factory.mktemp("project")
    with deployed_by(release, "everything", folder) as twin:
        kubeconfig = yaml.safe_load(twin.kubeconfig_for("muster-system", "muster-validator").read_text())
        kubeconfig["contexts"][0]["name"] = "lab"
        (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
        yield folder


@pytest.mark.parametrize("command", ["validate", "drift"])
def test_it_passes_with_every_check_that_the_release_gave(release, project, command):
    then = verdicts(release.recorded["twins"]["everything"]["reports"][command])
    report = TODAY.muster(command, cwd=project)
    now = verdicts(report)
    assert report["verdict"] == "passed"
    assert then.keys() - now.keys() == set()
    # What today's code would deploy differently is pending, which skips that check and is not drift.
    proved = {check for check, verdict in then.items() if verdict == "passed"} - {"drift.pending"}
    assert {check: now[check] for check in proved if now[check] != "passed"} == {}
