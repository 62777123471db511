"""Choose the environment's proxy by Go's rules, as kubectl does, so that NO_PROXY can hold address ranges."""

import os
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit


def proxy_for(server: str) -> str | None:
    url = urlsplit(server)
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    proxy = _variable(f"{url.scheme}_proxy")
    exempt = [rule.strip() for rule in _variable("no_proxy").lower().split(",")]
    if not proxy or is_loopback(host) or any(_covers(rule, host, port) for rule in exempt):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _covers(rule: str, host: str, port: int) -> bool:
    """Tell whether one entry of NO_PROXY exempts a server."""
    with suppress(ValueError):
        return ip_address(host) in ip_network(rule, strict=False)
    name = rule.removesuffix(f":{port}").strip("[]").removeprefix("*")
    # A name stands for its subdomains too, and with a dot in front for nothing but them.
    return rule == "*" or (bool(name) and (host == name or host.endswith("." + name.removeprefix("."))))
