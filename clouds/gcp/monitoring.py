"""Read JobSet metrics from Cloud Monitoring. Every call blocks."""

import os
from datetime import UTC, datetime
from functools import partial
from typing import Self

import google.auth
from google.auth.exceptions import GoogleAuthError, TransportError
from google.auth.transport.requests import AuthorizedSession
from requests import RequestException

from clouds.errors import Unreachable
from clouds.gcp.apis import TIMEOUT_SECONDS, TRY_AGAIN, address_of, api_variable, logged
from fleet.model import Cluster

API_VARIABLE = api_variable("monitoring")

_SCOPES = ("https://www.googleapis.com/auth/monitoring.read",)
_FIX = "Check the Google credentials, and that they have the role Monitoring Viewer."


class Unwell(Unreachable):
    """Cloud Monitoring gave no answer, and a retry may get one."""

    def __init__(self, said: object) -> None:
        super().__init__(f"Cloud Monitoring does not answer: {said}", TRY_AGAIN)


def is_redirected() -> bool:
    return bool(os.environ.get(API_VARIABLE))


class JobSetMetrics:
    def __init__(self, cluster: Cluster) -> None:
        assert cluster.settings.gcp is not None
        self._url = f"{address_of('monitoring')}/v3/projects/{cluster.settings.gcp.project}/timeSeries"
        self._cluster = cluster.cloud_name
        try:
            self._session = AuthorizedSession(google.auth.default(scopes=_SCOPES)[0])  # type: ignore[no-untyped-call]
        except (GoogleAuthError, AttributeError, OSError) as error:
            raise Unreachable(f"there are no Google credentials for Cloud Monitoring: {error}", _FIX) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._session.close()  # type: ignore[no-untyped-call]

    def replicas(self, jobset: str, state: str, since: datetime) -> float | None:
        """How many of the JobSet's replicas are in the state, by the newest point after `since`. None without one."""
        wanted = {
            "metric.type": f"prometheus.googleapis.com/kube_jobset_{state}_replicas/gauge",
            "resource.type": "prometheus_target",
            "resource.labels.cluster": self._cluster,
            "metric.labels.jobset_name": jobset,
        }
        query = {
            "filter": " AND ".join(f'{key} = "{value}"' for key, value in wanted.items()),
            "interval.startTime": since.isoformat(),
            "interval.endTime": datetime.now(UTC).isoformat(),
        }
        try:
            get = partial(self._session.get, self._url, params=query, timeout=TIMEOUT_SECONDS)
            reply = logged(f"monitoring GET timeSeries of {jobset}, {state}", get)
            # A metric that the project has never had is not found.
            if reply.status_code == 404:
                return None
            if reply.status_code == 429 or reply.status_code >= 500:
                raise Unwell(f"HTTP {reply.status_code}")
            if not reply.ok:
                raise Unreachable(f"Cloud Monitoring answers {reply.status_code}: {reply.text[:300]}", _FIX)
            points = [point for series in reply.json().get("timeSeries", ()) for point in series["points"]]
        except (TransportError, RequestException) as error:
            raise Unwell(error) from None
        except GoogleAuthError as error:
            raise Unreachable(f"Cloud Monitoring cannot be asked: {error}", _FIX) from None
        newest = max(points, key=lambda point: datetime.fromisoformat(point["interval"]["endTime"]), default=None)
        return None if newest is None else float(newest["value"]["doubleValue"])
