"""Ways to break a twin, for watching a check fail. Under each, an ordinary test Job still completes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import yaml

from charts import jobset, kueue, volcano, yunikorn
from charts.plan import Plan
from fleet import systems
from fleet.model import Cluster
from fleet.shared.errors import UsageError
from fleet.shared.kinds import CONFIG_MAP, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS
from fleet.shared.merge import merged
from twin.cluster.api import path_of
from twin.handle import Twin

_WEBHOOKS = {"mutating": MUTATING_WEBHOOKS, "validating": VALIDATING_WEBHOOKS}


@dataclass(frozen=True)
class Fault:
    summary: str
    # What a cluster must have for the fault to apply: in words, and as a test.
    needs: str
    applies: Callable[[Cluster], bool]
    inject: Callable[[Twin, Plan], None]

    def first_host(self, clusters: Sequence[Cluster]) -> Cluster:
        for cluster in filter(self.applies, clusters):
            return cluster
        raise UsageError(f"This fault needs a cluster with {self.needs}.")


def _remove_kueue(twin: Twin, _: Plan) -> None:
    twin.stop_program("kueue")
    for word, kind in _WEBHOOKS.items():
        twin.site.api.delete(path_of(kind, name=f"{kueue.PIN.release}-{word}-webhook-configuration"))


def _remove_gang_plugin(twin: Twin, plan: Plan) -> None:
    values = plan.release(volcano.PIN.release).values
    config = yaml.safe_load(values["custom"]["scheduler_config_override"])
    for tier in config["tiers"]:
        tier["plugins"] = [plugin for plugin in tier["plugins"] if plugin["name"] != "gang"]
    twin.start_program(
        "volcano-scheduler", merged(values, {"custom": {"scheduler_config_override": yaml.dump(config)}})
    )


def _remove_yunikorn_limits(twin: Twin, plan: Plan) -> None:
    values = dict(plan.release(yunikorn.PIN.release).values)
    values["yunikornDefaults"] = {
        key: text for key, text in values["yunikornDefaults"].items() if key != yunikorn.QUEUES_KEY
    }
    twin.site.api.delete(path_of(CONFIG_MAP, yunikorn.PIN.namespace, yunikorn.DEFAULTS_CONFIG_MAP))
    twin.start_program("yunikorn", values)


def _remove_exclusive_placement(twin: Twin, _: Plan) -> None:
    for word, kind in _WEBHOOKS.items():
        path = path_of(kind, name=f"{jobset.PIN.release}-{word}-webhook-configuration")
        hooks = twin.site.api.call("GET", path)["webhooks"]
        for_pods = [hook["name"] for hook in hooks if any("pods" in rule["resources"] for rule in hook["rules"])]
        twin.site.api.patch(path, {"webhooks": [{"name": name, "$patch": "delete"} for name in for_pods]})


def _with(key: str) -> tuple[str, Callable[[Cluster], bool]]:
    return f"{key} on (-c helm_enabled_overrides={key})", lambda cluster: cluster.enabled(key)


FAULTS = {
    "kueue-gone": Fault("Kueue and its webhooks are gone, so no quota holds", *_with(systems.KUEUE), _remove_kueue),
    "no-gang": Fault("Volcano runs without its gang plugin", *_with(systems.VOLCANO), _remove_gang_plugin),
    "no-limits": Fault(
        "YuniKorn runs on its default config, which has no limits", *_with(systems.YUNIKORN), _remove_yunikorn_limits
    ),
    "split-slice": Fault(
        "JobSet's pod webhooks are gone, so a TPU slice is not kept on one pool",
        "a TPU pool",
        lambda cluster: bool(cluster.tpu_pools),
        _remove_exclusive_placement,
    ),
}


def find_fault(name: str) -> Fault:
    if name not in FAULTS:
        listing = (f"{known}: {fault.summary}" for known, fault in FAULTS.items())
        raise UsageError("\n  ".join([f'There is no fault "{name}". These are the faults:', *listing]))
    return FAULTS[name]
