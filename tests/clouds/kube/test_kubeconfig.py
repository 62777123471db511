import asyncio
import base64
import json
import os
import sys

import pytest
import yaml

from clouds.errors import Unreachable
from clouds.kube.kubeconfig import default_files, read_kubeconfig
from fleet.shared.errors import UsageError

PLUGIN = f"""#!{sys.executable}
import json, os
asked = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
print(json.dumps({{"status": {{"token": asked["apiVersion"] + os.environ["WHO"]}}}}))
"""


def write(path, name="lab", user=None, **cluster):
    path.parent.mkdir(parents=True, exist_ok=True)
    document = {
        "current-context": name,
        "clusters": [{"name": name, "cluster": {"server": "https://127.0.0.1:1", **cluster}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "users": [{"name": name, "user": user or {"token": "secret"}}],
    }
    path.write_text(yaml.safe_dump(document))
    return path


def token_of(*files, context="lab"):
    return asyncio.run(read_kubeconfig(files).endpoint(context).credential()).token


def test_of_several_files_the_first_to_define_a_name_wins(tmp_path, monkeypatch):
    files = [
        write(tmp_path / "a", user={"token": "first"}),
        tmp_path / "absent",
        tmp_path / "new",
        write(tmp_path / "b"),
        write(tmp_path / "c", "other"),
    ]
    (tmp_path / "new").write_text("apiVersion: v1\nkind: Config\npreferences: {}\n")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))

    assert (token_of(*default_files()), token_of(*default_files(), context="other")) == ("first", "secret")


def test_a_file_as_windows_saves_it_with_paths_relative_to_itself(tmp_path):
    path = write(
        tmp_path / "mes clés" / "config",
        user={"tokenFile": "token"},
        **{"certificate-authority": "ca.pem", "proxy-url": "http://127.0.0.1:2"},
    )
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    path.with_name("token").write_bytes(b"from a file\r\n")
    path.with_name("ca.pem").write_text("\ufeffauthority", "utf-8")

    endpoint = read_kubeconfig([path]).endpoint("lab")
    assert (token_of(path), endpoint.certificate_authority, endpoint.proxy) == (
        "from a file",
        "authority",
        "http://127.0.0.1:2",
    )


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_an_exec_plugin(tmp_path, version):
    (tmp_path / "plugin").write_text(PLUGIN)
    (tmp_path / "plugin").chmod(0o700)
    api = f"client.authentication.k8s.io/{version}"
    plugin = {"apiVersion": api, "command": "./plugin", "env": [{"name": "WHO", "value": " me"}]}

    assert token_of(write(tmp_path / "config", user={"exec": plugin})) == f"{api} me"


def test_a_missing_plugin_gives_its_install_hint(tmp_path):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "./absent", "installHint": "Get it here."}
    with pytest.raises(Unreachable) as raised:
        token_of(write(tmp_path / "config", user={"exec": plugin}))
    assert raised.value.fix == "Get it here."


def test_the_current_context_never_stands_in_for_a_missing_one(tmp_path):
    with pytest.raises(UsageError, match=r'no context "labs".*did you mean "lab"'):
        token_of(write(tmp_path / "config"), context="labs")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind: Pod", "is not a kubeconfig"),
        ("- a list", "is not a kubeconfig"),
        ("clusters: [{name: a}, {name: a}]", 'two clusters named "a"'),
        ("clusters: []\nusers: []\nclusters: []", 'line 3: the key "clusters" is given twice'),
        ("clusters: [3]", "is not a kubeconfig"),
        ("clusters:\n\t- tab", "line 2"),
        ("contexts: [{name: lab, context: {cluster: c}}]\nclusters: [{name: c}]", "has no server"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, text, message):
    (tmp_path / "config").write_text(text)
    with pytest.raises(UsageError, match=message):
        token_of(tmp_path / "config")


V1 = "client.authentication.k8s.io/v1"


@pytest.mark.parametrize(
    ("user", "cluster", "message"),
    [
        ({"token": "s\u00e9cret"}, {}, "not ASCII"),
        ({"token": "sec\nret"}, {}, "line break"),
        ({"token": 7}, {}, "token must be a string"),
        ({"tokenFile": "gone"}, {}, "gone does not exist"),
        ({"tokenFile": "."}, {}, "Is a directory"),
        ({"tokenFile": "a\0"}, {}, "not the name of a file"),
        ({"client-certificate-data": "YQ=="}, {}, "needs its client-key"),
        ({"auth-provider": {"name": "gcp"}}, {}, "not supported"),
        ({"exec": "aws"}, {}, "exec needs"),
        ({"exec": {"apiVersion": V1, "command": "./a", "args": "b c"}}, {}, "exec needs"),
        ({"exec": {"apiVersion": V1, "command": "./a", "env": [{"name": "A", "value": 1}]}}, {}, "exec needs"),
        ({"exec": {"apiVersion": f"{V1}alpha1", "command": "./a"}}, {}, "Update the cloud's command line"),
        (None, {"server": "https://127.0.0.1:99999"}, "server must be"),
        (None, {"server": "https://[::1"}, "server must be"),
        (None, {"proxy-url": "ftp://127.0.0.1:2"}, "proxy-url must be"),
        (None, {"certificate-authority-data": "YQ==", "insecure-skip-tls-verify": True}, "Keep one"),
    ],
)
def test_a_bad_entry_is_named_before_any_request(tmp_path, user, cluster, message):
    with pytest.raises(UsageError, match=message):
        read_kubeconfig([write(tmp_path / "config", user=user, **cluster)]).endpoint("lab")


def test_a_token_file_is_read_again_and_may_be_gone(tmp_path):
    (tmp_path / "token").write_text("old")
    endpoint = read_kubeconfig([write(tmp_path / "config", user={"tokenFile": "token"})]).endpoint("lab")
    (tmp_path / "token").write_text("new")
    assert asyncio.run(endpoint.credential()).token == "new"
    (tmp_path / "token").unlink()
    with pytest.raises(Unreachable, match="does not exist"):
        asyncio.run(endpoint.credential())


@pytest.mark.parametrize(("server", "token"), [("http://lab.invalid", None), ("http://127.0.0.1:1", "secret")])
def test_no_token_would_cross_a_network_in_the_clear(tmp_path, server, token):
    assert token_of(write(tmp_path / "config", server=server)) == token


def plugin_that_prints(expression, **more):
    program = f"import json, os; print({expression})"
    return {"exec": {"apiVersion": V1, "command": sys.executable, "args": ["-Sc", program], **more}}


def test_a_plugin_that_asks_is_told_of_the_cluster(tmp_path):
    echo = "json.dumps({'status': {'token': os.environ['KUBERNETES_EXEC_INFO']}})"
    cluster = {"tls-server-name": "lab", "certificate-authority-data": base64.b64encode(b"authority").decode()}
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
    path = write(
        tmp_path / "c", user=plugin_that_prints(echo, provideClusterInfo=True), extensions=extensions, **cluster
    )

    told = json.loads(token_of(path))["spec"]["cluster"]
    assert told == {"server": "https://127.0.0.1:1", "config": {"audience": "a"}, **cluster}


@pytest.mark.parametrize("status", [None, {}, {"token": 7}, {"token": "\u00e9"}, {"clientCertificateData": "secret"}])
def test_a_plugin_that_prints_no_credential(tmp_path, status):
    user = plugin_that_prints(repr(json.dumps({"status": status})))
    with pytest.raises(Unreachable, match=r"did not print an ExecCredential$"):
        token_of(write(tmp_path / "config", user=user))
