"""The cluster that this function belongs to."""

import asyncio
import os
from dataclasses import replace

import boto3

from clouds.aws.eks import endpoint_of
from clouds.kube.endpoint import Endpoint
from stacks.aws.function.events import CLUSTER_VARIABLE, Context
from validation.result import ClusterReport
from validation.tasks import catalog as tasks
from validation.tasks.request import Request

# For removing the probes and answering.
_SPARE_SECONDS = 90


def name() -> str:
    return os.environ[CLUSTER_VARIABLE]


def endpoint() -> Endpoint:
    return endpoint_of(boto3.Session(), name())


def perform(request: Request, context: Context) -> ClusterReport:
    """Perform a request before the function times out, which would give no verdict and leave the probes behind."""
    left = context.get_remaining_time_in_millis() / 1000 - _SPARE_SECONDS
    options = replace(request.options, time_limit=min(left, request.options.time_limit or left))
    return asyncio.run(tasks.perform(replace(request, options=options), endpoint()))
