"""The cluster that this function belongs to."""

import asyncio
import os
from collections.abc import Mapping
from typing import Any

import boto3

from clouds.aws.eks import endpoint_of
from clouds.kube.endpoint import Endpoint
from stacks.aws.function.events import CLUSTER_VARIABLE, Context
from validation.result import ClusterReport
from validation.tasks import catalog as tasks

# For removing the probes and answering.
_SPARE_SECONDS = 90


def name() -> str:
    return os.environ[CLUSTER_VARIABLE]


def endpoint() -> Endpoint:
    return endpoint_of(boto3.Session(), name())


def perform(request: Mapping[str, Any], context: Context) -> ClusterReport:
    """A run that Lambda cut off would give no verdict, and leave its probes behind."""
    left = context.get_remaining_time_in_millis() / 1000 - _SPARE_SECONDS
    options = {**request["options"], "time_limit": min(left, request["options"]["time_limit"] or left)}
    return asyncio.run(tasks.perform({**request, "options": options}, endpoint()))
