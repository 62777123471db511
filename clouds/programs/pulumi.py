"""Deploy and destroy clusters with the `pulumi` program."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from clouds.programs.finding import find_program, require_pulumi_project
from clouds.programs.pulumi_project import require_muster_program
from clouds.programs.runner import Echo, ProgramFailed, Runner
from fleet.model import Cluster, Fleet
from fleet.resolver.overrides import OVERRIDES_KEY

PLAIN = ("--non-interactive", "--color", "never")


def stacks_in(listing: str) -> dict[str, int | None]:
    """Parse `stack ls --json` into the number of resources in each stack, which not every backend tells."""
    try:
        return {stack["name"]: stack.get("resourceCount") for stack in json.loads(listing)}
    except (KeyError, TypeError, ValueError):
        raise ProgramFailed("pulumi stack ls did not print a list of stacks") from None


class Pulumi:
    """Runs `pulumi`, always with a preview: without, it finds a protected resource only after deleting the rest."""

    def __init__(self, fleet: Fleet, runner: Runner) -> None:
        self._program = find_program("pulumi", fleet.path.parent)
        require_pulumi_project(fleet.path.parent)
        require_muster_program(fleet.path.parent)
        self._fleet = fleet
        self._runner = runner

    def deploy(self, cluster: Cluster, echo: Echo) -> Mapping[str, object]:
        if not self._has_stack(cluster):
            self._runner.run(self._command(cluster, "stack", "init", "--no-select"), echo)
        with self._overrides(cluster, echo):
            self._runner.run(self._command(cluster, "up", "--yes"), echo)
        try:
            return dict(json.loads(self._runner.read(self._command(cluster, "stack", "output", "--json"))))
        except (ProgramFailed, TypeError, ValueError) as error:
            echo(f"The stack's outputs cannot be read: {error}")
            return {}

    def destroy(self, cluster: Cluster, echo: Echo) -> None:
        """Delete the stack's resources. The empty stack stays, with its history."""
        if not self._has_stack(cluster):
            raise ProgramFailed(f"Pulumi has no stack {cluster.cloud_name}. Check the backend with `pulumi whoami -v`")
        self._runner.run(self._command(cluster, "destroy", "--yes"), echo)

    @contextmanager
    def _overrides(self, cluster: Cluster, echo: Echo) -> Iterator[None]:
        """Set the overrides for one run, as `cdk -c` does. Pulumi itself would keep them in the stack's file."""
        forget = self._command(cluster, "config", "rm", OVERRIDES_KEY)
        if self._fleet.overrides is None:
            self._runner.run(forget, echo)
            yield
            return
        names = ",".join(sorted(self._fleet.overrides))
        self._runner.run(self._command(cluster, "config", "set", OVERRIDES_KEY, names, "--plaintext"), echo)
        try:
            yield
        finally:
            # A runner of its own, since this has to happen after an interruption too.
            Runner(self._fleet.path.parent).run(forget, echo)

    def _has_stack(self, cluster: Cluster) -> bool:
        listing = self._runner.read([self._program, "stack", "ls", "--json", *PLAIN])
        return cluster.cloud_name in stacks_in(listing)

    def _command(self, cluster: Cluster, *arguments: str) -> list[str | Path]:
        return [self._program, *arguments, "--stack", cluster.cloud_name, *PLAIN]
