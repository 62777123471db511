"""Slinky's Token kind, the Secret that one asks for, and the signed token that goes into it."""

import base64
import hashlib
import hmac
import json
import time

from charts.slurm import TOKEN
from fleet.shared.kinds import CRD, SECRET, Manifest


def definition() -> Manifest:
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
    """Return a JSON Web Token as Slurm's auth/jwt reads it."""

    def segment(content: bytes) -> bytes:
        return base64.urlsafe_b64encode(content).rstrip(b"=")

    now = int(time.time())
    parts = ({"alg": "HS256", "typ": "JWT"}, {"iat": now, "exp": now + lifetime, "sun": user})
    body = b".".join(segment(json.dumps(part).encode()) for part in parts)
    return (body + b"." + segment(hmac.digest(key, body, hashlib.sha256))).decode()


def secret_of(token: Manifest) -> Manifest:
    """Return the Secret that a Token asks for, still empty."""
    metadata, spec = token["metadata"], token["spec"]
    name = spec.get("secretRef", {}).get("name") or f"{metadata['name']}-jwt-{spec['username']}"
    return SECRET(name, metadata["namespace"])
