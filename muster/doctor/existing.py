"""Whether an existing cluster can be reached, and deployed to."""

import asyncio
import re
from dataclasses import replace

from charts.versions import version_rules
from clouds.errors import Unreachable
from clouds.existing import existing_endpoint
from clouds.kube.client import ApiError, Kube
from clouds.kube.endpoint import Endpoint
from fleet.model import Cluster, Fleet
from fleet.shared.errors import Mistake
from fleet.shared.kinds import Kind
from muster.doctor.asking import asked, blocked
from validation.result import Check, ClusterReport, Outcome, failed, passed, unproven

_CONTEXT = "cluster.context"
_ACCESS = "cluster.access"
# The API server answers one, and stores nothing.
_REVIEW = Kind("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", namespaced=False)
_EVERYTHING = {"resourceAttributes": {"verb": "*", "group": "*", "resource": "*"}}


def examine(_: Fleet, cluster: Cluster) -> ClusterReport:
    try:
        endpoint = existing_endpoint(cluster)
    except Unreachable as error:
        context = Check.of(_CONTEXT, failed(error.cause, error.fix))
        return ClusterReport(cluster.name, (context, blocked(_ACCESS, context)))
    context = Check.of(_CONTEXT, passed(f"{cluster.existing.context} leads to {endpoint.server}"))
    return ClusterReport(cluster.name, (context, asked(_ACCESS, lambda: asyncio.run(_access(endpoint, cluster)))))


async def _access(endpoint: Endpoint, cluster: Cluster) -> Outcome:
    try:
        async with Kube(endpoint, retry_seconds=1) as kube:
            review = await kube.create(_REVIEW, {**_REVIEW("", spec=_EVERYTHING), "metadata": {}})
            version = await kube.request("GET", "/version")
    except ApiError as error:
        return unproven(f"{endpoint.server} refuses to say: {error.message}", "Log in again, or ask for access.")
    if not review.get("status", {}).get("allowed"):
        fix = "A deploy needs it, for the charts' CRDs, webhooks and roles. Validation and drift need less."
        return failed("the context's user does not have the role cluster-admin", fix)
    return judge_version(cluster, str(version.get("gitVersion")))


def judge_version(cluster: Cluster, live: str) -> Outcome:
    """The config's rules were checked against its `kubernetes_version`, which an existing cluster need not have."""
    found = re.match(r"v([0-9]+\.[0-9]+)", live)
    if found is None:
        return unproven(f"the cluster gives {live} as its version", "Check that the context leads to Kubernetes.")
    for broken in version_rules(replace(cluster, kubernetes_version=found[1])):
        if isinstance(broken, Mistake):
            return failed(f"the cluster runs Kubernetes {live}: {broken.problem}", "Upgrade the cluster or the chart.")
    return passed(f"cluster-admin on Kubernetes {live}")
