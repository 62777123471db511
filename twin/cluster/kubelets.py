"""The two programs that share a kubelet's work: KWOK simulates pods, and the executor runs Muster's probes."""

from pathlib import Path

import yaml

from fleet.shared.kinds import Kind
from fleet.shared.reading.files import parse_yaml
from twin.cluster.executor_settings import PodMode, current_mode
from twin.cluster.workspace import Program, Workspace
from twin.files import write_private
from twin.processes import children
from twin.tools import GoProgram
from twin.tools.golang import MODULES

KWOK = GoProgram("kwok", MODULES / "controllers", "sigs.k8s.io/kwok/cmd/kwok", "sigs.k8s.io/kwok", seconds=120)
EXECUTOR = "executor"

_STAGES = Path(__file__).with_name("stages.yaml")
_STAGE = Kind("kwok.x-k8s.io/v1alpha1", "Stage", "stages", namespaced=False)


def kwok(workspace: Workspace) -> Program:
    (specs,) = parse_yaml(_STAGES.read_text(), _STAGES)
    if current_mode(workspace) is PodMode.UNPULLABLE:
        del specs["pod-starts"]
    stages = [_STAGE(name, spec=spec) for name, spec in specs.items()]
    file = write_private(workspace.home(KWOK.name) / "stages.yaml", yaml.safe_dump_all(stages))
    command: list[str | Path] = [
        KWOK.path(),
        f"--kubeconfig={workspace.kubeconfig_of(KWOK.name, KWOK.name)}",
        '--config="{}"'.format(str(file).replace('"', '""')),  # the flag is read as CSV
        "--manage-all-nodes",
        "--node-lease-duration-seconds=0",
        "--cidr=10.128.0.1/12",
    ]
    return Program(KWOK.name, command, ready_line="Watch all nodes")


def executor(workspace: Workspace) -> Program:
    return Program(
        EXECUTOR, [*children.python_module("twin.executor.watcher"), workspace.directory], ready_line="watching"
    )
