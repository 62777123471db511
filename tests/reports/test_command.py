"""`--report-dir`, through the real command line, on a cluster that is a server of the test's own."""

import json
import os
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import typer

from fleet.shared.errors import UsageError
from muster.views.finishing import finish
from tests.reports.samples import healthy, report_of, troubled
from tests.support.stage import muster
from validation.reports import write_reports
from validation.reports.folder import FILES, check_folder

IN_CONFIG, IN_ENVIRONMENT = "from-the-config", "from-the-environment"


class Refusing(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.set()
        self.server.answering.wait(120)
        message = f"denied for {IN_CONFIG} and {IN_ENVIRONMENT}\n::error::x ##[error]y"
        body = json.dumps({"kind": "Status", "code": 403, "reason": "Forbidden", "message": message}).encode()
        self.send_response(403)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as running:
        running.asked, running.answering = threading.Event(), threading.Event()
        running.answering.set()
        threading.Thread(target=running.serve_forever, daemon=True).start()
        kubeconfig = {
            "clusters": [{"name": "lab", "cluster": {"server": f"http://127.0.0.1:{running.server_port}"}}],
            "users": [{"name": "lab", "user": {"token": "dummy"}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        }
        context = {
            "project_name": "acme",
            "existing_clusters": {"lab": {"context": "lab"}},
            "helm": {"volcano": {"values": {"custom": {"password": IN_CONFIG}}}},
        }
        (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
        (tmp_path / "cdk.json").write_text(json.dumps({"context": context}))
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
        monkeypatch.setenv("REGISTRY_TOKEN", IN_ENVIRONMENT)
        yield running
        running.shutdown()


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_what_a_cluster_says_reaches_every_output_without_secrets_or_commands(server, tmp_path, flags):
    result = muster("validate", "--report-dir", "out", *flags, cwd=tmp_path)
    assert result.returncode == 3, result.stderr
    files = {name: (tmp_path / "out" / name).read_text() for name in FILES}
    assert "denied for (redacted) and (redacted)" in result.stdout
    assert "from-the-" not in "".join([result.stdout, result.stderr, *files.values()])
    assert not any(part in result.stdout + result.stderr for part in ("\n::", "##["))
    assert not flags or result.stdout == files["report.json"]


@pytest.mark.parametrize("command", ["validate", "rehearse"])
def test_a_bad_folder_is_refused_before_anything_is_touched(server, tmp_path, command):
    result = muster(command, "--report-dir", "cdk.json", cwd=tmp_path)
    assert (result.returncode, result.stdout, server.asked.is_set()) == (2, "", False)
    assert result.stderr.startswith("error: --report-dir cdk.json")


@pytest.mark.parametrize("folder", ["file/below", "taken", "dangling", "x" * 300], ids=lambda name: name[:10])
def test_folders_that_cannot_take_the_reports(tmp_path, folder):
    (tmp_path / "file").touch()
    (tmp_path / "taken" / "junit.xml").mkdir(parents=True)
    (tmp_path / "dangling").symlink_to("nowhere")
    with pytest.raises(UsageError, match="--report-dir"):
        check_folder(tmp_path / folder)


def test_a_bad_config_leaves_no_folder(tmp_path):
    assert muster("validate", "--report-dir", "out", cwd=tmp_path).returncode == 2
    assert not (tmp_path / "out").exists()


def test_a_full_disk_leaves_no_part_of_a_file_and_no_earlier_pass(tmp_path, monkeypatch, capsys):
    def full(_):
        raise OSError(28, "No space left on device")

    write_reports(report_of(*healthy()), tmp_path)
    monkeypatch.setattr(os, "fsync", full)
    for report, code in ((troubled(), 1), (report_of(*healthy()), 3)):
        with pytest.raises(typer.Exit) as ended:
            finish(report, ["the verdict"], as_json=False, report_dir=tmp_path)
        out, err = capsys.readouterr()
        assert (ended.value.exit_code, out, list(tmp_path.iterdir())) == (code, "the verdict\n", [])
        assert "No space left" in err


def test_a_reader_of_the_old_file_is_not_disturbed(tmp_path):
    write_reports(report_of(*healthy()), tmp_path)
    with (tmp_path / "report.json").open() as old:
        write_reports(troubled(), tmp_path)
        assert json.load(old)["verdict"] == "passed"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_reports_are_written_after_a_signal(server, tmp_path, number):
    server.answering.clear()
    command = [sys.executable, "-m", "muster", "validate", "--report-dir", "out"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as run:
        assert server.asked.wait(120)
        run.send_signal(number)
        assert any("Stopping" in line for line in run.stderr)
        server.answering.set()
        run.communicate(timeout=120)
    assert run.returncode == 3
    assert all("unproven" in (tmp_path / "out" / name).read_text() for name in FILES)
