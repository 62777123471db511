"""Ask an AWS account whether it is ready for a deploy. These calls only read. They block, and raise Unreachable."""

from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from typing import Any

from botocore import exceptions
from botocore.config import Config

from clouds.aws.access import session
from clouds.aws.errors import asking_aws
from clouds.errors import Unreachable
from fleet.model import Cluster

_SHORT_CALL = Config(connect_timeout=5, read_timeout=20, retries={"mode": "standard", "total_max_attempts": 3})
_LOGIN_ERRORS = (
    exceptions.NoCredentialsError,
    exceptions.PartialCredentialsError,
    exceptions.ProfileNotFound,
    exceptions.SSOError,
    exceptions.TokenRetrievalError,
)


class NotLoggedIn(Unreachable):
    """There are no credentials, or AWS has refused them."""


@dataclass(frozen=True)
class Caller:
    account: str
    arn: str


@dataclass(frozen=True)
class Ec2Quota:
    code: str
    name: str
    vcpus: int


class Account:
    """The account of the caller's credentials, in a cluster's region. It is not thread-safe."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._quotas: dict[str, Ec2Quota] = {}

    @cached_property
    def caller(self) -> Caller:
        try:
            with asking_aws("tell whose the AWS credentials are"):
                identity = self._client("sts").get_caller_identity()
        except Unreachable as error:
            if _is_about_login(error.__context__):
                raise NotLoggedIn(error.cause, error.fix) from None
            raise
        return Caller(identity["Account"], identity["Arn"])

    def bootstrap_version(self, qualifier: str) -> str | None:
        """The version that `cdk bootstrap` has recorded. None only if SSM says that there is none."""
        name = f"/cdk-bootstrap/{qualifier}/version"
        with asking_aws(f"read the SSM parameter {name} in {self._cluster.region}"):
            ssm = self._client("ssm")
            try:
                return str(ssm.get_parameter(Name=name)["Parameter"]["Value"])
            except ssm.exceptions.ParameterNotFound:
                return None

    def ec2_quota(self, code: str) -> Ec2Quota:
        if code not in self._quotas:
            asking = f"read the EC2 quota {code} in {self._cluster.region}"
            with asking_aws(asking):
                quota = self._client("service-quotas").get_service_quota(ServiceCode="ec2", QuotaCode=code)["Quota"]
            if "Value" not in quota:
                reason = quota.get("ErrorReason", {}).get("ErrorMessage", "it has no value")
                raise Unreachable(f"could not {asking}: {reason}", "Try again later.")
            self._quotas[code] = Ec2Quota(code, quota["QuotaName"], int(quota["Value"]))
        return self._quotas[code]

    @cached_property
    def _session(self) -> Any:
        return session(self._cluster)

    def _client(self, service: str) -> Any:
        try:
            return self._session.client(service, config=_SHORT_CALL)
        except ValueError as error:
            raise Unreachable(f"the AWS configuration cannot be used: {error}", "Correct it.") from None


def _is_about_login(error: BaseException | None) -> bool:
    if isinstance(error, exceptions.ClientError):
        # GetCallerIdentity needs no permission, so a refusal is of the credentials themselves.
        return bool(error.response["ResponseMetadata"]["HTTPStatusCode"] == HTTPStatus.FORBIDDEN)
    return isinstance(error, _LOGIN_ERRORS)
