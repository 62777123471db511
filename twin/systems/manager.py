"""What Kueue, JobSet and Trainer share, being built on controller-runtime."""

import json
from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

from twin.cluster.api import Object
from twin.files import write_private
from twin.processes.ports import LOOPBACK
from twin.site import Program
from twin.systems.base import Programs, System
from twin.systems.webhooks import WebhookServer
from twin.tools.golang import MODULES

CONTROLLERS = MODULES / "controllers"


class Manager(System):
    """One program that holds the controllers and serves the webhooks."""

    @property
    def name(self) -> str:
        return self.builds[0].name

    @property
    @abstractmethod
    def server(self) -> WebhookServer: ...

    @abstractmethod
    def program(self) -> Program: ...

    def programs(self) -> list[Programs]:
        return [{self.name: self.program}]

    @property
    def certificates(self) -> Path:
        """Where controller-runtime looks when it is told nothing else."""
        return self.site.home(self.name) / "k8s-webhook-server" / "serving-certs"

    def configured(
        self,
        config: Object,
        service_account: str,
        flags: Sequence[str] = (),
        while_starting: Callable[[], object] = lambda: None,
    ) -> Program:
        """The program with `config`, except that it listens on loopback and holds no election."""
        health = self.site.address(f"{self.name}-health")
        local = {
            "health": {"healthProbeBindAddress": health},
            "metrics": {**(config.get("metrics") or {}), "bindAddress": "0"},
            "webhook": {**(config.get("webhook") or {}), "host": LOOPBACK, "port": self.server.port},
            "leaderElection": {"leaderElect": False},
        }
        file = write_private(self.site.home(self.name) / "config.json", json.dumps({**config, **local}, default=str))

        def ready() -> bool:
            while_starting()
            return self.site.answers(f"http://{health}/readyz")

        env = {"KUBECONFIG": self.credentials(self.name, service_account), "NAMESPACE": self.release.namespace}
        return Program(self.name, [self.builds[0].path(), f"--config={file}", *flags], env, ready)


def role_of(configuration: Object) -> str:
    """ "mutating" or "validating"."""
    return str(configuration["kind"]).removesuffix("WebhookConfiguration").lower()
