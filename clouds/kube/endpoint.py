"""Where an API server is, and how to prove who we are."""

import asyncio
import ssl
import tempfile
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

from clouds.errors import Unreachable
from clouds.kube.proxies import proxy_for

_RENEW_BEFORE_SECONDS = 30


@dataclass(frozen=True)
class Credential:
    token: str | None = field(default=None, repr=False)
    # A certificate and its key, in one PEM text.
    certificate: str | None = field(default=None, repr=False)
    expires_at: float = float("inf")


@dataclass(frozen=True)
class Endpoint:
    server: str
    # Called at the start, and again when the credential has expired or is refused.
    credential: Callable[[], Awaitable[Credential]]
    # In PEM. Without it, the machine's authorities are trusted.
    certificate_authority: str | None = None
    server_name: str | None = None
    proxy: str | None = None
    insecure: bool = False

    def proxy_url(self) -> str | None:
        """Return the kubeconfig's proxy, or else the environment's."""
        return self.proxy or proxy_for(self.server)

    def tls(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cadata=self.certificate_authority)
        except (ssl.SSLError, ValueError, TypeError) as error:
            cause = f"the certificate authority of {self.server} is not a PEM certificate: {error}"
            raise Unreachable(cause, "Get a fresh kubeconfig for this cluster.") from None
        # Python 3.13 turns this on, and the authorities of many clusters lack an extension that it demands.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if self.insecure:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        return context


class Login:
    """The current credential of one client. However many requests find it stale, it is renewed once."""

    def __init__(self, endpoint: Endpoint, tls: ssl.SSLContext) -> None:
        self._endpoint = endpoint
        self._tls = tls
        self._current: Credential | None = None
        self._lock = asyncio.Lock()

    async def current(self, refused: Credential | None = None) -> Credential:
        """Return the credential, renewed first if it is about to expire or is the one that was `refused`."""
        async with self._lock:
            held = self._current
            if held is None or held is refused or held.expires_at - time.time() < _RENEW_BEFORE_SECONDS:
                held = self._current = await self._endpoint.credential()
                if held.certificate:
                    self._load_certificate(held.certificate)
            return held

    def _load_certificate(self, certificate: str) -> None:
        # The ssl module reads keys only from files. The folder is private and gone at once.
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "client.pem")
            path.write_text(certificate, "ascii", "ignore")
            try:
                self._tls.load_cert_chain(path, password="")
            except ssl.SSLError as error:
                cause = f"the client certificate or its key cannot be used: {error.reason or error}"
                raise Unreachable(cause, "Get a fresh kubeconfig for this cluster.") from None
