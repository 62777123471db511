"""Get credentials from a kubeconfig's exec plugin."""

import asyncio
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from clouds.errors import Unreachable
from clouds.kube.endpoint import Credential
from fleet.shared.errors import UsageError

_API_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_TIMEOUT_SECONDS = 60
_FIX = "Log in again, and check that kubectl works with this context."


@dataclass(frozen=True)
class Plugin:
    command: str
    arguments: tuple[str, ...] = field(repr=False)
    environment: Mapping[str, str] = field(repr=False)
    install_hint: str

    @classmethod
    def of(cls, block: Any, file: Path, cluster: Mapping[str, Any]) -> Self:
        """Read a user's `exec` block. A command with a slash in it is relative to the kubeconfig, as for kubectl."""
        try:
            command, arguments, version = block["command"], block.get("args") or [], block["apiVersion"]
            environment = {variable["name"]: variable["value"] for variable in block.get("env") or ()}
            words = [command, *arguments, *environment, *environment.values()]
            is_valid = isinstance(arguments, list) and all(isinstance(word, str) for word in words)
            spec = {"interactive": False, **({"cluster": cluster} if block.get("provideClusterInfo") else {})}
            request = json.dumps({"apiVersion": version, "kind": "ExecCredential", "spec": spec})
        except (AttributeError, KeyError, TypeError):
            is_valid = False
        if not is_valid:
            raise UsageError(f"{file}: exec needs an apiVersion and a command, and its args and env must be strings.")
        if version not in _API_VERSIONS:
            fix = "Update the cloud's command line, and let it write the kubeconfig again."
            raise UsageError(f"{file}: the apiVersion of exec must be {' or '.join(_API_VERSIONS)}. {fix}")
        return cls(
            str(file.parent / command) if os.sep in command else command,
            tuple(arguments),
            {**environment, "KUBERNETES_EXEC_INFO": request},
            str(block.get("installHint") or "Install it, and put it on PATH."),
        )

    async def run(self) -> Credential:
        who = f"the credential plugin {self.command}"
        pipe, nothing = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        environment = {**os.environ, **self.environment}
        try:
            process = await asyncio.create_subprocess_exec(
                self.command, *self.arguments, env=environment, stdin=nothing, stdout=pipe, stderr=pipe
            )
        except OSError as error:
            raise Unreachable(f"{who} cannot be run: {error.strerror}", self.install_hint) from None
        except ValueError as error:
            raise Unreachable(f"{who} cannot be run: {error}", "Correct its args and env in the kubeconfig.") from None
        try:
            output, errors = await asyncio.wait_for(process.communicate(), _TIMEOUT_SECONDS)
        except TimeoutError:
            raise Unreachable(f"{who} gave no answer in {_TIMEOUT_SECONDS} s", _FIX) from None
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        if process.returncode:
            raise Unreachable(f"{who} failed: {errors.decode(errors='replace')[-500:]}", _FIX)
        if credential := _credential_in(output):
            return credential
        # The output is not shown, since it may hold a token.
        raise Unreachable(f"{who} did not print an ExecCredential", _FIX)


def _credential_in(output: bytes) -> Credential | None:
    with suppress(AttributeError, KeyError, RecursionError, TypeError, ValueError):
        status = json.loads(output)["status"]
        token, certificate = (status.get("token") or "").strip(), status.get("clientCertificateData")
        expiry = status.get("expirationTimestamp")
        if (token or certificate) and token.isascii():
            return Credential(
                token=token or None,
                certificate=f"{certificate}\n{status['clientKeyData']}" if certificate else None,
                expires_at=datetime.fromisoformat(expiry).timestamp() if expiry else float("inf"),
            )
    return None
