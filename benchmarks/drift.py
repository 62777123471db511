"""Drift beside `helm get manifest | kubectl diff --server-side`, and how its cost grows.

Run it with: python -m benchmarks.drift
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.measuring import heading, median, passing, row
from charts import own
from charts.load import load_config
from charts.record import record_of, to_config_map
from charts.steps import Chart, Release
from clouds.kube.kubeconfig import endpoint_of
from tests.drift.lab import bare_twin, helm
from tests.support.twins import kubectl
from twin import tools
from twin.handle import Twin
from validation.options import Options
from validation.result import Report, Verdict
from validation.tasks.fleet_drift import survey

RUNS = 3
RELEASES = 9
CLUSTERS = 20
# Each is five objects, so nine releases have 315 and then 3,015.
FEW_COMPONENTS, MANY_COMPONENTS = 7, 67
OBJECTS_IN_A_COMPONENT = 5
SPEED_UP = 3

TEMPLATE = """\
{{- range until (int .Values.components) }}
{{- $name := printf "%s-%d" $.Release.Name . }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}}
spec:
  replicas: 0
  selector: {matchLabels: {app: {{ $name }}}}
  template:
    metadata: {labels: {app: {{ $name }}}}
    spec:
      containers:
        - name: manager
          image: example.invalid/manager:1
          ports: [{containerPort: 9443}]
          resources: {limits: {cpu: 1000m, memory: 1Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $name }}}
spec: {clusterIP: None, selector: {app: {{ $name }}}, ports: [{port: 443}]}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}}
data: {settings: {{ repeat 20 "some: setting\\n" | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}}
rules: [{apiGroups: [""], resources: [pods, nodes], verbs: [get, list]}]
{{- end }}
"""


def install(twin: Twin, folder: Path, components: int) -> list[Release]:
    chart = Chart("bench", path=folder / "chart")
    (folder / "chart/templates").mkdir(parents=True, exist_ok=True)
    (folder / "chart/Chart.yaml").write_text(json.dumps({"apiVersion": "v2", "name": chart.name, "version": "1.0.0"}))
    (folder / "chart/templates/objects.yaml").write_text(TEMPLATE)
    names = [f"release-{number}" for number in range(RELEASES)]
    releases = [Release(name, name, "bench", chart, "1.0.0", {"components": components}) for name in names]
    for release in releases:
        where = ("--namespace", release.namespace, "--create-namespace", "--set", f"components={components}")
        # To validate, Helm reads the API's schema again for every object.
        helm(twin, "upgrade", "--install", release.name, chart.path, *where, "--disable-openapi-validation")
    record = record_of(load_config(folder / "cdk.json").clusters[0], releases, None)
    kubectl(twin, "apply", "--server-side", "--namespace", own.NAMESPACE, "-f", "-", stdin=to_config_map(record))
    return releases


def helm_and_kubectl(twin: Twin, releases: list[Release]) -> None:
    """kubectl exits 1 here, since it would drop the marks that Helm puts on its objects."""
    for release in releases:
        where = ("--kubeconfig", str(twin.kubeconfig), "--namespace", release.namespace)
        options: dict[str, Any] = {"capture_output": True, "env": twin.workspace.environment("helm")}
        manifest = subprocess.run([tools.helm(), "get", "manifest", release.name, *where], check=True, **options).stdout
        diff = (
            "diff",
            "--server-side",
            "--force-conflicts",
            "-f",
            "-",
            "--cache-dir",
            str(twin.workspace.home("kubectl")),
        )
        result = subprocess.run([tools.kubectl(), *diff, *where], input=manifest, **options)
        if result.returncode > 1:
            sys.exit(result.stderr.decode())


def read_drift(twin: Twin, folder: Path, clusters: int = 1) -> None:
    """Without the start-up, which would hide how the rest grows. One API server answers for every cluster."""
    fleet = load_config(folder / "cdk.json")
    endpoints = {twin.name: endpoint_of(twin.kubeconfig)}
    report = Report(tuple(asyncio.run(survey(fleet, fleet.clusters * clusters, Options(), endpoints))))
    if report.verdict != Verdict.PASSED:
        sys.exit(f"drift did not pass: {[check for check in report.checks if check.verdict.is_bad]}")


def seconds(work: Callable[[], object], runs: int = RUNS) -> float:
    def once() -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return median(runs, once)


def main() -> None:
    with tempfile.TemporaryDirectory() as name, mock.patch.dict(os.environ, MUSTER_STATE_DIR=name):
        measure(Path(name) / "project")


def measure(folder: Path) -> None:
    few, many = (RELEASES * OBJECTS_IN_A_COMPONENT * count for count in (FEW_COMPONENTS, MANY_COMPONENTS))
    with bare_twin(folder) as twin:
        # It would still be making ReplicaSets and endpoints while the clock runs.
        twin.stop_program("kube-controller-manager")
        releases = install(twin, folder, FEW_COMPONENTS)
        theirs = seconds(lambda: helm_and_kubectl(twin, releases))
        ours = seconds(lambda: passing("drift", "--twin", "--config", folder / "cdk.json"))
        heading()
        row(f"helm and kubectl diff, {RELEASES} releases, {few} objects", f"{theirs:.2f} s")
        figure = f"{ours:.2f} s, {theirs / ours:.1f} times as fast"
        row("`muster drift`, the same, with start-up", figure, f"{SPEED_UP} times", theirs / ours >= SPEED_UP)

        base = seconds(lambda: read_drift(twin, folder))
        row(f"reading alone, {few} objects", f"{base:.2f} s")

        def growth(title: str, took: float, work: float) -> None:
            row(title, f"{took:.2f} s, {took / base:.1f} times", f"at most {work:.1f} times", took / base <= work)

        growth(f"reading alone, {CLUSTERS} clusters", seconds(lambda: read_drift(twin, folder, CLUSTERS), 1), CLUSTERS)
        install(twin, folder, MANY_COMPONENTS)
        growth(f"reading alone, {many} objects", seconds(lambda: read_drift(twin, folder)), many / few)


if __name__ == "__main__":
    main()
