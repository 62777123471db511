"""The keeper: the parent of every process of one twin.

It takes one JSON request for each connection to its socket. Orphans, such as daemons that detach, are handed to it by
the kernel, so it can end them all. It does so when asked, when signalled, and when the pipe from its starter closes.
"""

import contextlib
import ctypes
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

from twin.processes.ports import reserve_port

SOCKET = "keeper.sock"
SCRATCH_LINK = "scratch"
DATA = "data"
KUBECONFIG = "kubeconfig"

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 3
_STARTER_PIPE = 0


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def clear(directory: Path) -> None:
    """Remove a stopped twin's keys and data. Its logs stay."""
    link = directory / SCRATCH_LINK
    if link.is_symlink():
        shutil.rmtree(link.readlink(), ignore_errors=True)
        link.unlink(missing_ok=True)
    (directory / KUBECONFIG).unlink(missing_ok=True)
    shutil.rmtree(directory / DATA, ignore_errors=True)


class Keeper:
    """Holds a twin's processes and ports. `Supervisor` calls its public methods by name, through the socket."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.attached = True
        self.finished = False
        self._programs: dict[str, subprocess.Popen[bytes]] = {}
        self._ports: dict[str, tuple[int, socket.socket]] = {}
        # Not under TMPDIR: socket paths must be short, and some config files cannot hold every character.
        self._scratch = tempfile.mkdtemp(prefix="muster-twin-", dir="/tmp")
        (directory / SCRATCH_LINK).symlink_to(self._scratch)

    def spawn(self, name: str, command: list[str], env: dict[str, str], log: str, user: list[int] | None) -> None:
        self.stop(name)
        account: dict[str, Any] = {"user": user[0], "group": user[1], "extra_groups": []} if user else {}
        with Path(log).open("ab") as output:
            self._programs[name] = subprocess.Popen(
                command,
                env=env,
                cwd=self._scratch,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=die_with_parent,
                **account,
            )

    def stop(self, name: str) -> None:
        if process := self._programs.pop(name, None):
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_SECONDS)
            process.kill()
            process.wait()

    def processes(self) -> dict[str, int]:
        running = {name: process.pid for name, process in self._programs.items() if process.poll() is None}
        return {"keeper": os.getpid(), **running}

    def port(self, name: str) -> int:
        if name not in self._ports:
            self._ports[name] = reserve_port()
        return self._ports[name][0]

    def scratch(self) -> str:
        return self._scratch

    def detach(self) -> None:
        self.attached = False

    def reap(self) -> None:
        self.processes()
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass

    def shutdown(self) -> None:
        """Kill everything. A twin holds nothing worth a graceful stop."""
        self.finished = True
        while descendants := psutil.Process().children(recursive=True):
            for process in descendants:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            time.sleep(0.01)
            self.reap()
        shutil.rmtree(self._scratch, ignore_errors=True)
        clear(self._directory)


def _answer(keeper: Keeper, connection: socket.socket) -> None:
    connection.settimeout(5)
    # A client that is interrupted half-way must not take the twin down.
    with contextlib.suppress(OSError, ValueError), connection, connection.makefile("rb") as lines:
        request = json.loads(lines.readline())
        try:
            reply = {"result": getattr(keeper, request.pop("do"))(**request)}
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            reply = {"error": str(error)}
        connection.sendall(json.dumps(reply).encode() + b"\n")


def main(directory: Path, listener: socket.socket) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    keeper = Keeper(directory)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: setattr(keeper, "finished", True))
    try:
        # Once its directory is deleted, nobody could ask a twin to stop.
        while not keeper.finished and (directory / SOCKET).exists():
            watched = [listener.fileno(), _STARTER_PIPE] if keeper.attached else [listener.fileno()]
            readable, _, _ = select.select(watched, [], [], 0.25)
            if _STARTER_PIPE in readable:
                break
            if readable:
                _answer(keeper, listener.accept()[0])
            keeper.reap()
    finally:
        keeper.shutdown()


if __name__ == "__main__":
    main(Path(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])))
