"""Admission policies that hold each team to its scheduler, so that its quota cannot be gone around.

There is one policy for each scheduler. A team's queue has the name of its namespace, so none needs parameters.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from charts import volcano, yunikorn
from charts.jobset import JOBSET
from charts.kueue.api import QUEUE_LABEL, WORKLOAD
from charts.own.teams import POOLS_ANNOTATION, SCHEDULER_LABEL
from charts.trainer.runtimes import RUNTIME, TORCH_RUNTIME, TRAIN_JOB
from fleet import names
from fleet.model import Cluster
from fleet.shared.kinds import JOB, POD, POLICY, POLICY_BINDING, Kind, Manifest
from fleet.systems import KUEUE, TEAM_SCHEDULERS, VOLCANO, YUNIKORN


def _is(kind: Kind) -> str:
    return f"(request.kind.group == '{kind.group}' && request.kind.kind == '{kind.kind}')"


def _asked_by_controller_of(kind: Kind) -> str:
    """Only the controller of a kind may write its status."""
    return (
        f"authorizer.group('{kind.group}').resource('{kind.plural}')"
        ".subresource('status').namespace(request.namespace).check('update').allowed()"
    )


def _made_by(owner: Kind) -> str:
    """An owner reference alone proves nothing, since anyone can write one."""
    return f"('{owner.kind}' in variables.owners && {_asked_by_controller_of(owner)})"


def _asks_for_accelerators(resources: str) -> str:
    return (
        f"[{resources}.?limits.orValue({{}}), {resources}.?requests.orValue({{}})].exists(amounts,"
        f" amounts.exists(name, (name.startsWith('nvidia.com/') || name == '{names.TPU_RESOURCE}')"
        " && string(amounts[name]) != '0'))"
    )


def _rule(expression: str, *message: str) -> dict[str, str]:
    """The parts of the message are joined by the team's name."""
    text = " + request.namespace + ".join(f"'{part}'" for part in message)
    return {"expression": expression, "messageExpression": text, "reason": "Forbidden"}


_VARIABLES = {
    "created": "request.operation == 'CREATE'",
    "owners": "object.metadata.?ownerReferences.orValue([]).map(owner, owner.kind)",
    "pods": (
        # The template of a suspended Job can still be changed.
        f"{_is(JOB)} && (variables.created || object.spec.template != oldObject.spec.template)"
        f" ? [object.spec.template] : !variables.created ? [] : {_is(POD)} ? [object]"
        f" : {_is(JOBSET)} ? object.spec.replicatedJobs.map(job, job.template.spec.template)"
        f" : {_is(volcano.VOLCANO_JOB)} ? object.spec.tasks.map(task, task.template) : []"
    ),
    "accelerated": (
        "variables.pods.filter(pod, (pod.spec.containers + pod.spec.?initContainers.orValue([])).exists(container,"
        f" {_asks_for_accelerators('container.?resources')}))"
    ),
    "queued": f"object.metadata.?labels[?'{QUEUE_LABEL}'].orValue('') == request.namespace",
    "namesQueue": (
        f"({_is(volcano.POD_GROUP)} || {_is(volcano.VOLCANO_JOB)})"
        " && (variables.created || object.spec.?queue != oldObject.spec.?queue)"
    ),
    "pools": f"namespaceObject.metadata.?annotations[?'{POOLS_ANNOTATION}'].orValue('')",
}

_OWN_POOLS = {
    "expression": (
        "variables.pools == '' || variables.accelerated.all(pod,"
        f" pod.spec.?nodeSelector[?'{names.POOL_LABEL}'].orValue('') in variables.pools.split(','))"
    ),
    "messageExpression": f"'the node selector {names.POOL_LABEL} must name a pool of the team: ' + variables.pools",
    "reason": "Forbidden",
}
_NO_OTHER_TEAMS_QUEUE = _rule(
    "!variables.namesQueue || object.spec.?queue.orValue('default') == 'default'",
    "team ",
    " has no Volcano queue",
)

# The cluster's runtime names no scheduler, so the TrainJob would be accepted and its JobSet refused.
_OWN_RUNTIME = _rule(
    f"!{_is(TRAIN_JOB)} || !variables.created || object.spec.runtimeRef.name != '{TORCH_RUNTIME}'"
    f" || object.spec.runtimeRef.?kind.orValue('') == '{RUNTIME.kind}'"
    f" || !{_asks_for_accelerators('object.spec.?trainer.?resourcesPerNode')}",
    f"set runtimeRef.kind to {RUNTIME.kind}, for the runtime {TORCH_RUNTIME} of team ",
    "",
)
_OFF_SLURMS_NODES = _rule(
    "variables.pods.all(pod, !pod.spec.?tolerations.orValue([]).exists(toleration,"
    f" toleration.?key.orValue('') in ['', '{names.SLURM_TAINT}']"
    " && toleration.?effect.orValue('') in ['', 'NoSchedule']))",
    "pods of team ",
    f" may not tolerate {names.SLURM_TAINT}, nor every taint: Slurm cannot share its nodes",
)
# Application ids are one name space for the cluster, and a pod joins the queue of the application that it names.
_APP_IDS = (
    f"[pod.?metadata.?labels[?'{yunikorn.APP_ID}'], pod.?metadata.?annotations[?'{yunikorn.APP_ID}'],"
    + ",".join(f" pod.?metadata.?labels[?'{label}']" for label in yunikorn.APP_ID_LABELS[1:])
    + "].filter(id, id.orValue('') != '').map(id, id.value())"
)


def _bound_by(scheduler: str) -> str:
    return f"pod.spec.?schedulerName.orValue('') == '{scheduler}' && pod.spec.?nodeName.orValue('') == ''"


