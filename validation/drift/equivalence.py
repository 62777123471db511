"""Differences between a manifest and its live object that nobody made.

`keys` is the path to a field, without its places in lists.
"""

import re
from functools import reduce
from operator import or_
from typing import Any

from fleet.names import NAMESPACE_NAME_LABEL
from fleet.shared.kinds import Manifest
from fleet.shared.quantity import parse_quantity
from validation.systems.catalog import SYSTEMS
from validation.systems.protocol.drift import FieldRules

Keys = tuple[str, ...]

_DURATION = re.compile(r"(?:(\d{1,9})h)?(?:(\d{1,9})m)?(?:(\d{1,9})s)?")

_RUN_TIME_ANNOTATIONS = {
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "kubectl.kubernetes.io/last-applied-configuration",
    "kubectl.kubernetes.io/restartedAt",
    "kubernetes.io/change-cause",
    "cloud.google.com/neg",
    "cloud.google.com/neg-status",
}

# Whoever replaces a list or an object whole comes to own the defaults in it. A custom resource's are in its schema.
_DEFAULTS: dict[Keys, tuple[Any, ...]] = {
    ("matchPolicy",): ("Equivalent",),
    ("failurePolicy",): ("Fail",),
    ("reinvocationPolicy",): ("Never",),
    ("scope",): ("*",),
    ("protocol",): ("TCP",),
    ("namespaceSelector",): ({},),
    ("defaultMode",): (0o644,),
    ("dnsPolicy",): ("ClusterFirst",),
    ("restartPolicy",): ("Always",),
    ("schedulerName",): ("default-scheduler",),
    ("terminationGracePeriodSeconds",): (30,),
    ("terminationMessagePath",): ("/dev/termination-log",),
    ("terminationMessagePolicy",): ("File",),
    ("revisionHistoryLimit",): (10,),
    ("progressDeadlineSeconds",): (600,),
    ("sessionAffinity",): ("None",),
    ("internalTrafficPolicy",): ("Cluster",),
    ("divisor",): ("0",),
    ("fieldRef", "apiVersion"): ("v1",),
    ("httpGet", "scheme"): ("HTTP",),
    ("service", "port"): (443,),
    ("webhooks", "timeoutSeconds"): (10,),
    ("subjects", "apiGroup"): ("rbac.authorization.k8s.io",),
    ("conversion", "strategy"): ("None",),
}
KEY_DEFAULTS = {"protocol": "TCP"}

# Servers and controllers drop most values that are false, zero or empty. These they keep, since absence means more.
_MEANINGFUL_WHEN_BLANK = {
    *("automountServiceAccountToken", "allowPrivilegeEscalation", "enableServiceLinks", "hostUsers", "privileged"),
    *("readOnlyRootFilesystem", "runAsNonRoot", "runAsUser", "runAsGroup", "fsGroup", "optional", "emptyDir"),
    *("replicas", "minAvailable", "maxUnavailable", "ttlSecondsAfterFinished", "namespaceSelector"),
    *("default", "minimum", "maximum", "status"),
}
_KUBERNETES = FieldRules(
    text_maps=frozenset({"labels", "annotations", "data", "binaryData", "matchLabels", "nodeSelector"}),
    quantities=frozenset({"sizeLimit", "divisor"}),
    quantity_maps=frozenset({"limits", "requests", "hard", "overhead", "capacity"}),
    meaningful_when_blank=frozenset(_MEANINGFUL_WHEN_BLANK),
    defaults=_DEFAULTS,
)
RULES = reduce(or_, (system.drift.fields for system in SYSTEMS.values()), _KUBERNETES)


def is_run_time(manifest: Manifest, keys: Keys) -> bool:
    """Whether a controller or a routine command fills this field, whatever the manifest says."""
    if keys[-2:-1] == ("annotations",):
        return keys[-1] in _RUN_TIME_ANNOTATIONS
    return (
        keys == ("metadata", "labels", NAMESPACE_NAME_LABEL)
        or (keys[-1] == "caBundle" and not in_schema(keys))
        or (keys == ("rules",) and bool(manifest.get("aggregationRule")))
    )


def in_schema(keys: Keys) -> bool:
    """Whether a field is in a CRD's versions. They get no defaults, so whatever is there has been put there."""
    return keys[:2] == ("spec", "versions")


def is_blank(keys: Keys, value: Any) -> bool:
    """Whether a manifest says the same by leaving this value out."""
    if value is None:
        return True
    if _in_text_map(keys) or keys[-1] in RULES.meaningful_when_blank:
        return False
    if isinstance(value, dict):
        return all(is_blank((*keys, key), inner) for key, inner in value.items())
    return not value


def is_default(keys: Keys, value: Any, schema: Manifest | None) -> bool:
    """Whether the API server or a controller would fill in this value."""
    if _in_text_map(keys):
        return False
    if schema and "default" in schema:
        return bool(value == schema["default"])
    if schema and keys[-1] == "namespaceSelector":
        return False
    return value in (RULES.defaults.get(keys[-2:]) or RULES.defaults.get(keys[-1:], ()))


def same_value(keys: Keys, expected: Any, live: Any) -> bool:
    """Whether two values are equal, or spell the same duration or quantity."""
    if expected == live:
        return True
    if _in_text_map(keys):
        return False
    if keys[-1] in RULES.durations:
        return bool(_seconds(expected) == _seconds(live))
    if keys[-1] in RULES.quantities or not RULES.quantity_maps.isdisjoint(keys[-2:-1]):
        try:
            return parse_quantity(expected) == parse_quantity(live)
        except (TypeError, ValueError):
            return False
    return False


def _in_text_map(keys: Keys) -> bool:
    return not RULES.text_maps.isdisjoint(keys[-2:-1]) and not in_schema(keys)


def _seconds(value: Any) -> Any:
    match = _DURATION.fullmatch(value) if isinstance(value, str) else None
    return (
        sum(int(part or 0) * unit for part, unit in zip(match.groups(), (3600, 60, 1), strict=True)) if match else value
    )
