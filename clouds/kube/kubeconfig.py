"""Read kubeconfigs as kubectl does, except that nothing falls back to localhost or to the pod's own account."""

import base64
import os
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from clouds.errors import Unreachable
from clouds.kube.endpoint import Credential, Endpoint
from clouds.kube.exec_plugin import Plugin
from clouds.kube.proxies import is_loopback
from fleet.shared.errors import UsageError, choices
from fleet.shared.reading.files import parse_yaml, read_text

_PLUGIN_EXTENSION = "client.authentication.k8s.io/exec"


@dataclass(frozen=True)
class _Entry:
    fields: Mapping[str, Any]
    # Relative paths start from the folder of the file that holds the entry.
    file: Path

    def text(self, key: str) -> str | None:
        value = self.fields.get(key)
        if value is not None and not isinstance(value, str):
            raise UsageError(f"{self.file}: {key} must be a string.")
        return value or None

    def pem(self, key: str) -> str | None:
        """Return the PEM text under `key-data`, or in the file that `key` names.

        Characters outside ASCII are dropped: the ssl module refuses them, and they can only be in a comment.
        """
        if data := self.text(f"{key}-data"):
            try:
                text = base64.b64decode(data).decode()
            except ValueError:
                raise UsageError(f"{self.file}: {key}-data is not PEM text in base64.") from None
        elif path := self.text(key):
            text = read_text(self.file.parent / path)
        else:
            return None
        return text.encode("ascii", "ignore").decode()

    def url(self, key: str, *schemes: str) -> str | None:
        """Return the URL under `key`, which must have one of `schemes`. The first is added if it has none."""
        text = self.text(key)
        if text is None:
            return None
        url = text if "://" in text else f"{schemes[0]}://{text}"
        with suppress(ValueError):
            parts = urlsplit(url)
            if parts.scheme in schemes and parts.hostname and parts.port != 0:
                return url
        # It is not shown, since it may hold a password.
        raise UsageError(f"{self.file}: {key} must be scheme://host:port, with the scheme {' or '.join(schemes)}.")


@dataclass(frozen=True)
class Kubeconfig:
    files: tuple[Path, ...]
    current_context: str | None
    entries: Mapping[tuple[str, str], _Entry]

    def endpoint(self, context: str) -> Endpoint:
        chosen = self._entry("context", context)
        cluster = self._entry("cluster", chosen.text("cluster") or "")
        user_name = chosen.text("user")
        user = self._entry("user", user_name) if user_name else _Entry({}, chosen.file)
        server = cluster.url("server", "https", "http")
        if not server:
            raise UsageError(f'{cluster.file}: the cluster of context "{context}" has no server.')
        authority = cluster.pem("certificate-authority")
        insecure = cluster.fields.get("insecure-skip-tls-verify") is True
        if authority and insecure:
            raise UsageError(f"{cluster.file}: insecure-skip-tls-verify goes against certificate-authority. Keep one.")
        # No credential crosses a network in the clear.
        is_exposed = urlsplit(server).scheme == "http" and not is_loopback(urlsplit(server).hostname or "")
        return Endpoint(
            server=server,
            credential=_credentials(_Entry({}, user.file) if is_exposed else user, cluster),
            certificate_authority=authority,
            server_name=cluster.text("tls-server-name"),
            proxy=cluster.url("proxy-url", "http", "https", "socks5"),
            insecure=insecure,
        )

    def _entry(self, kind: str, name: str) -> _Entry:
        if (kind, name) not in self.entries:
            known = [known for of_kind, known in self.entries if of_kind == kind]
            where = ", ".join(map(str, self.files)) or "any kubeconfig, since none was found"
            raise UsageError(f'There is no {kind} "{name}" in {where}; {choices(name, known)}')
        return self.entries[kind, name]


def at_home(path: Path) -> Path:
    """Expand a path's `~`. One that names no user stays, as it does in a shell."""
    with suppress(RuntimeError):
        return path.expanduser()
    return path


