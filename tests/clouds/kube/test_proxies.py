"""Which proxy a cluster is reached through, and requests through real ones on loopback."""

import asyncio
import ssl
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from clouds.kube.client import Kube
from clouds.kube.endpoint import Endpoint
from clouds.kube.kubeconfig import endpoint_of
from tests.clouds.kube.test_kubeconfig import write


@pytest.mark.parametrize(
    ("server", "no_proxy", "is_proxied"),
    [
        ("https://api.lab.invalid", "", True),
        ("https://api.lab.invalid", "*", False),
        ("https://api.lab.invalid", "other, LAB.invalid", False),
        ("https://api.lab.invalid", "*.lab.invalid", False),
        ("https://api.lab.invalid", "ab.invalid,,192.0.2.0/24", True),
        ("https://lab.invalid", ".lab.invalid", True),
        ("https://lab.invalid:6443", "lab.invalid:6443", False),
        ("https://lab.invalid:6443", "lab.invalid:443", True),
        ("https://192.0.2.7:6443", "192.0.2.0/24", False),
        ("https://192.0.2.7:6443", "192.0.2.128/25", True),
        ("https://[2001:db8::1]", "2001:db8::/32", False),
        ("https://127.0.0.2", "", False),
        ("http://lab.invalid", "", False),
    ],
)
def test_the_environment_is_read_as_kubectl_reads_it(monkeypatch, server, no_proxy, is_proxied):
    for name in ("HTTP_PROXY", "http_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:2")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert Endpoint(server, None).proxy_url() == ("http://127.0.0.1:2" if is_proxied else None)
    assert Endpoint(server, None, proxy="http://127.0.0.1:3").proxy_url() == "http://127.0.0.1:3"


def serving_as(name, folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    certificate = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), False)
    pem = serialization.Encoding.PEM
    (folder / "ca.pem").write_bytes("# Zoë's\r\n".encode() + certificate.sign(key, hashes.SHA256()).public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "ca.pem", folder / "key.pem")
    return context


async def http_greeting(reader, writer):
    asked = await reader.readuntil(b"\r\n\r\n")
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    return asked


async def socks_greeting(reader, writer):
    await reader.readexactly(3)
    writer.write(b"\5\0")
    asked = await reader.readexactly((await reader.readexactly(5))[4] + 2)
    writer.write(b"\5\0\0\1" + bytes(6))
    return asked


@pytest.mark.parametrize("server_name", [None, "kubernetes"])
@pytest.mark.parametrize(("scheme", "greet"), [("http", http_greeting), ("socks5", socks_greeting)])
def test_a_request_goes_through_the_proxy_of_the_kubeconfig(tmp_path, scheme, greet, server_name):
    tls, seen = serving_as(server_name or "lab.invalid", tmp_path), []

    async def proxy_and_server(reader, writer):
        seen.append(await greet(reader, writer))
        await writer.start_tls(tls)
        seen.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b'HTTP/1.1 200 OK\r\nContent-Length: 19\r\n\r\n{"gitVersion": "1"}')
        writer.close()

    async def ask():
        async with await asyncio.start_server(proxy_and_server, "127.0.0.1", 0) as proxy:
            url = f"{scheme}://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
            cluster = {"certificate-authority": "ca.pem", "tls-server-name": server_name, "proxy-url": url}
            async with Kube(
                endpoint_of(write(tmp_path / "config", server="https://lab.invalid", **cluster)), 0
            ) as kube:
                return await kube.request("GET", "/version")

    assert asyncio.run(ask()) == {"gitVersion": "1"}
    assert [(b"lab.invalid" in each, b"Bearer secret" in each) for each in seen] == [(True, False), (True, True)]
