"""Google's real client and credentials, against a stand-in for its token service and the GKE API on loopback."""

import asyncio
import json
import re
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from clouds.errors import Unreachable
from clouds.gcp.access import API_VARIABLE, cluster_manager, cluster_path, is_absent
from clouds.gcp.access import endpoint as gke_endpoint
from clouds.gcp.node_pools import NodePools
from fleet.resolver.resolve import resolve
from muster.views.debug_log import debug_log

CONTEXT = {"project_name": "acme", "gcp": {"project": "acme-ml", "regions": ["us-east5"]}}
CLUSTER = resolve(CONTEXT, Path("cdk.json")).clusters[0]
PATH = "/v1/projects/acme-ml/locations/us-east5/clusters/muster-acme-us-east5"
HOST = "gke-1234.us-east5.gke.invalid"


class Google(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.revoked:
            return self._answer(400, {"error": "invalid_grant"})
        self.server.tokens.append(f"token-{len(self.server.tokens)}")
        return self._answer(200, {"access_token": self.server.tokens[-1], "expires_in": 3600})

    def do_GET(self):
        status = self.server.status
        if self.headers.get("Authorization", "").removeprefix("Bearer ") not in self.server.tokens:
            status = 401
        elif self.path.partition("?")[0] != PATH:
            status = 404
        cluster = {"status": "RUNNING", "controlPlaneEndpointsConfig": {"dnsEndpointConfig": self.server.dns}}
        error = {"code": status, "message": "not for you", "details": self.server.details}
        self._answer(status, cluster if status == 200 else {"error": error})

    do_DELETE = do_GET  # noqa: N815

    def _answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def private_key():
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return rsa.generate_private_key(65537, 2048).private_bytes(*form).decode()


@pytest.fixture
def google(tmp_path, monkeypatch, private_key):
    with ThreadingHTTPServer(("127.0.0.1", 0), Google) as server:
        server.tokens, server.revoked, server.status, server.details = [], False, 200, []
        server.dns = {"endpoint": HOST, "allowExternalTraffic": True}
        address = f"http://127.0.0.1:{server.server_port}"
        account = {"type": "service_account", "client_email": "ci@example.invalid", "project_id": "another-project"}
        (tmp_path / "key.json").write_text(json.dumps({**account, "private_key": private_key, "token_uri": address}))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "key.json"))
        monkeypatch.setenv(API_VARIABLE, f"{address}/")
        # Whatever else the library might ask of Google ends here too.
        for variable in ("HTTPS_PROXY", "https_proxy"):
            monkeypatch.setenv(variable, address)
        for variable in ("NO_PROXY", "no_proxy"):
            monkeypatch.setenv(variable, "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_the_cluster_is_found_from_the_config_and_its_token_can_be_renewed(google):
    endpoint = gke_endpoint(CLUSTER)
    assert (endpoint.server, endpoint.certificate_authority) == (f"https://{HOST}", None)
    first, second = (asyncio.run(endpoint.credential()) for _ in range(2))
    assert [first.token, second.token] == google.tokens[-2:]
    assert second.expires_at == pytest.approx(time.time() + 3600, abs=600)
    assert cluster_manager(CLUSTER).get_cluster(name=cluster_path(CLUSTER)).status.name == "RUNNING"


@pytest.mark.parametrize(
    ("change", "cause", "fix"),
    [
        ({"status": 404}, "GKE has no cluster projects/acme-ml/", "muster deploy --cluster acme-us-east5"),
        ({"status": 403}, "not for you", "Kubernetes Engine Admin"),
        ({"status": 503}, "does not answer", "try again"),
        ({"revoked": True}, "invalid_grant", "application-default login"),
        ({"dns": {"endpoint": HOST}}, "DNS endpoint of muster-acme-us-east5 is not open", "pulumi up"),
    ],
)
def test_each_refusal_has_its_cause_and_fix(google, change, cause, fix):
    vars(google).update(change)
    with pytest.raises(Unreachable, match=cause) as raised:
        gke_endpoint(CLUSTER)
    assert fix in raised.value.fix


def test_an_api_that_is_off_means_no_cluster_only_in_the_clusters_own_project(google, monkeypatch):
    google.status = 403
    google.details = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "SERVICE_DISABLED"}]
    monkeypatch.delenv("GOOGLE_CLOUD_QUOTA_PROJECT", raising=False)
    assert is_absent(CLUSTER)
    monkeypatch.setenv("GOOGLE_CLOUD_QUOTA_PROJECT", "acme-ml")
    assert is_absent(CLUSTER)
    monkeypatch.setenv("GOOGLE_CLOUD_QUOTA_PROJECT", "a-sandbox")
    with pytest.raises(Unreachable):
        is_absent(CLUSTER)


def test_credentials_that_are_revoked_later(google):
    endpoint = gke_endpoint(CLUSTER)
    google.revoked = True
    with pytest.raises(Unreachable, match="does not accept the credentials"):
        asyncio.run(endpoint.credential())


def test_an_api_that_is_down(google, monkeypatch):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        monkeypatch.setenv(API_VARIABLE, f"http://127.0.0.1:{refusing.getsockname()[1]}")
        with pytest.raises(Unreachable, match="does not answer"):
            gke_endpoint(CLUSTER)


@pytest.mark.parametrize("content", [None, "not json", "[]", '{"type": "service_account"}'])
def test_a_missing_or_damaged_key_file(google, tmp_path, content):
    file = tmp_path / "key.json"
    file.write_text(content) if content else file.unlink()
    with pytest.raises(Unreachable, match="no Google credentials"):
        gke_endpoint(CLUSTER)


def test_each_request_is_logged_by_its_operation_and_without_its_token(google, capsys):
    with debug_log():
        asyncio.run(gke_endpoint(CLUSTER).credential())
        google.status = 404
        assert is_absent(CLUSTER)
    log = capsys.readouterr().err
    get = f"Google container get_cluster {cluster_path(CLUSTER)}"
    assert re.findall(r"clouds\.gcp\.apis: (.*) in ", log) == [
        f"{get}: OK",
        "Google oauth2 refresh: OK",
        f"{get}: NotFound",
    ]
    assert google.tokens and not any(token in log for token in google.tokens)


def test_each_call_about_node_pools_is_logged(google, capsys):
    with debug_log():
        pools = NodePools(CLUSTER)
        assert (pools.labels(), pools.state("a"), pools.delete("a")) == ({}, None, None)
    path = cluster_path(CLUSTER)
    assert re.findall(r"Google container (.*): NotFound", capsys.readouterr().err) == [
        f"list_node_pools {path}",
        f"get_node_pool {path}/nodePools/a",
        f"delete_node_pool {path}/nodePools/a",
    ]
