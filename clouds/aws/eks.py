"""Log in to an EKS cluster as `aws eks get-token` does, without the AWS command line."""

import asyncio
import base64
import time
from typing import Any

import boto3

from clouds.aws.errors import asking_aws, how_to_deploy
from clouds.errors import Unreachable
from clouds.kube.endpoint import Credential, Endpoint

# EKS accepts a token for 15 minutes, whatever expiry its URL states.
_TOKEN_SECONDS = 14 * 60


def endpoint_of(session: boto3.Session, name: str) -> Endpoint:
    with asking_aws(f"find the EKS cluster {name} in {session.region_name}", if_missing=how_to_deploy(name)):
        found = session.client("eks").describe_cluster(name=name)["cluster"]
    if not found.get("endpoint"):
        raise Unreachable(f"the EKS cluster {name} is {found['status']} and has no endpoint", "Let its deploy finish.")

    async def credential() -> Credential:
        token = await asyncio.to_thread(bearer_token, session, name)
        return Credential(token=token, expires_at=time.time() + _TOKEN_SECONDS)

    return Endpoint(found["endpoint"], credential, base64.b64decode(found["certificateAuthority"]["data"]).decode())


def bearer_token(session: boto3.Session, name: str) -> str:
    """The token that EKS takes: a signed request for the caller's identity, which only this cluster can redeem."""

    def bind_to_cluster(request: Any, **_: object) -> None:
        request.headers["x-k8s-aws-id"] = name

    with asking_aws(f"sign in to the EKS cluster {name}"):
        sts = session.client("sts")
        sts.meta.events.register("before-sign.sts.GetCallerIdentity", bind_to_cluster)
        url: str = sts.generate_presigned_url("get_caller_identity", ExpiresIn=60, HttpMethod="GET")
    return "k8s-aws-v1." + base64.urlsafe_b64encode(url.encode()).decode().rstrip("=")
