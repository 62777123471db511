"""One twin's directory, credentials and processes: what every part of it is built on."""

import base64
import json
import os
import queue
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import httpx2

from clouds.kube.endpoint import Credential, Endpoint
from twin.cluster.api import Api
from twin.cluster.pki import Authority, KeyPair
from twin.errors import TwinError, log_tail
from twin.files import write_private
from twin.processes import keeper
from twin.processes.ports import LOOPBACK
from twin.processes.supervisor import Supervisor

ADMINISTRATORS = "system:masters"
START_SECONDS = 180  # reached only by a program that hangs: one that exits is noticed at once

# A poll's pause is a tenth of the wait so far, within these bounds. A slow start is then not slowed further by polls.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.1, 1.0
_STRAGGLER_SECONDS = 10
_INHERITED = ("LD_LIBRARY_PATH", "PYTHONPATH", "GOGC", "GOMAXPROCS")
_SEARCH_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class Program:
    """How to run one process, and how to tell that it serves."""

    name: str
    command: Sequence[str | Path]
    env: Mapping[str, str] = field(default_factory=dict)
    ready: Callable[[], object] = lambda: True
    ready_line: str = ""
    """For a program with no port to ask: what it logs once it works."""
    user: tuple[int, int] | None = None
    daemons: Sequence[str] = ()
    """The process names of children that leave it and clear their environment, so that only a name finds them."""


class Workspace:
    """Gives the parts of one twin their files, ports and credentials, and runs their programs."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.supervisor = Supervisor(directory)
        self.kubeconfig = directory / keeper.KUBECONFIG
        self.data = directory / keeper.DATA
        """Everything but the logs and the kubeconfig. Removed when the twin stops."""
        self.authority = Authority(self.data / "pki" / "cluster")
        self.administrator = KeyPair(self.data / "pki" / "admin")
        self._threads: list[threading.Thread] = []

    @cached_property
    def server(self) -> str:
        return f"https://{self.address('kube-apiserver')}"

    @cached_property
    def api(self) -> Api:
        pair = self.administrator.certificate.read_text() + self.administrator.key.read_text()

        async def credential() -> Credential:
            return Credential(certificate=pair)

        return Api(Endpoint(self.server, credential, self.authority.certificate.read_text()))

    def close(self) -> None:
        """Wait for the tasks that were at work when the twin stopped, so that none writes a file later."""
        if api := vars(self).get("api"):
            api.close()  # or they would go on retrying their requests
        deadline = time.monotonic() + _STRAGGLER_SECONDS
        for thread in list(self._threads):
            thread.join(max(0, deadline - time.monotonic()))
        if api := vars(self).pop("api", None):
            api.close()

    def address(self, name: str) -> str:
        return f"{LOOPBACK}:{self.supervisor.port(name)}"

    def home(self, program: str) -> Path:
        """Return a private folder for one program's files."""
        folder = self.data / program
        folder.mkdir(mode=0o700, exist_ok=True)
        return folder

    def environment(self, program: str) -> dict[str, str]:
        """Return a program's environment, which has none of the caller's proxies, kubeconfigs or cloud credentials."""
        home = str(self.home(program))
        needed = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        return {"PATH": _SEARCH_PATH, "HOME": home, "TMPDIR": home, **needed}

    def write_kubeconfig(self, path: Path, user: Mapping[str, object], name: str = "twin") -> Path:
        cluster = {"server": self.server, "certificate-authority-data": self.ca_bundle}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        }
        return write_private(path, json.dumps(config, indent=2))

    @property
    def ca_bundle(self) -> str:
        return encoded(self.authority.certificate.read_bytes())

    def kubeconfig_of(self, program: str, user: str) -> Path:
        """Write a kubeconfig under the name that the program has in a real cluster, which admission policies see."""
        # By impersonation, since a ServiceAccount's name can be too long for a certificate.
        identity = {**as_user(self.administrator), "as": user, "as-groups": [ADMINISTRATORS]}
        return self.write_kubeconfig(self.home(program) / "kubeconfig", identity)

    def run(self, program: Program) -> None:
        """Start or restart a program, and return when it serves."""
        self.supervisor.stop(program.name)
        log = self.supervisor.log(program.name)
        offset = log.stat().st_size if log.exists() else 0
        for name in program.daemons:
            self.supervisor.expect_daemon(name)
        self.supervisor.spawn(
            program.name, program.command, {**self.environment(program.name), **program.env}, program.user
        )

        def has_logged() -> bool:
            with log.open("rb") as file:
                file.seek(offset)
                return program.ready_line.encode() in file.read()

        self.wait(program.name, lambda: has_logged() and program.ready(), [program.name])

    def wait(self, what: str, ready: Callable[[], object], programs: Sequence[str] = ("kube-apiserver",)) -> None:
        """Poll until `ready` is true and does not raise. Gives up as soon as one of `programs` has exited."""
        started = time.monotonic()
        while True:
            answer = ""
            try:
                if ready():
                    return
            except (TwinError, OSError, httpx2.HTTPError) as error:
                answer = f" Last answer: {error}."
            running = self.supervisor.processes()
            if not running:
                raise TwinError(f"The twin was stopped while waiting for {what}.")
            for program in programs:
                if program not in running:
                    raise TwinError(f"{program} exited. {log_tail(self.supervisor.log(program))}")
            waited = time.monotonic() - started
            if waited > START_SECONDS:
                tail = log_tail(self.supervisor.log(programs[0]))
                raise TwinError(f"{what} was not ready after {START_SECONDS} s.{answer} {tail}")
            time.sleep(min(max(waited / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE))

    def in_parallel(self, tasks: Iterable[Callable[[], object]]) -> None:
        """Run tasks side by side. The first failure is raised at once; the others end when the twin is stopped."""
        outcomes: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()

        def attempt(task: Callable[[], object]) -> None:
            try:
                task()
                outcomes.put(None)
            except Exception as error:
                outcomes.put(error)

        threads = [threading.Thread(target=attempt, args=(task,), daemon=True) for task in tasks]
        for thread in threads:
            thread.start()
        self._threads.extend(threads)
        for _ in threads:
            if failure := outcomes.get():
                raise failure

    def answers(self, url: str) -> bool:
        """Ask a health endpoint, as the administrator. Return True if it says yes, and raise its answer if not."""
        reply = httpx2.get(url, verify=self._tls, trust_env=False, timeout=5)
        if not reply.is_success:
            raise TwinError(f"GET {reply.url.path}: {reply.text}")
        return True

    def listens(self, name: str) -> bool:
        socket.create_connection((LOOPBACK, self.supervisor.port(name)), timeout=5).close()
        return True

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.authority.certificate)
        context.load_cert_chain(self.administrator.certificate, self.administrator.key)
        return context


def as_user(pair: KeyPair) -> dict[str, str]:
    """Return the `user` of a self-contained kubeconfig."""
    return {
        "client-certificate-data": encoded(pair.certificate.read_bytes()),
        "client-key-data": encoded(pair.key.read_bytes()),
    }


def encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()