def default_files() -> list[Path]:
    """Return the files that kubectl would read. Like kubectl, skip those that do not exist."""
    listed = [Path(path) for path in os.environ.get("KUBECONFIG", "").split(os.pathsep) if path]
    return [path for path in listed or [at_home(Path("~/.kube/config"))] if os.access(path, os.F_OK)]


def read_kubeconfig(files: Sequence[Path]) -> Kubeconfig:
    """Read and merge kubeconfig files. The first to define a name wins."""
    current = None
    entries: dict[tuple[str, str], _Entry] = {}
    for file in files:
        its_current, its_entries = _read(file)
        current, entries = current or its_current, its_entries | entries
    return Kubeconfig(tuple(files), current, entries)


def endpoint_of(file: Path) -> Endpoint:
    """Return the endpoint of a file's current context, for a kubeconfig of one cluster, such as a twin's."""
    config = read_kubeconfig([file])
    return config.endpoint(config.current_context or "")


def _read(file: Path) -> tuple[str | None, dict[tuple[str, str], _Entry]]:
    document: Any = next(iter(parse_yaml(read_text(file), file, unique_keys=True)), {"kind": "Config"})
    entries: dict[tuple[str, str], _Entry] = {}
    try:
        if document.get("kind") != "Config" and not {"clusters", "contexts", "users", "current-context"} & {*document}:
            raise KeyError
        for kind in ("cluster", "context", "user"):
            for item in document.get(f"{kind}s") or ():
                name = str(item["name"])
                if (kind, name) in entries:
                    raise UsageError(f'{file} has two {kind}s named "{name}". Keep one.')
                entries[kind, name] = _Entry(dict(item.get(kind) or {}), file.absolute())
    except (AttributeError, KeyError, TypeError, ValueError):
        raise UsageError(f"{file} is not a kubeconfig: it needs lists of named clusters, contexts and users.") from None
    return str(document.get("current-context") or "") or None, entries


def _credentials(user: _Entry, cluster: _Entry) -> Callable[[], Awaitable[Credential]]:
    for unsupported in ("auth-provider", "username", "as"):
        if user.fields.get(unsupported):
            fix = "Use a token, a certificate or an exec plugin."
            raise UsageError(f'{user.file}: "{unsupported}" is not supported. {fix}')
    certificate, key = user.pem("client-certificate"), user.pem("client-key")
    if certificate and not key:
        raise UsageError(f"{user.file}: client-certificate needs its client-key.")
    if not (_token(user) or certificate) and user.fields.get("exec"):
        return Plugin.of(user.fields["exec"], user.file, _cluster_info(cluster)).run

    async def credential() -> Credential:
        try:
            # A token's file is read each time, since it is rotated.
            return Credential(_token(user), certificate and f"{certificate}\n{key}")
        except UsageError as error:
            raise Unreachable(str(error), "Log in again, or correct the kubeconfig.") from None

    return credential


def _token(user: _Entry) -> str | None:
    file = user.text("tokenFile")
    token = (read_text(user.file.parent / file) if file else user.text("token") or "").strip()
    if not re.fullmatch("[ -~]*", token):
        raise UsageError(f"{user.file}: the token holds a line break or a character that is not ASCII. Copy it again.")
    return token or None


def _cluster_info(cluster: _Entry) -> dict[str, Any]:
    """Return what an exec plugin gets when it sets `provideClusterInfo`."""
    extensions = cluster.fields.get("extensions")
    named = [each for each in extensions if isinstance(each, dict)] if isinstance(extensions, list) else []
    info = {
        **{key: cluster.text(key) for key in ("server", "tls-server-name", "proxy-url")},
        "insecure-skip-tls-verify": cluster.fields.get("insecure-skip-tls-verify") is True,
        "certificate-authority-data": base64.b64encode((cluster.pem("certificate-authority") or "").encode()).decode(),
        "config": next((each.get("extension") for each in named if each.get("name") == _PLUGIN_EXTENSION), None),
    }
    return {key: value for key, value in info.items() if value}
