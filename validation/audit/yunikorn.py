"""Find a queue with a limit for the probes, without changing YuniKorn's configuration."""

import json
from dataclasses import dataclass
from typing import Any

from charts import probe_pods, yunikorn
from fleet.shared.errors import UsageError
from fleet.shared.kinds import POD, Manifest
from fleet.shared.reading.files import parse_yaml
from fleet.systems import YUNIKORN
from validation.audit.survey import Survey, hooks_of
from validation.result import Outcome, unproven
from validation.systems.yunikorn.probes import queues_text

# It caps the queue that YuniKorn makes for the namespace.
QUOTA_ANNOTATION = {"yunikorn.apache.org/namespace.quota": json.dumps(probe_pods.QUOTA)}
OPT_OUT_ANNOTATION = {"yunikorn.apache.org/namespace.enableYuniKorn": "false"}

_BUILT_IN = {"placementrules": [{"name": "tag", "value": "namespace", "create": True}]}
_FIX = "Add a placement rule {name: tag, value: namespace, create: true}, or leave YuniKorn out with --only."


@dataclass(frozen=True)
class Placement:
    parent: str = "root"
    # The one namespace that has a queue, where YuniKorn makes none for a new namespace.
    namespace: str | None = None


def config_maps(survey: Survey) -> list[Manifest]:
    """Those beside the scheduler, if its Deployment was found. The one that wins comes first."""
    homes = {name.partition("/")[0] for name in survey.controllers[YUNIKORN]}
    return [each for each in survey.yunikorn_configs if not homes or each["metadata"]["namespace"] in homes]


def takes_every_pod(survey: Survey) -> bool:
    return bool(hooks_of(survey.webhooks, "yunikorn", POD))


def placement(survey: Survey) -> Placement | Outcome:
    try:
        text = next((text for text in map(queues_text, config_maps(survey)) if text is not None), "")
        config = next(iter(parse_yaml(text, yunikorn.QUEUES_KEY)), None)
        found = _follow_rules(config["partitions"][0] if config else _BUILT_IN)
    except (UsageError, AttributeError, IndexError, KeyError, TypeError) as error:
        return unproven(f"YuniKorn's queue configuration cannot be read: {error}", "Correct it.")
    return found or unproven("YuniKorn's placement rules give a new namespace no queue of its own", _FIX)


def _follow_rules(partition: Any) -> Placement | None:
    """The first rule that places a pod decides. Probes never go into a queue of others."""
    for rule in partition.get("placementrules") or ():
        name, parent = rule["name"].lower(), rule.get("parent")
        # This rule needs the pod to name a queue, and a probe names none.
        if name == "provided":
            continue
        if (name, str(rule.get("value")).lower()) != ("tag", "namespace") or rule.get("filter"):
            return None
        if parent and (parent["name"].lower() != "fixed" or parent.get("parent") or parent.get("filter")):
            return None
        if rule.get("create"):
            path = str(parent["value"]).lower() if parent else "root"
            return Placement(path if path.partition(".")[0] == "root" else f"root.{path}")
        declared = [queue["name"] for queue in partition["queues"][0].get("queues") or ()]
        if not parent and yunikorn.PROBE_NAMESPACE in declared:
            return Placement(namespace=yunikorn.PROBE_NAMESPACE)
    return None
