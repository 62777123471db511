"""A twin that stands for an existing cluster, and a Pulumi project that deploys to it."""

import copy
import json
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from charts import own
from charts.load import load_config
from fleet.shared.merge import merged
from tests.support import twins
from tests.support.pulumi_engine import Stack, add_entry_points, pulumi_environment
from tests.support.stand_in_charts import write_stand_in_charts
from twin import lifecycle, tools
from validation.tasks import hooks
from validation.tasks.request import Request

# No null and no empty list: the provider keeps those from 4.30 on, and the one that tests can build is older.
AWKWARD_VALUES = {
    "emptyMap": {},
    "emptyText": "",
    "zero": 0,
    "large": 12345678901,
    "fraction": 0.5,
    "no": False,
    "looksLikeNumber": "1.30",
    "text": "é ✓ {{ .Release.Name }} $HOME\nsecond line",
    "snake_case": {"in_list": [{"a.b/c": 1}]},
}
CONTEXT = {
    "project_name": "acme",
    "existing_clusters": {"lab": {"context": "lab", "kubeconfig": "kube config"}},
    "charts_dir": "chart mirror",
    "helm": {
        **{key: {"enabled": False} for key in ("volcano", "kubeflow_trainer", "yunikorn", "slurm")},
        "kueue": {"values": {"awkward": AWKWARD_VALUES}},
        "jobset": {"enabled": True},
    },
    "teams": {"research": {"groups": ["research"]}},
}
OVERRIDES = "volcano"


@dataclass
class Lab:
    twin: lifecycle.Twin
    stack: Stack
    preview: str = ""
    after_preview: dict | None = None
    first_up: str = ""
    # Whether a test has left the stack other than CONTEXT describes it.
    is_changed: bool = False

    @property
    def project(self) -> Path:
        return self.stack.project

    def configure(self, changes=None, overrides=OVERRIDES):
        """Write cdk.json and the stack's config, and give the fleet that they describe."""
        path = twins.write_config(self.project, merged(copy.deepcopy(CONTEXT), changes or {}))
        settings = self.project / f"Pulumi.{self.stack.name}.yaml"
        stored = yaml.safe_load(settings.read_text()) if settings.exists() else {}
        config = {"muster:helm_enabled_overrides": overrides} if overrides else {}
        settings.write_text(yaml.safe_dump({**stored, "config": config}))
        return load_config(path, overrides, need_charts=False)

    def hook(self, action, changes=None, subject="", overrides=OVERRIDES):
        """Run one hook in this process, as the dynamic provider would."""
        fleet = self.configure(changes, overrides)
        stored = json.dumps(Request.for_hook(fleet, fleet.clusters[0], str(fleet.path)).to_json())
        announcement = hooks.perform(action, Request.from_json(json.loads(stored)), subject)
        return announcement.sentence if announcement else ""

    def revisions(self):
        """The deployed revision of each Helm release."""
        secrets = twins.get(self.twin, "secrets", "-A", "-l", "owner=helm,status=deployed")["items"]
        return {labels["name"]: int(labels["version"]) for labels in (item["metadata"]["labels"] for item in secrets)}


@pytest.fixture(scope="module")
def deployed_lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    project = folder / "my projéct"
    project.mkdir()
    add_entry_points(project)
    lab = Lab(None, Stack(project, "muster-lab", pulumi_environment(folder / "pulumi")))
    fleet = lab.configure()
    write_stand_in_charts(fleet.path)
    with (
        lifecycle.start(lifecycle.plan_for(fleet.clusters[0]), folder / "twin", print) as lab.twin,
        socket.socket() as other,
    ):
        # The controllers stay. Muster's own releases are Pulumi's to install.
        for release in (own.QUEUES_RELEASE, own.BASE_RELEASE):
            uninstall = ["uninstall", release, "-n", own.NAMESPACE, "--wait", "--kubeconfig", lab.twin.kubeconfig]
            subprocess.run([tools.helm(), *uninstall], env=lab.stack.environment, check=True)
        other.bind(("127.0.0.1", 0))
        _write_kubeconfig(project / "kube config", lab.twin, other.getsockname()[1])
        lab.stack.run("stack", "init")
        lab.preview = lab.stack.run("preview")
        lab.after_preview = lab.revisions()
        lab.first_up = lab.stack.up()
        yield lab


@pytest.fixture
def lab(deployed_lab):
    """The stack exactly as CONTEXT describes it, for a test that leaves it so."""
    deployed_lab.configure()
    if deployed_lab.is_changed:
        deployed_lab.stack.up()
        deployed_lab.is_changed = False
    return deployed_lab


@pytest.fixture
def scratch_lab(deployed_lab):
    """The stack as other tests have left it, but deployed. The test need not put it back."""
    deployed_lab.configure()
    if not deployed_lab.revisions():
        deployed_lab.stack.up()
    deployed_lab.is_changed = True
    return deployed_lab


def _write_kubeconfig(path, twin, refusing_port):
    """Its current context is not the twin's, and leads to a port that refuses connections."""
    config = yaml.safe_load(twin.kubeconfig.read_text())
    context = config["contexts"][0]["context"]
    config["clusters"].append({"name": "other", "cluster": {"server": f"https://127.0.0.1:{refusing_port}"}})
    config["contexts"] = [
        {"name": "lab", "context": context},
        {"name": "other", "context": {**context, "cluster": "other"}},
    ]
    path.write_text(yaml.safe_dump({**config, "current-context": "other"}))
