"""The steps that the workflows are made of: setting a runner up, logging in, and running one command."""

import shlex
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import Any

from fleet.cloud import Cloud
from fleet.model import Cluster, Fleet
from fleet.resolver.overrides import OVERRIDES_KEY
from fleet.shared.programs import GKE_AUTH_PLUGIN
from muster.pipelines.project import Project
from muster.project.installation import REQUIREMENTS_FILE

Step = dict[str, Any]

PYTHON = "3.11"
EVEN_AFTER_FAILURE = "${{ !cancelled() }}"

# The variables that name a job's identities. Each GitHub environment has its own values.
AWS_ROLE = "MUSTER_AWS_ROLE"
GCP_PROVIDER = "MUSTER_GCP_PROVIDER"
GCP_ACCOUNT = "MUSTER_GCP_SERVICE_ACCOUNT"
PULUMI_ORGANIZATION = "MUSTER_PULUMI_ORGANIZATION"

# GitHub's limit for a job. These logins cannot be renewed, and one that ended in mid-deploy would leave it half done.
_LOGIN_SECONDS = 6 * 3600
_BUCKET_CLOUDS = {"s3": Cloud.AWS, "gs": Cloud.GCP}


def checkout(**inputs: str) -> Step:
    return {"uses": "actions/checkout@v6", "with": {**inputs, "persist-credentials": False}}


def python() -> Step:
    return {"uses": "actions/setup-python@v6", "with": {"python-version": PYTHON}}


def install_muster(project: Project) -> Step:
    """Into .venv, where Pulumi.yaml looks for it."""
    source = "." if project.is_clone else f"--requirement {REQUIREMENTS_FILE}"
    lines = [
        "python -m venv .venv",
        f".venv/bin/pip install --quiet {source}",
        'echo "$PWD/.venv/bin" >> "$GITHUB_PATH"',
    ]
    return {"name": "Install Muster", "run": "\n".join(lines)}


def install_cdk() -> list[Step]:
    node = {"uses": "actions/setup-node@v6", "with": {"node-version": "24"}}
    return [node, {"name": "Install CDK", "run": "npm install --global aws-cdk@2"}]


def uses_pulumi(clusters: Sequence[Cluster]) -> bool:
    return any(cluster.cloud != Cloud.AWS for cluster in clusters)


def clouds_of(fleet: Fleet, clusters: Sequence[Cluster]) -> set[Cloud]:
    """Those that a job has to log in to, to reach these clusters and their stacks."""
    settings = fleet.settings.pipeline
    clouds = {cluster.cloud for cluster in clusters} - {Cloud.EXISTING}
    if uses_pulumi(clusters):
        clouds.update(map(Cloud, settings.also_log_in))
        if settings.pulumi_backend:
            clouds.add(_BUCKET_CLOUDS[settings.pulumi_backend[:2]])
    return clouds


def reach(fleet: Fleet, clusters: Sequence[Cluster]) -> Iterator[Step]:
    """The programs and OIDC logins that these clusters need, and no others."""
    clouds = clouds_of(fleet, clusters)
    if uses_pulumi(clusters):
        yield {"name": "Install Pulumi", "uses": "pulumi/actions@v7", "with": {"pulumi-version": version("pulumi")}}
    if Cloud.AWS in clouds:
        # The region only says which STS to ask. Muster names each cluster's own.
        region = next(iter(fleet.settings.deployment_regions.regional), "us-east-1")
        role = {"role-to-assume": _variable(AWS_ROLE), "role-duration-seconds": _LOGIN_SECONDS, "aws-region": region}
        yield {"name": "Log in to AWS", "uses": "aws-actions/configure-aws-credentials@v6", "with": role}
    if Cloud.GCP in clouds:
        account = {"workload_identity_provider": _variable(GCP_PROVIDER), "service_account": _variable(GCP_ACCOUNT)}
        yield {"name": "Log in to Google Cloud", "uses": "google-github-actions/auth@v3", "with": account}
        plugin = {"install_components": GKE_AUTH_PLUGIN}
        yield {"name": "Install GKE's plugin", "uses": "google-github-actions/setup-gcloud@v3", "with": plugin}
    if uses_pulumi(clusters) and not fleet.settings.pipeline.pulumi_backend:
        token = {
            "organization": _variable(PULUMI_ORGANIZATION),
            "requested-token-type": "urn:pulumi:token-type:access_token:organization",
            "token-expiration": _LOGIN_SECONDS,
        }
        yield {"name": "Log in to Pulumi Cloud", "uses": "pulumi/auth-actions@v2", "with": token}


def muster(fleet: Fleet, *words: str) -> str:
    """A command that reads the config, under the overrides that the pipeline was written with."""
    overrides = [] if fleet.overrides is None else [f"--context={OVERRIDES_KEY}={','.join(sorted(fleet.overrides))}"]
    return shlex.join(["muster", *words, *overrides])


def reporting(name: str, command: str) -> Step:
    """A step whose report `publish` finds by the step's id."""
    return {"name": name, "id": name.lower(), "run": f"{command} --report-dir={_report_dir(name.lower())}"}


def check_workflows(fleet: Fleet) -> Step:
    return {"name": "Check that the workflows match the config", "run": muster(fleet, "pipeline", "github", "--check")}


def publish(steps: Sequence[Step], artifact: str) -> list[Step]:
    """Put these steps' reports into the job summary, and keep them."""
    folders = " ".join(_report_dir(step["id"]) for step in steps if "id" in step)
    summary = f'muster pipeline summary {folders} >> "$GITHUB_STEP_SUMMARY"'
    kept = {"name": artifact + "-${{ github.run_attempt }}", "path": "${{ runner.temp }}/reports"}
    return [
        {"name": "Write the summary", "if": EVEN_AFTER_FAILURE, "run": summary},
        {"name": "Keep the reports", "if": EVEN_AFTER_FAILURE, "uses": "actions/upload-artifact@v7", "with": kept},
    ]


def _report_dir(step_id: str) -> str:
    # Outside the checkout, and emptied before each job, so that no earlier report can pass for this one.
    return f'"$RUNNER_TEMP/reports/{step_id}"'


def _variable(name: str) -> str:
    return "${{ vars." + name + " }}"
