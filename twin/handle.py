"""A running twin."""

import subprocess
from dataclasses import replace
from pathlib import Path
from typing import Self

from charts.plan import Plan
from fleet.shared.kinds import SERVICE_ACCOUNT
from twin.cluster import kubelets
from twin.cluster.api import path_of
from twin.errors import TwinError
from twin.executor.mode import PodMode, set_mode
from twin.facts import with_facts
from twin.installing.releases import Releases
from twin.installing.rollout import CORE, Rollout
from twin.needs import prepare
from twin.processes import keeper
from twin.site import Site
from twin.systems.base import Values
from twin.systems.slurm import Slurm
from twin.tools import Progress, quiet

_TOKEN_SECONDS = 24 * 3600


class Twin:
    """All its state is in its directory and its keeper, so any process can take hold of it."""

    def __init__(self, name: str, directory: Path) -> None:
        self.name = name
        self.directory = directory
        self.site = Site(directory)
        self.kubeconfig = self.site.kubeconfig
        self._releases = Releases(self.site)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def processes(self) -> dict[str, int]:
        """The process id of each living program. Empty once the twin has stopped."""
        return self.site.supervisor.processes()

    def stopped_programs(self) -> list[str]:
        """Programs that belong to the twin and are not running."""
        running = self.processes()
        upstream = (
            name for each in self._releases.running.read().values() for name in self._releases.program_names(each)
        )
        return [name for name in (*CORE, *upstream) if name not in running]

    def stop(self) -> None:
        """End every process, and remove everything but the logs."""
        self.site.supervisor.shutdown()
        self.site.close()
        keeper.clear(self.directory)

    def apply(self, plan: Plan, progress: Progress = quiet) -> None:
        """Bring the twin to a plan: nodes, Muster's releases, changed controllers and programs that have stopped."""
        prepare([plan], progress)
        Rollout(self.site, with_facts(plan), progress).run()

    def stop_program(self, name: str) -> None:
        """Stop one program. Nothing starts it again but `start_program` and `apply`."""
        if name not in self.stopped_programs() and name not in self.processes().keys() - {"keeper"}:
            raise self._unknown(name)
        self.site.supervisor.stop(name)

    def start_program(self, name: str, values: Values | None = None) -> None:
        """Start or restart a program, and return when it serves.

        `values` replace its release's planned Helm values, for this start only. The release's webhooks and settings
        are put back as those values have them; its CRDs are left as they are.
        """
        if name in CORE:
            self.site.run(CORE[name](self.site))
            return
        for planned in self._releases.planned.read().values():
            release = planned if values is None else replace(planned, values=values)
            if name in self._releases.program_names(release):
                self._releases.configure(release, [name])
                return
        raise self._unknown(name)

    def set_pod_mode(self, mode: PodMode | str) -> None:
        """Make the nodes pretend to run pods, or fail to pull images, until this is set to "normal" again."""
        set_mode(self.site, PodMode(mode))
        self.start_program(kubelets.KWOK.name)

    def kubeconfig_for(self, namespace: str, service_account: str) -> Path:
        """A kubeconfig with the rights of an existing ServiceAccount and no more."""
        request = {"spec": {"expirationSeconds": _TOKEN_SECONDS}}
        reply = self.site.api.call("POST", path_of(SERVICE_ACCOUNT, namespace, service_account) + "/token", request)
        file = self.site.home("service-accounts") / f"{namespace}.{service_account}"
        return self.site.write_kubeconfig(file, {"token": reply["status"]["token"]}, self.name)

    def slurm(self, *command: str) -> subprocess.CompletedProcess[str]:
        """Run a Slurm client against the twin, as in `twin.slurm("scontrol", "show", "nodes")`."""
        for system in map(self._releases.system, self._releases.running.read().values()):
            if isinstance(system, Slurm):
                return system.client(command)
        raise TwinError(f"The twin of {self.name} runs no Slurm.")

    def _unknown(self, name: str) -> TwinError:
        known = sorted({*self.processes(), *self.stopped_programs()} - {"keeper"})
        return TwinError(f"The twin of {self.name} has no program {name}. It has {', '.join(known)}.")
