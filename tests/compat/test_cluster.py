"""A cluster that a release deployed validates, and shows no drift, before today's code has deployed anything."""

import json

import pytest
import yaml

from tests.compat.clusters import deployed_by
from tests.compat.releases import TODAY
from tests.compat.reports import verdicts

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def deployed(release, tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    with deployed_by(release, "everything", project) as twin:
        yield project, twin


@pytest.mark.parametrize(("command", "account"), [("validate", "muster-validator"), ("drift", "muster-drift")])
def test_every_check_of_the_release_passes_with_the_rights_that_it_gave(release, deployed, command, account):
    project, twin = deployed
    kubeconfig = yaml.safe_load(twin.kubeconfig_for("muster-system", account).read_text())
    kubeconfig["contexts"][0]["name"] = "lab"
    (project / "kubeconfig").write_text(json.dumps(kubeconfig))

    report = TODAY.muster(command, cwd=project, code=None)
    checks = report["clusters"][0]["checks"]
    assert {check["id"]: check["cause"] for check in checks if check["verdict"] not in ("passed", "skipped")} == {}
    assert report["verdict"] == "passed"

    then, now = verdicts(release.recorded["twins"]["everything"]["reports"][command]), verdicts(report)
    assert then.keys() - now.keys() == set()
    # What today's code would deploy differently is pending, which skips that check and is not drift.
    proved = {check for check, verdict in then.items() if verdict == "passed"} - {"drift.pending"}
    assert {check: now[check] for check in proved if now[check] != "passed"} == {}
