"""Stands in for the one part of Slinky's operator that probes need: it turns a Token into a Secret.

Without root, slurmd runs jobs only as the user who started it. So every token is issued to that user, whichever one
the Token names.
"""

import base64
import hashlib
import hmac
import json
import re
import sys
import time
from pathlib import Path

from charts.slurm import TOKEN, TOKEN_KEY
from fleet.shared.kinds import CRD, SECRET
from twin.cluster.api import ApiError, Object, location, path_of
from twin.site import Site, encoded

_DEFAULT_LIFETIME = "15m"
_UNITS = {"h": 3600, "m": 60, "s": 1}


def definition() -> Object:
    text = {"type": "string"}
    reference = {"type": "object", "required": ["key"], "properties": {"name": text, "key": text}}
    fields = {
        "username": text,
        "lifetime": {"type": "string", "pattern": "^([0-9]+[hms])+$"},
        "refresh": {"type": "boolean", "default": True},
        "jwtKeyRef": reference,
        "secretRef": reference,
    }
    spec = {"type": "object", "required": ["username", "jwtKeyRef"], "properties": fields}
    schema = {"openAPIV3Schema": {"type": "object", "required": ["spec"], "properties": {"spec": spec}}}
    version = {"name": TOKEN.api_version.rpartition("/")[2], "served": True, "storage": True, "schema": schema}
    names = {"kind": TOKEN.kind, "plural": TOKEN.plural}
    return CRD(
        f"{TOKEN.plural}.{TOKEN.group}",
        spec={"group": TOKEN.group, "scope": "Namespaced", "names": names, "versions": [version]},
    )


def sign(key: bytes, user: str, lifetime: int) -> str:
    """A JSON Web Token as Slurm's auth/jwt reads it."""

    def segment(content: bytes) -> bytes:
        return base64.urlsafe_b64encode(content).rstrip(b"=")

    now = int(time.time())
    parts = ({"alg": "HS256", "typ": "JWT"}, {"iat": now, "exp": now + lifetime, "sun": user})
    body = b".".join(segment(json.dumps(part).encode()) for part in parts)
    return (body + b"." + segment(hmac.digest(key, body, hashlib.sha256))).decode()


def secret_of(token: Object) -> Object:
    """The Secret that a Token asks for, still empty."""
    metadata, spec = token["metadata"], token["spec"]
    name = spec.get("secretRef", {}).get("name") or f"{metadata['name']}-jwt-{spec['username']}"
    return SECRET(name, metadata["namespace"])


class Issuer:
    def __init__(self, site: Site, user: str) -> None:
        self._api = site.api
        self._user = user
        self._renewals: dict[tuple[str, int], float] = {}

    def reconcile(self, token: Object) -> None:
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


def main(site: Site, user: str) -> None:
    issuer = Issuer(site, user)
    last_complaint = ""
    while True:
        complaints = []
        try:
            tokens = site.api.call("GET", path_of(TOKEN))["items"]
        except ApiError as error:
            tokens, complaints = [], [str(error)]
        for token in tokens:
            try:
                issuer.reconcile(token)
            except (ApiError, KeyError) as error:
                complaints.append(f"Token {token['metadata']['name']}: {error!r}")
        if (complaint := "\n".join(complaints)) != last_complaint:
            print(last_complaint := complaint, flush=True)
        time.sleep(0.5)


if __name__ == "__main__":
    main(Site(Path(sys.argv[1])), sys.argv[2])
