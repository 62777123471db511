"""Kueue, configured from `managerConfig.controllerManagerConfigYaml`."""

import base64

import yaml

from charts.kueue.api import CLUSTER_QUEUE, RESOURCE_FLAVOR
from fleet.shared.kinds import CONFIG_MAP, SECRET
from twin.cluster.api import Object, location, path_of
from twin.errors import TwinError
from twin.files import write_private
from twin.site import Program
from twin.systems.manager import CONTROLLERS, Manager, role_of
from twin.systems.webhooks import WebhookServer, outside, resource_of
from twin.tools import GoProgram
from twin.tools.manifests import WEBHOOK_KINDS

_CONFIG = "managerConfig.controllerManagerConfigYaml"
_CONVERTED = ("clusterqueues", "cohorts", "localqueues", "multikueueclusters", "workloads")
# The chart lets these hooks fail open unless their integration is on.
_OPTIONAL_INTEGRATIONS = {"pods": "pod", "deployments": "deployment", "statefulsets": "statefulset"}


def _has_caught_up(queue: Object, flavors: set[str]) -> bool:
    named = {flavor["name"] for group in queue["spec"].get("resourceGroups", ()) for flavor in group["flavors"]}
    reasons = [each["reason"] for each in queue.get("status", {}).get("conditions", ()) if each["type"] == "Active"]
    return bool(reasons) and not (reasons == ["FlavorNotFound"] and named <= flavors)


class Kueue(Manager):
    builds = (
        GoProgram(
            "kueue",
            CONTROLLERS,
            "sigs.k8s.io/kueue/cmd/kueue",
            "sigs.k8s.io/kueue",
            seconds=120,
            manifest_patterns=("config/components/crd/bases/*.yaml", "config/components/webhook/manifests.yaml"),
        ),
    )

    @property
    def server(self) -> WebhookServer:
        return WebhookServer(self.site, self.name, self.release.namespace, f"{self.release.name}-webhook-service")

    def settled(self) -> bool:
        """Helm makes a queue before its flavors, and the queue is inactive until Kueue has seen those."""
        queues, flavors = (
            self.site.api.call("GET", path_of(kind))["items"] for kind in (CLUSTER_QUEUE, RESOURCE_FLAVOR)
        )
        present = {flavor["metadata"]["name"] for flavor in flavors}
        return all(_has_caught_up(queue, present) for queue in queues)

    def definitions(self) -> list[Object]:
        crds = super().definitions()
        for spec in (crd["spec"] for crd in crds if crd["spec"]["names"]["plural"] in _CONVERTED):
            client = self.server.client_config("/convert", own_authority=True)
            webhook = {"clientConfig": client, "conversionReviewVersions": ["v1"]}
            spec["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        return crds

    def objects(self) -> list[Object]:
        config = self._config()
        selector = config.get("managedJobsNamespaceSelector", outside("kube-system", self.release.namespace))
        frameworks = (config.get("integrations") or {}).get("frameworks") or []
        configurations = self.builds[0].manifests(*WEBHOOK_KINDS)
        for each in configurations:
            self.server.adopt(each, f"{self.release.name}-{role_of(each)}-webhook-configuration", own_authority=True)
            for hook in each["webhooks"]:
                if hook["rules"][0]["apiGroups"] != ["kueue.x-k8s.io"]:
                    hook["namespaceSelector"] = selector
                if integration := _OPTIONAL_INTEGRATIONS.get(resource_of(hook)):
                    hook["failurePolicy"] = "Fail" if integration in frameworks else "Ignore"
        data = {"controller_manager_config.yaml": self.release.value(_CONFIG)}
        settings = CONFIG_MAP(f"{self.release.name}-manager-config", self.release.namespace, data=data)
        return [self.server.service(), self._secret(), settings, *configurations]

    def program(self) -> Program:
        config = self._config()
        gates = {gate["name"]: gate["enabled"] for gate in self.release.value("controllerManager.featureGates", [])}
        # The visibility server listens on every address.
        config["featureGates"] = {**(config.get("featureGates") or {}), **gates, "VisibilityOnDemand": False}
        config["webhook"] = {"certDir": str(self.certificates)}
        config.pop("pprofBindAddress", None)
        # Given certificates from outside, Kueue insists on reading more of them from /etc.
        config["internalCertManagement"] = {
            "enable": True,
            "webhookServiceName": self.server.service_name,
            "webhookSecretName": self._secret()["metadata"]["name"],
        }
        return self.configured(config, f"{self.release.name}-controller-manager", while_starting=self._mount_secret)

    def _config(self) -> Object:
        try:
            config = yaml.safe_load(str(self.release.value(_CONFIG, "")))
        except yaml.YAMLError as error:
            raise TwinError(f"kueue: {_CONFIG} is not YAML: {error}") from error
        if not isinstance(config, dict):
            raise TwinError(f"kueue: {_CONFIG} must hold Kueue's Configuration.")
        return config

    def _secret(self) -> Object:
        return SECRET(f"{self.release.name}-webhook-server-cert", self.release.namespace)

    def _mount_secret(self) -> None:
        """Kueue writes its certificate to a Secret, and waits for a kubelet to bring it back as files."""
        data = (self.site.api.get(location(self._secret())) or {}).get("data", {})
        for name in ("tls.key", "tls.crt"):
            file, content = self.certificates / name, base64.b64decode(data.get(name, ""))
            if content and not (file.exists() and file.read_bytes() == content):
                write_private(file, content)
