"""Small charts of our own under the names and versions of the upstream ones.

On a twin the controllers are processes, so a release has nothing to start. Each of these charts holds one ConfigMap,
`<release>-stand-in`, with the release's values as JSON under the key `values`. Helm really installs, upgrades and
uninstalls it.
"""

from pathlib import Path

import yaml

from charts.load import load_config
from charts.mirror import CHART_FILE, charts_folder, versioned_folder
from charts.plan import upstream_steps
from charts.steps import Release
from fleet.resolver.resolve import with_deployed
from fleet.systems import SYSTEMS

_TEMPLATE = """\
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-stand-in
  namespace: {{ .Release.Namespace }}
data:
  version: {{ .Chart.Version | quote }}
  values: {{ toJson .Values | quote }}
"""


def config_map_name(release: Release) -> str:
    return f"{release.name}-stand-in"


def write_stand_in_charts(config: Path) -> Path:
    """Fill the `charts_dir` of this cdk.json, also for systems that are off, and return that folder."""
    for cluster in load_config(config, need_charts=False).clusters:
        folder = charts_folder(cluster)
        assert folder, f"{config} sets no charts_dir"
        for step in upstream_steps(with_deployed(cluster, SYSTEMS)):
            if isinstance(step, Release) and step.chart.repository:
                write_stand_in_chart(versioned_folder(folder, step), step.chart.name, step.version)
    return folder


def write_stand_in_chart(path: Path, name: str, version: str) -> Path:
    (path / "templates").mkdir(parents=True, exist_ok=True)
    (path / CHART_FILE).write_text(yaml.safe_dump({"apiVersion": "v2", "name": name, "version": version}))
    (path / "values.yaml").write_text("{}\n")
    (path / "templates" / "stand-in.yaml").write_text(_TEMPLATE)
    return path
