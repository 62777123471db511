"""Point the API server at webhooks that are processes, under the Service names that the charts use."""

from dataclasses import dataclass
from pathlib import Path

from fleet.names import NAMESPACE_NAME_LABEL
from fleet.shared.kinds import SERVICE, Manifest
from twin.cluster.pki import KeyPair
from twin.cluster.workspace import Workspace
from twin.processes.ports import LOOPBACK


def owner_label(release: str) -> dict[str, str]:
    """Return the label for a webhook configuration, so that it is removed when its release no longer has it."""
    return {"app.kubernetes.io/instance": release}


def outside(*namespaces: str) -> Manifest:
    """Return a selector for every other namespace."""
    return {"matchExpressions": [{"key": NAMESPACE_NAME_LABEL, "operator": "NotIn", "values": list(namespaces)}]}


def resource_of(hook: Manifest) -> str:
    return str(hook["rules"][0]["resources"][0])


@dataclass(frozen=True)
class WebhookServer:
    """A program that serves webhooks, and the Service that leads to it."""

    workspace: Workspace
    program: str
    namespace: str
    service_name: str

    @property
    def port(self) -> int:
        return self.workspace.supervisor.port(self.program)

    def service(self) -> Manifest:
        spec = {"type": "ExternalName", "externalName": LOOPBACK}
        return SERVICE(self.service_name, self.namespace, spec=spec)

    def client_config(self, path: str, own_authority: bool = False) -> Manifest:
        """Return the `clientConfig` of a hook that this server answers.

        `own_authority` is for a program that makes its certificates and fills in the bundle by itself.
        """
        service = {"name": self.service_name, "namespace": self.namespace, "path": path, "port": self.port}
        return {"service": service} if own_authority else {"service": service, "caBundle": self.workspace.ca_bundle}

    def adopt(self, configuration: Manifest, name: str, own_authority: bool = False) -> Manifest:
        """Rename an upstream webhook configuration and point its hooks here."""
        configuration["metadata"] = {"name": name}
        for hook in configuration["webhooks"]:
            hook["clientConfig"] = self.client_config(hook["clientConfig"]["service"]["path"], own_authority)
        return configuration

    def certificate(self, folder: Path) -> KeyPair:
        return self.workspace.authority.issue(folder, self.program, hosts=[f"{self.service_name}.{self.namespace}.svc"])
