"""Whether an existing cluster can be reached, and deployed to."""

import asyncio
import re
from dataclasses import replace

from clouds.errors import Unreachable
from clouds.existing import access
from clouds.kube.client import ApiError, Kube
from clouds.kube.endpoint import Endpoint
from clouds.readiness import Answer, Readiness, VersionRule, ask, blocked, not_ready, ready, unknown
from fleet.model import Cluster, Fleet
from fleet.shared.kinds import Kind

_CONTEXT = "cluster.context"
_ACCESS = "cluster.access"
# The API server answers one, and stores nothing.
_REVIEW = Kind("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", namespaced=False)
_EVERYTHING = {"resourceAttributes": {"verb": "*", "group": "*", "resource": "*"}}


def check(fleet: Fleet, cluster: Cluster, version_rule: VersionRule) -> Readiness:
    try:
        endpoint = access.endpoint(cluster)
    except Unreachable as error:
        return Readiness({_CONTEXT: not_ready(error.cause, error.fix), _ACCESS: blocked(_CONTEXT)})
    context = ready(f"{cluster.existing.context} leads to {endpoint.server}")
    return Readiness({_CONTEXT: context, _ACCESS: ask(lambda: asyncio.run(_access(endpoint, cluster, version_rule)))})


async def _access(endpoint: Endpoint, cluster: Cluster, version_rule: VersionRule) -> Answer:
    try:
        async with Kube(endpoint, retry_seconds=1) as kube:
            review = await kube.create(_REVIEW, {**_REVIEW("", spec=_EVERYTHING), "metadata": {}})
            version = await kube.request("GET", "/version")
    except ApiError as error:
        return unknown(f"{endpoint.server} refuses to say: {error.message}", "Log in again, or ask for access.")
    if not review.get("status", {}).get("allowed"):
        fix = "A deploy needs it, for the charts' CRDs, webhooks and roles. Validation and drift need less."
        return not_ready("the context's user does not have the role cluster-admin", fix)
    return judge_version(cluster, str(version.get("gitVersion")), version_rule)


def judge_version(cluster: Cluster, live: str, version_rule: VersionRule) -> Answer:
    """Whether the charts run on the live version, which need not be the `kubernetes_version` of the config."""
    found = re.match(r"v([0-9]+\.[0-9]+)", live)
    if found is None:
        return unknown(f"the cluster gives {live} as its version", "Check that the context leads to Kubernetes.")
    if problem := version_rule(replace(cluster, kubernetes_version=found[1])):
        return not_ready(f"the cluster runs Kubernetes {live}: {problem}", "Upgrade the cluster or the chart.")
    return ready(f"cluster-admin on Kubernetes {live}")
