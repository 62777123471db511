"""The `cdk` program, for clusters on AWS."""

import tempfile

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

    def deploy(self, cluster: Cluster, echo: Echo) -> None:
        """The stack that validates depends on the cluster's, so CDK deploys both."""
        self._run(["deploy", names.hook_stack(cluster), "--require-approval", "never", "--progress", "events"], echo)

    def destroy(self, cluster: Cluster, echo: Echo) -> None:
        self._run(["destroy", names.hook_stack(cluster), names.cluster_stack(cluster), "--force"], echo)

    def _run(self, arguments: list[str], echo: Echo) -> None:
        # CDK locks its output folder, so runs side by side each need one.
        with tempfile.TemporaryDirectory(prefix="muster-cdk-") as output:
            self._runner.run([self._program, *arguments, *self._context, "--output", output, "--no-color"], echo)
