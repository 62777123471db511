"""Deploy and destroy EKS clusters with the `cdk` program."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path

from clouds.aws import names
from clouds.programs.finding import find_program, require_cdk_project
from clouds.programs.runner import Echo, Runner
from fleet.model import Cluster, Fleet
from fleet.resolver.overrides import OVERRIDES_KEY


class Cdk:
    def __init__(self, fleet: Fleet, runner: Runner) -> None:
        self._program = find_program("cdk", fleet.path.parent)
        find_program("node", fleet.path.parent)
        require_cdk_project(fleet.path)
        self._runner = runner
        overrides = fleet.overrides
        self._context = [] if overrides is None else ["--context", f"{OVERRIDES_KEY}={','.join(sorted(overrides))}"]

    def deploy(self, cluster: Cluster, echo: Echo) -> Mapping[str, object]:
        """Deploy the stack that validates, and return its outputs. It depends on the cluster's, so CDK deploys both."""
        stack = names.hook_stack(cluster)
        with tempfile.TemporaryDirectory(prefix="muster-outputs-") as folder:
            file = Path(folder, "outputs.json")
            options = ["--require-approval", "never", "--progress", "events", "--outputs-file", str(file)]
            self._run(["deploy", stack, *options], echo)
            try:
                return {name.lower(): value for name, value in json.loads(file.read_bytes())[stack].items()}
            except (OSError, ValueError, LookupError, TypeError, AttributeError):
                return {}

    def destroy(self, cluster: Cluster, echo: Echo) -> None:
        self._run(["destroy", names.hook_stack(cluster), names.cluster_stack(cluster), "--force"], echo)

    def _run(self, arguments: list[str], echo: Echo) -> None:
        # CDK locks its output folder, so runs side by side each need one.
        with tempfile.TemporaryDirectory(prefix="muster-cdk-") as output:
            self._runner.run([self._program, *arguments, *self._context, "--output", output, "--no-color"], echo)
