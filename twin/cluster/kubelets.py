"""The two programs that share a kubelet's work: KWOK simulates pods, and the executor runs Muster's probes."""

from pathlib import Path

import yaml

from fleet.shared.kinds import Kind
from twin.executor.mode import PodMode, current_mode
from twin.files import write_private
from twin.processes import children
from twin.site import Program, Site
from twin.tools import GoProgram
from twin.tools.golang import MODULES

KWOK = GoProgram("kwok", MODULES / "controllers", "sigs.k8s.io/kwok/cmd/kwok", "sigs.k8s.io/kwok", seconds=120)
EXECUTOR = "executor"

_STAGE = Kind("kwok.x-k8s.io/v1alpha1", "Stage", "stages", namespaced=False)


def kwok(site: Site) -> Program:
    specs = yaml.safe_load(Path(__file__).with_name("stages.yaml").read_text())
    if current_mode(site) is PodMode.UNPULLABLE:
        del specs["pod-starts"]
    stages = [_STAGE(name, spec=spec) for name, spec in specs.items()]
    file = write_private(site.home(KWOK.name) / "stages.yaml", yaml.safe_dump_all(stages))
    command: list[str | Path] = [
        KWOK.path(),
        f"--kubeconfig={site.kubeconfig_of(KWOK.name, KWOK.name)}",
        '--config="{}"'.format(str(file).replace('"', '""')),  # the flag is read as CSV
        "--manage-all-nodes",
        "--node-lease-duration-seconds=0",
        "--cidr=10.128.0.1/12",
    ]
    return Program(KWOK.name, command, ready_line="Watch all nodes")


def executor(site: Site) -> Program:
    return Program(EXECUTOR, [*children.python_module("twin.executor.watcher"), site.directory], ready_line="watching")
