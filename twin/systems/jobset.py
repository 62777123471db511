"""JobSet."""

from charts.jobset import NAME_LABEL
from twin.cluster.api import Object
from twin.site import Program
from twin.systems.manager import CONTROLLERS, Manager, role_of
from twin.systems.webhooks import WebhookServer, resource_of
from twin.tools import GoProgram
from twin.tools.manifests import WEBHOOK_KINDS

_OWN_PODS = {"matchExpressions": [{"key": NAME_LABEL, "operator": "Exists"}]}


class JobSet(Manager):
    builds = (
        GoProgram(
            "jobset",
            CONTROLLERS,
            "sigs.k8s.io/jobset",
            "sigs.k8s.io/jobset",
            seconds=15,
            manifest_patterns=("config/components/crd/bases/*.yaml", "config/components/webhook/manifests.yaml"),
        ),
    )

    @property
    def server(self) -> WebhookServer:
        return WebhookServer(self.site, self.name, self.release.namespace, f"{self.release.name}-webhook-service")

    def objects(self) -> list[Object]:
        configurations = self.builds[0].manifests(*WEBHOOK_KINDS)
        for each in configurations:
            self.server.adopt(each, f"{self.release.name}-{role_of(each)}-webhook-configuration")
            for hook in each["webhooks"]:
                # The chart names each hook after its path.
                hook["name"] = hook["clientConfig"]["service"]["path"].lstrip("/") + ".x-k8s.io"
                if resource_of(hook) == "pods":
                    hook["objectSelector"] = _OWN_PODS
        return [self.server.service(), *configurations]

    def program(self) -> Program:
        folder = str(self.server.certificate(self.certificates).folder)
        config = {
            "apiVersion": "config.jobset.x-k8s.io/v1alpha1",
            "kind": "Configuration",
            "clientConnection": {"qps": 500, "burst": 500, **self.release.value("controller.clientConnection", {})},
            "internalCertManagement": {"enable": False},
            "webhook": {"certDir": folder},
            "metrics": {"certDir": folder},
        }
        return self.configured(config, f"{self.release.name}-controller")
