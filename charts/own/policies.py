"""Admission policies that hold each team to its scheduler, so that its quota cannot be bypassed.

There is one policy for each scheduler. A team's queue has the name of its namespace, so none needs parameters.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from charts import cel
from charts.catalog import BY_KEY, SCHEDULERS
from charts.own.teams import POOLS_ANNOTATION, SCHEDULER_LABEL
from fleet import names
from fleet.model import Cluster
from fleet.shared.kinds import JOB, POD, POLICY, POLICY_BINDING, Kind, Manifest

# Systems that are off count too, so that a policy already holds when one of them is installed.
_JOB_KINDS = [job for system in BY_KEY.values() for job in system.job_kinds]
_GUARDED = [
    JOB,
    *(job.kind for job in _JOB_KINDS),
    *(kind for system in BY_KEY.values() for kind in system.policy.kinds),
]

_VARIABLES = {
    "created": "request.operation == 'CREATE'",
    "owners": "object.metadata.?ownerReferences.orValue([]).map(owner, owner.kind)",
    "pods": cel.first_of(
        # The template of a suspended Job can still be changed.
        (
            f"{cel.is_a(JOB)} && (variables.created || object.spec.template != oldObject.spec.template)",
            "[object.spec.template]",
        ),
        ("!variables.created", "[]"),
        (cel.is_a(POD), "[object]"),
        *((cel.is_a(job.kind), job.pod_templates_cel) for job in _JOB_KINDS if job.pod_templates_cel),
        otherwise="[]",
    ),
    "accelerated": (
        "variables.pods.filter(pod, (pod.spec.containers + pod.spec.?initContainers.orValue([])).exists(container,"
        f" {cel.asks_for_accelerators('container.?resources')}))"
    ),
    **{name: expression for system in BY_KEY.values() for name, expression in system.policy.variables.items()},
    "pools": f"namespaceObject.metadata.?annotations[?'{POOLS_ANNOTATION}'].orValue('')",
}

_OWN_POOLS = cel.Rule(
    "variables.pools == '' || variables.accelerated.all(pod,"
    f" pod.spec.?nodeSelector[?'{names.POOL_LABEL}'].orValue('') in variables.pools.split(','))",
    f"'the node selector {names.POOL_LABEL} must name a pool of the team: ' + variables.pools",
)


def policy_name(scheduler: str) -> str:
    return f"muster-team-{scheduler}"


def team_policies(cluster: Cluster) -> Iterator[Manifest]:
    matched = [resource_rule(POD, ["CREATE"]), *(resource_rule(kind, ["CREATE", "UPDATE"]) for kind in _GUARDED)]
    variables = [{"name": name, "expression": expression} for name, expression in _VARIABLES.items()]
    for scheduler in SCHEDULERS:
        if cluster.teams_of(scheduler):
            validations = [
                {"expression": rule.expression, "messageExpression": rule.message_expression, "reason": "Forbidden"}
                for rule in _rules(cluster, scheduler)
            ]
            spec = {"matchConstraints": {"resourceRules": matched}, "variables": variables, "validations": validations}
            yield from enforced(policy_name(scheduler), spec, {"matchLabels": {SCHEDULER_LABEL: scheduler}})


def _rules(cluster: Cluster, scheduler: str) -> Iterator[cel.Rule]:
    """Yield the rules for one scheduler's teams: first about queues, then pools, then what the other systems ask."""
    support = SCHEDULERS[scheduler]
    yield from support.rules
    for other in SCHEDULERS:
        if other != scheduler:
            yield from BY_KEY[other].policy.rules(cluster, support)
    if not support.counts_by_pool:
        yield _OWN_POOLS
    for key, system in BY_KEY.items():
        if key not in SCHEDULERS:
            yield from system.policy.rules(cluster, support)


def resource_rule(kind: Kind, operations: Sequence[str]) -> dict[str, Any]:
    return {"apiGroups": [kind.group], "apiVersions": ["*"], "resources": [kind.plural], "operations": list(operations)}


def enforced(name: str, spec: Mapping[str, Any], namespaces: Mapping[str, Any]) -> Iterator[Manifest]:
    """Yield a policy, and the binding that enforces it in these namespaces."""
    yield POLICY(name, spec={"failurePolicy": "Fail", **spec})
    binding = {"policyName": name, "validationActions": ["Deny"], "matchResources": {"namespaceSelector": namespaces}}
    yield POLICY_BINDING(name, spec=binding)
