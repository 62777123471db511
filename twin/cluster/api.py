"""The twin's own calls to its API server, on plain dictionaries.

The objects are upstream's manifests and arbitrary pods, so typed models would only cost time and drop fields.
"""

import json
import ssl
import time
from collections.abc import Iterator, Mapping
from typing import Any

import httpx2

from fleet.shared.kinds import Kind
from twin.cluster.pki import KeyPair
from twin.errors import TwinError

Object = dict[str, Any]

_MANAGER = "muster-twin"


class ApiError(TwinError):
    """The API server refused, or (with status 0) did not answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def path_of(kind: Kind, namespace: str | None = None, name: str | None = None) -> str:
    root = f"/apis/{kind.api_version}" if kind.group else "/api/v1"
    return root + (f"/namespaces/{namespace}" if namespace else "") + f"/{kind.plural}" + (f"/{name}" if name else "")


def location(item: Mapping[str, Any]) -> str:
    """An object's path. Every kind that the twin writes has a regular plural."""
    kind = Kind(item["apiVersion"], item["kind"], item["kind"].lower() + "s")
    return path_of(kind, item["metadata"].get("namespace"), item["metadata"]["name"])


class Api:
    def __init__(self, server: str, authority: KeyPair, identity: KeyPair) -> None:
        tls = ssl.create_default_context(cafile=authority.certificate)
        tls.load_cert_chain(identity.certificate, identity.key)
        self._http = httpx2.Client(
            base_url=server, verify=tls, trust_env=False, timeout=60, headers={"User-Agent": _MANAGER}
        )

    def close(self) -> None:
        self._http.close()

    def call(self, method: str, path: str, body: Any = None, media: str = "application/json", **query: str) -> Object:
        content = None if body is None else json.dumps(body)
        try:
            reply = self._http.request(method, path, content=content, params=query, headers={"Content-Type": media})
        except (httpx2.TransportError, RuntimeError) as error:  # RuntimeError: closed by another thread
            raise ApiError(0, f"kube-apiserver does not answer: {error}") from error
        answer: Object = reply.json() if "json" in reply.headers.get("Content-Type", "") else {"message": reply.text}
        if reply.is_error:
            raise ApiError(reply.status_code, f"{method} {path}: {answer.get('message')}")
        return answer

    def get(self, path: str) -> Object | None:
        return self._unless_missing("GET", path)

    def delete(self, path: str) -> None:
        self._unless_missing("DELETE", path)

    def create(self, item: Mapping[str, Any]) -> Object:
        return self.call("POST", location(item).rpartition("/")[0], item, fieldManager=_MANAGER)

    def apply(self, item: Mapping[str, Any]) -> Object:
        return self.call(
            "PATCH", location(item), item, "application/apply-patch+yaml", fieldManager=_MANAGER, force="true"
        )

    def patch(self, path: str, changes: Object) -> Object:
        return self.call("PATCH", path, changes, "application/strategic-merge-patch+json")

    def follow(self, path: str, **query: str) -> Iterator[tuple[str, Object]]:
        """For ever: ("LISTED", the whole list), then each watch event; and again whenever the watch breaks."""
        while True:
            try:
                listing = self.call("GET", path, **query)
                yield "LISTED", listing
                since = {"watch": "true", "resourceVersion": listing["metadata"]["resourceVersion"]}
                with self._http.stream("GET", path, params={**query, **since}, timeout=None) as reply:
                    for event in map(json.loads, reply.raise_for_status().iter_lines()):
                        if event["type"] == "ERROR":
                            break
                        yield event["type"], event["object"]
            except (ApiError, httpx2.HTTPError, ValueError):
                time.sleep(0.5)

    def _unless_missing(self, method: str, path: str) -> Object | None:
        try:
            return self.call(method, path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None
