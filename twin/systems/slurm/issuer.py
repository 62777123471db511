"""Stands in for the one part of Slinky's operator that probes need: it turns a Token into a Secret.

Without root, slurmd runs jobs only as the user who started it. So every token is issued to that user, whichever one
the Token names.
"""

import base64
import re
import sys
import threading
import time
from pathlib import Path

from charts.slurm import TOKEN, TOKEN_KEY
from clouds.kube.client import path_of
from fleet.shared.kinds import SECRET, Kind, Manifest
from twin.cluster.api import ApiError, location
from twin.cluster.workspace import Workspace, encoded
from twin.systems.slurm.tokens import secret_of, sign

_DEFAULT_LIFETIME = "15m"
_UNITS = {"h": 3600, "m": 60, "s": 1}
_RETRY_SECONDS = 0.5
_RESYNC_SECONDS = 10


class Issuer:
    def __init__(self, workspace: Workspace, user: str) -> None:
        self._api = workspace.api
        self._user = user
        self._renewals: dict[tuple[str, int], float] = {}

    def run(self) -> None:
        """Reconcile every Token whenever a Token or a Secret changes, and from time to time."""
        changed = threading.Event()
        # The selector leaves out Helm's records, which are large.
        for kind, fields in ((TOKEN, ""), (SECRET, "type=Opaque")):
            threading.Thread(target=self._watch, args=(kind, fields, changed), daemon=True).start()
        errors: list[str] = []
        while True:
            changed.wait(_RETRY_SECONDS if errors else self._seconds_to_resync())
            changed.clear()
            before, errors = errors, self._reconcile_all()
            if errors != before:
                print("\n".join(errors), flush=True)

    def _watch(self, kind: Kind, fields: str, changed: threading.Event) -> None:
        for _ in self._api.follow(kind, fields):
            changed.set()

    def _seconds_to_resync(self) -> float:
        now = time.time()
        return min([_RESYNC_SECONDS, *(renewal - now for renewal in self._renewals.values() if renewal > now)])

    def _reconcile_all(self) -> list[str]:
        """Reconcile every Token, and return what went wrong."""
        try:
            tokens = self._api.call("GET", path_of(TOKEN))["items"]
        except ApiError as error:
            return [str(error)]
        errors = []
        for token in tokens:
            try:
                self._reconcile(token)
            except (ApiError, KeyError) as error:
                errors.append(f"Token {token['metadata']['name']}: {error!r}")
        return errors

    def _reconcile(self, token: Manifest) -> None:
        metadata, spec = token["metadata"], token["spec"]
        revision, secret = (metadata["uid"], metadata["generation"]), secret_of(token)
        if time.time() < self._renewals.get(revision, 0) and self._api.get(location(secret)):
            return
        reference = spec["jwtKeyRef"]
        keys = self._api.call("GET", path_of(SECRET, metadata["namespace"], reference["name"]))["data"]
        parts = re.findall(r"(\d+)([hms])", spec.get("lifetime", _DEFAULT_LIFETIME))
        lifetime = sum(int(count) * _UNITS[unit] for count, unit in parts)
        signed = sign(base64.b64decode(keys[reference["key"]]), self._user, lifetime)

        owner = {"apiVersion": TOKEN.api_version, "kind": TOKEN.kind, "name": metadata["name"], "uid": metadata["uid"]}
        secret["metadata"]["ownerReferences"] = [owner]
        secret["data"] = {spec.get("secretRef", {}).get("key", TOKEN_KEY): encoded(signed.encode())}
        self._api.apply(secret)
        self._renewals[revision] = time.time() + 0.8 * lifetime if spec["refresh"] else float("inf")


if __name__ == "__main__":
    Issuer(Workspace(Path(sys.argv[1])), sys.argv[2]).run()