_RULES = {
    KUEUE: [
        _rule(
            "size(variables.accelerated) == 0"
            f" || ({_is(POD)} ? {_made_by(JOB)}"
            f" : {_is(JOB)} && '{JOBSET.kind}' in variables.owners ? {_made_by(JOBSET)}"
            f" : {_is(JOBSET)} && '{TRAIN_JOB.kind}' in variables.owners ? {_made_by(TRAIN_JOB)}"
            # Kueue leaves alone whatever is owned by a job that it has admitted.
            f" : !{_is(volcano.VOLCANO_JOB)} && variables.queued && variables.owners.all(kind, kind == 'CronJob'))",
            f"accelerator work must be a Job, JobSet or TrainJob with the label {QUEUE_LABEL}=",
            "",
        ),
        # What a TrainJob will ask for may stand in its runtime, where a policy cannot look.
        _rule(
            f"!{_is(TRAIN_JOB)} || !variables.created || (variables.queued && size(variables.owners) == 0)",
            f"a TrainJob needs the label {QUEUE_LABEL}=",
            "",
        ),
        _rule(
            "variables.created || variables.queued"
            f" || oldObject.metadata.?labels[?'{QUEUE_LABEL}'].orValue('') != request.namespace",
            "a job cannot leave the queue ",
            "; delete it instead",
        ),
        _rule(
            "variables.created || !variables.queued || !oldObject.spec.?suspend.orValue(false)"
            f" || object.spec.?suspend.orValue(false) || {_made_by(JOBSET)} || {_made_by(TRAIN_JOB)}"
            f" || {_asked_by_controller_of(WORKLOAD)}",
            "only Kueue resumes a job of the queue ",
            "",
        ),
        _rule(
            "variables.created || !variables.queued || object.metadata.?ownerReferences.orValue([]).all(owner,"
            " owner in oldObject.metadata.?ownerReferences.orValue([]))",
            "a job of the queue ",
            " cannot be given an owner, which would hide it from Kueue",
        ),
        _NO_OTHER_TEAMS_QUEUE,
    ],
    VOLCANO: [
        # A Volcano Job names its scheduler and queue once, and its pods are checked when they are made.
        _rule(
            f"{_is(volcano.VOLCANO_JOB)} || (variables.accelerated + variables.pods.filter(pod,"
            f" pod.spec.?schedulerName.orValue('') == '{volcano.SCHEDULER_NAME}')).all(pod,"
            f" {_bound_by(volcano.SCHEDULER_NAME)}"
            f" && (pod.?metadata.?annotations[?'{volcano.GROUP_ANNOTATION}'].hasValue()"
            f" || pod.?metadata.?annotations[?'{volcano.QUEUE_ANNOTATION}'].orValue('') == request.namespace))",
            f"accelerator pods need schedulerName {volcano.SCHEDULER_NAME}, and its pods need the annotation"
            f" {volcano.QUEUE_ANNOTATION}=",
            " or a PodGroup",
        ),
        _rule(
            "!variables.namesQueue || object.spec.?queue.orValue('') == request.namespace", "spec.queue must be ", ""
        ),
        _OWN_POOLS,
        _OWN_RUNTIME,
    ],
    YUNIKORN: [
        _rule(
            f"variables.accelerated.all(pod, {_bound_by(yunikorn.SCHEDULER_NAME)})",
            "accelerator pods of team ",
            f" need schedulerName {yunikorn.SCHEDULER_NAME}",
        ),
        _rule(
            f"variables.accelerated.map(pod, {_APP_IDS}).all(ids, size(ids) == 0"
            " || ids[0].startsWith(request.namespace + '.') || ids[0] == 'yunikorn-' + request.namespace + '-autogen')",
            f"the {yunikorn.APP_ID} of an accelerator pod must start with the name of its team and a dot, as in ",
            ".run-1",
        ),
        _NO_OTHER_TEAMS_QUEUE,
        _OWN_POOLS,
        _OWN_RUNTIME,
    ],
}


def policy_name(scheduler: str) -> str:
    return f"muster-team-{scheduler}"


def team_policies(cluster: Cluster) -> Iterator[Manifest]:
    matched = [
        resource_rule(POD, ["CREATE"]),
        *(
            resource_rule(kind, ["CREATE", "UPDATE"])
            for kind in (JOB, JOBSET, TRAIN_JOB, volcano.VOLCANO_JOB, volcano.POD_GROUP)
        ),
    ]
    variables = [{"name": name, "expression": expression} for name, expression in _VARIABLES.items()]
    slurm_rules = [_OFF_SLURMS_NODES] if any(pool.for_slurm for pool in cluster.pools) else []
    for scheduler in TEAM_SCHEDULERS:
        if cluster.teams_of(scheduler):
            spec = {
                "matchConstraints": {"resourceRules": matched},
                "variables": variables,
                "validations": [*_RULES[scheduler], *slurm_rules],
            }
            yield from enforced(policy_name(scheduler), spec, {"matchLabels": {SCHEDULER_LABEL: scheduler}})


def resource_rule(kind: Kind, operations: Sequence[str]) -> dict[str, Any]:
    return {"apiGroups": [kind.group], "apiVersions": ["*"], "resources": [kind.plural], "operations": list(operations)}


def enforced(name: str, spec: Mapping[str, Any], namespaces: Mapping[str, Any]) -> Iterator[Manifest]:
    """A policy, and the binding that makes it refuse in these namespaces."""
    yield POLICY(name, spec={"failurePolicy": "Fail", **spec})
    binding = {"policyName": name, "validationActions": ["Deny"], "matchResources": {"namespaceSelector": namespaces}}
    yield POLICY_BINDING(name, spec=binding)
