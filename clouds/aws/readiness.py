"""Whether an AWS account and region are ready for a cluster."""

import shlex
from functools import partial

from clouds import quotas
from clouds.aws.account import Account, Ec2Quota, NotLoggedIn
from clouds.aws.errors import WrongAccount
from clouds.readiness import Answer, Readiness, State, VersionRule, ask, blocked, not_needed, not_ready, ready, unknown
from fleet.model import Cluster, Fleet, Pool
from fleet.settings.pools import Capacity

# What CDK's default synthesizer writes into each template.
_QUALIFIER = "hnb659fds"
_OLDEST_BOOTSTRAP = 6

_LOGIN = "aws.credentials"
_QUALIFIER_KEY = "@aws-cdk/core:bootstrapQualifier"
# The codes of EC2's vCPU quotas, on demand and for Spot, by the first letter of the instance type.
_QUOTAS = {"g": ("L-DB2E81BA", "L-3819A6DF"), "p": ("L-417A185B", "L-7212CCBC")}
_STANDARD_QUOTAS = ("L-1216C47A", "L-34B43A08")
_P5_SPOT_QUOTA = "L-C4BD4855"
_NOT_COVERED = (
    quotas.NOT_COVERED,
    "The right to deploy on AWS, and its quotas other than those on vCPUs.",
    "Whether pip can fetch the libraries of the validation function, as the first synth does.",
)


def check(fleet: Fleet, cluster: Cluster, version_rule: VersionRule) -> Readiness:
    account = Account(cluster)
    login = ask(partial(_credentials, cluster, account))
    questions = {
        "aws.bootstrap": partial(_bootstrap, cluster, account, str(fleet.context.get(_QUALIFIER_KEY, _QUALIFIER))),
        **{f"aws.quota-{pool.name}": partial(_quota, cluster, pool, account) for pool in cluster.pools},
    }
    # Another account's answers would say nothing about the right one.
    rest = {name: ask(each) if login.state == State.READY else blocked(_LOGIN) for name, each in questions.items()}
    return Readiness({_LOGIN: login, **rest}, _NOT_COVERED)


def _credentials(cluster: Cluster, account: Account) -> Answer:
    try:
        caller = account.caller
    except NotLoggedIn as error:
        return not_ready(error.cause, error.fix)
    wanted = cluster.settings.aws.account
    if wanted is None:
        return ready(f"{caller.arn}; aws.account is not set, so any account is taken")
    if caller.account != wanted:
        wrong = WrongAccount(caller.account, wanted)
        return not_ready(wrong.cause, wrong.fix)
    return ready(caller.arn)


def _bootstrap(cluster: Cluster, account: Account, qualifier: str) -> Answer:
    version = account.bootstrap_version(qualifier)
    if version is not None and version.isdecimal() and int(version) >= _OLDEST_BOOTSTRAP:
        return ready(f"version {version}")
    named = [] if qualifier == _QUALIFIER else ["--qualifier", qualifier]
    fix = shlex.join(["cdk", "bootstrap", f"aws://{account.caller.account}/{cluster.region}", *named])
    if version is None:
        return not_ready(f"{cluster.region} is not bootstrapped for CDK", fix)
    return not_ready(f"CDK's bootstrap has version {version}, and the stacks need {_OLDEST_BOOTSTRAP} or later", fix)


def _quota(cluster: Cluster, pool: Pool, account: Account) -> Answer:
    if pool.settings.capacity == Capacity.CAPACITY_BLOCK:
        return not_needed("a Capacity Block takes no vCPU quota, and the block itself was not looked at")
    quota = _quota_of(pool, account)
    if quota is None:
        return unknown(f"Muster knows no Spot quota for {pool.machine.name} here", "Look in Service Quotas.")
    counted = (each for each in cluster.pools if each.settings.capacity != Capacity.CAPACITY_BLOCK)
    sharing = [each for each in counted if _code(each) == _code(pool) and _quota_of(each, account) == quota]
    demand = quotas.Demand(sharing, "vCPUs", lambda each: each.machine.cpus)
    request = (
        f"aws service-quotas request-service-quota-increase --region {cluster.region} "
        f"--service-code ec2 --quota-code {quota.code} --desired-value {demand.most}"
    )
    return quotas.judge_quota(f'"{quota.name}"', quota.vcpus, demand, request)


def _code(pool: Pool) -> str:
    """The code of the vCPU quota that the pool draws on. A capacity reservation counts as on demand."""
    on_demand, spot = _QUOTAS.get(pool.machine.name[0], _STANDARD_QUOTAS)
    return spot if pool.settings.capacity == Capacity.SPOT else on_demand


def _quota_of(pool: Pool, account: Account) -> Ec2Quota | None:
    quota = account.ec2_quota(_code(pool))
    # AWS has had one Spot quota for every P instance, and also one for "P4, P3 and P2" beside one for P5.
    if "P4" in quota.name and not pool.machine.name.startswith("p4"):
        return account.ec2_quota(_P5_SPOT_QUOTA) if pool.machine.name.startswith("p5") else None
    return quota
