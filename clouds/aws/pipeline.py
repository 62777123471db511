"""What a GitHub workflow needs to reach EKS."""

from collections.abc import Iterator

from clouds.github import LOGIN_SECONDS, Step, variable
from fleet.settings.context import Settings

BUCKET_SCHEME: str | None = "s3"

_ROLE = "MUSTER_AWS_ROLE"


def login_steps(settings: Settings) -> list[Step]:
    # The region only says which STS to ask. Muster names each cluster's own.
    region = next(iter(settings.deployment_regions.regional), "us-east-1")
    role = {"role-to-assume": variable(_ROLE), "role-duration-seconds": LOGIN_SECONDS, "aws-region": region}
    return [{"name": "Log in to AWS", "uses": "aws-actions/configure-aws-credentials@v6", "with": role}]


def warnings(settings: Settings) -> Iterator[str]:
    aws = settings.aws
    if not (aws.pipeline_roles or aws.admin_roles):
        yield f"The pipeline cannot reach EKS until aws.pipeline_roles lists each role that {_ROLE} names."
    if not settings.pipeline.runner and aws.public_access_cidrs and "0.0.0.0/0" not in aws.public_access_cidrs:
        yield "GitHub's runners are outside aws.public_access_cidrs. Set pipeline.runner to one that is inside."
