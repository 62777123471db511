"""Requests to one API server."""

import asyncio
import json
import ssl
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, Self
from urllib.parse import quote

import httpx2

from clouds.errors import Unreachable
from clouds.kube.endpoint import Endpoint, Login
from fleet.shared.kinds import Kind, Manifest

FIELD_MANAGER = "muster"
# The content type of a server-side apply.
APPLY = "application/apply-patch+yaml"
# How long a refused connection or an overloaded server is retried before it counts.
RETRY_SECONDS = 15.0

_PAGE_SIZE = 500
_WATCH_SECONDS = 60
# Longer than the 30 s that the API server may spend on one webhook.
_TIMEOUT = httpx2.Timeout(35, connect=5, pool=None)
_WATCH_TIMEOUT = httpx2.Timeout(_WATCH_SECONDS + 10, connect=5, pool=None)
_BUSY = (429, 502, 503, 504)


class ApiError(Exception):
    """The API server answered, and said no."""

    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.message = message


def path_of(kind: Kind, namespace: str | None = None, name: str | None = None) -> str:
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace and kind.namespaced else ""
    return f"{_root_of(kind.api_version)}{scope}/{kind.plural}" + (f"/{quote(name, safe='')}" if name else "")


def selector(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


class Kube:
    """Use it with `async with`. Every call raises ApiError or Unreachable when it does not succeed."""

    def __init__(self, endpoint: Endpoint, retry_seconds: float = RETRY_SECONDS) -> None:
        self.server = endpoint.server
        self._retry_seconds = retry_seconds
        self._extensions = {"sni_hostname": endpoint.server_name} if endpoint.server_name else {}
        tls = endpoint.tls()
        self._login = Login(endpoint, tls)
        try:
            self._http = httpx2.AsyncClient(
                base_url=endpoint.server,
                verify=tls,
                proxy=endpoint.proxy_url(),
                trust_env=False,
                headers={"User-Agent": FIELD_MANAGER},
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=32),
            )
        except (httpx2.InvalidURL, ValueError, ImportError) as error:
            raise Unreachable(
                f"{endpoint.server} or its proxy cannot be used: {error}", "Correct the address."
            ) from None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.aclose()

    async def get(self, kind: Kind, name: str, namespace: str | None = None) -> Manifest | None:
        """None only if the server says that there is no such object. Being unable to read it raises."""
        try:
            return await self.request("GET", path_of(kind, namespace, name))
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def pages(
        self, kind: Kind, namespace: str | None = None, *, labels: str = "", fields: str = ""
    ) -> AsyncIterator[Manifest]:
        params = {"labelSelector": labels, "fieldSelector": fields, "limit": str(_PAGE_SIZE), "continue": ""}
        while True:
            page = await self.request("GET", path_of(kind, namespace), params=params)
            for item in page["items"]:
                item.update(apiVersion=kind.api_version, kind=kind.kind)
            yield page
            params["continue"] = page["metadata"].get("continue", "")
            if not params["continue"]:
                return

    async def kinds_of(self, api_version: str) -> dict[str, Kind]:
        """By name. Empty if the server does not serve this version."""
        try:
            listing = await self.request("GET", _root_of(api_version))
        except ApiError as error:
            if error.status == 404:
                return {}
            raise
        whole = (each for each in listing["resources"] if "/" not in each["name"])
        return {each["kind"]: Kind(api_version, each["kind"], each["name"], each["namespaced"]) for each in whole}

    async def list_if_served(self, kind: Kind, namespace: str | None = None, *, labels: str = "") -> list[Manifest]:
        """Empty for a kind that the server does not have, or has only in another version."""
        try:
            return await self.list(kind, namespace, labels=labels)
        except ApiError as error:
            if error.status == 404:
                return []
            raise

    async def list(
        self, kind: Kind, namespace: str | None = None, *, labels: str = "", fields: str = ""
    ) -> list[Manifest]:
        return [
            item async for page in self.pages(kind, namespace, labels=labels, fields=fields) for item in page["items"]
        ]

    async def create(self, kind: Kind, manifest: Manifest, *, dry_run: bool = False) -> Manifest:
        path = path_of(kind, manifest["metadata"].get("namespace"))
        return await self.request("POST", path, params=_write_params(dry_run), body=manifest)

    async def patch(self, kind: Kind, target: Manifest, changes: Manifest) -> Manifest:
        """Merge `changes` into this very object, and not into another that has taken its name."""
        metadata = target["metadata"]
        body = {**changes, "metadata": {**changes.get("metadata", {}), "uid": metadata["uid"]}}
        path = path_of(kind, metadata.get("namespace"), metadata["name"])
        return await self.request(
            "PATCH", path, params=_write_params(False), body=body, content_type="application/merge-patch+json"
        )

    async def delete(self, kind: Kind, target: Manifest) -> None:
        """Delete this very object, by its UID. One that is already gone is no error."""
        metadata = target["metadata"]
        options = {"preconditions": {"uid": metadata["uid"]}, "propagationPolicy": "Background"}
        try:
            await self.request("DELETE", path_of(kind, metadata.get("namespace"), metadata["name"]), body=options)
        except ApiError as error:
            if error.status not in (404, 409):
                raise

    async def watch(
        self, kind: Kind, namespace: str | None, version: str, *, labels: str = "", fields: str = ""
    ) -> AsyncIterator[tuple[str, Manifest]]:
        """Changes since `version`, until the connection ends. Raises ApiError 410 if that version is too old."""
        params = {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(_WATCH_SECONDS),
            "labelSelector": labels,
            "fieldSelector": fields,
        }
        async with self._open("GET", path_of(kind, namespace), params=params, timeout=_WATCH_TIMEOUT) as response:
            rest = b""
            try:
                # Split by hand: the library's lines also end at characters that JSON strings may hold.
                async for chunk in response.aiter_bytes():
                    *lines, rest = (rest + chunk).split(b"\n")
                    for event in map(json.loads, lines):
                        if event["type"] == "ERROR":
                            raise _api_error(event["object"].get("code", 500), json.dumps(event["object"]))
                        yield event["type"], event["object"]
            except (httpx2.RequestError, ssl.SSLError, ValueError):
                return

    async def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, str] | None = None,
        body: object = None,
        content_type: str = "application/json",
    ) -> Manifest:
        content = None if body is None else json.dumps(body).encode()
        async with self._open(
            method, path, params=params or {}, content=content, content_type=content_type
        ) as response:
            try:
                answer: Manifest = json.loads(response.content)
            except ValueError:
                cause = f"{self.server} does not answer like a Kubernetes API server"
                raise Unreachable(cause, "Check the server's address and any proxy.") from None
            return answer

    @asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, str],
        content: bytes | None = None,
        content_type: str = "application/json",
        timeout: httpx2.Timeout = _TIMEOUT,
    ) -> AsyncIterator[httpx2.Response]:
        request = self._http.build_request(
            method,
            path,
            params={key: value for key, value in params.items() if value},
            content=content,
            headers={"Content-Type": content_type, "Accept": "application/json"},
            timeout=timeout,
            extensions=self._extensions,
        )
        response = await self._send(request, stream="watch" in params)
        try:
            yield response
        finally:
            await response.aclose()

    async def _send(self, request: httpx2.Request, *, stream: bool) -> httpx2.Response:
        deadline, pause, refused = time.monotonic() + self._retry_seconds, 0.05, None
        credential = await self._login.current()
        while True:
            if credential.token:
                request.headers["Authorization"] = f"Bearer {credential.token}"
            try:
                response = await self._http.send(request, stream=stream)
                if response.is_success:
                    return response
                await response.aread()
            except (httpx2.RequestError, ssl.SSLError) as error:
                if time.monotonic() > deadline or "CERTIFICATE_VERIFY_FAILED" in str(error):
                    raise self._no_answer(error) from None
            else:
                if response.status_code == 401 and refused is None:
                    refused, credential = credential, await self._login.current(refused=credential)
                    continue
                self._raise_unless_busy(response, overdue=time.monotonic() > deadline)
                wait = response.headers.get("Retry-After", "")
                pause = max(pause, min(float(wait), self._retry_seconds)) if wait.isdecimal() else pause
            await asyncio.sleep(pause)
            pause = min(2 * pause, 1.0)

    def _raise_unless_busy(self, response: httpx2.Response, *, overdue: bool) -> None:
        error = _api_error(response.status_code, response.text)
        if error.status == 401:
            raise Unreachable(f"{self.server} does not accept the credentials", "Log in again, or ask for access.")
        if error.status not in _BUSY:
            raise error
        if overdue:
            raise Unreachable(f"{self.server} keeps answering {error.status}: {error.message}", "Try again later.")

    def _no_answer(self, error: Exception) -> Unreachable:
        # The text of a protocol error can quote a header, and so the token.
        detail = "" if isinstance(error, httpx2.LocalProtocolError) else str(error)
        cause = f"{self.server} does not answer: {detail or type(error).__name__}"
        return Unreachable(cause, "Check that the cluster is up and can be reached from here.")


def _root_of(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def _write_params(dry_run: bool) -> dict[str, str]:
    return {"fieldManager": FIELD_MANAGER, "dryRun": "All" if dry_run else ""}


def _api_error(status: int, text: str) -> ApiError:
    try:
        answer: dict[str, Any] = json.loads(text)
        return ApiError(status, answer.get("reason", ""), answer["message"])
    except (AttributeError, KeyError, TypeError, ValueError):
        return ApiError(status, "", f"HTTP {status}: {text[:200].strip()}")
