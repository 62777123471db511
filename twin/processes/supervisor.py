"""Start and stop a twin's processes, by asking its keeper."""

import contextlib
import json
import os
import socket
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from twin.errors import TwinError
from twin.files import write_private
from twin.processes import children, keeper

_REPLY_SECONDS = 60
_GRACE_SECONDS = 5


class Supervisor:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.logs = directory / "logs"
        self._daemons = directory / keeper.DATA / "daemons"

    def log(self, name: str) -> Path:
        return self.logs / f"{name}.log"

    def has_run(self) -> bool:
        return (self.directory / keeper.SOCKET).is_socket()

    def start_keeper(self) -> None:
        """Start the keeper. From here until `detach`, the twin ends when this process does."""
        self.logs.mkdir(exist_ok=True)
        with (
            socket.socket(socket.AF_UNIX) as listener,
            self._address() as address,
            self.log("keeper").open("ab") as log,
        ):
            Path(address).unlink(missing_ok=True)
            listener.bind(address)
            listener.listen(128)
            process = subprocess.Popen(
                [*children.python_module("twin.processes.keeper"), str(self.directory), str(listener.fileno())],
                pass_fds=[listener.fileno()],
                cwd="/",
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        threading.Thread(target=_hold, args=(process,), daemon=True).start()

    def spawn(
        self, name: str, command: Sequence[str | Path], env: Mapping[str, str], user: tuple[int, int] | None = None
    ) -> None:
        """Start a program, in place of any that runs under this name."""
        self._ask("spawn", name=name, command=list(map(str, command)), env=env, log=str(self.log(name)), user=user)

    def expect_daemon(self, process_name: str) -> None:
        """Have `shutdown` look for processes of this name in the scratch folder. It needs no keeper for that."""
        write_private(self._daemons / process_name, "")

    def stop(self, name: str) -> None:
        self._ask("stop", name=name)

    def processes(self) -> dict[str, int]:
        """Return the process id of each living program. Empty once the twin has stopped."""
        try:
            return dict(self._ask("processes"))
        except TwinError:
            return {}

    def port(self, name: str) -> int:
        """Return a free loopback port, the same each time for one name."""
        return int(self._ask("port", name=name))

    def scratch(self) -> Path:
        """Return a folder with a short and plain path, removed when the twin stops."""
        return Path(self._ask("scratch"))

    def detach(self) -> None:
        self._ask("detach")

    def shutdown(self) -> None:
        """End every process of the twin, and return once all are gone."""
        with contextlib.suppress(TwinError, psutil.NoSuchProcess):
            process = psutil.Process(self._ask("processes")["keeper"])
            self._ask("shutdown")
            deadline = time.monotonic() + _REPLY_SECONDS
            while process.is_running() and time.monotonic() < deadline:
                # A zombie counts as gone, unless it is ours: then a thread is about to collect it.
                if process.status() == psutil.STATUS_ZOMBIE and process.ppid() != os.getpid():
                    break
                time.sleep(0.01)
        self._kill_strays()

    def _kill_strays(self) -> None:
        """Kill what outlived the keeper. One that was killed takes its children along, but not detached daemons."""
        link = self.directory / keeper.SCRATCH_LINK
        if not link.is_symlink():
            return
        scratch, strays = link.readlink(), []
        daemons = {file.name for file in self._daemons.glob("*")}
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                home = Path(process.environ().get("HOME", "/"))
                is_daemon = process.name() in daemons and Path(process.cwd()).is_relative_to(scratch)
                if is_daemon or home.parent == self.directory / keeper.DATA:
                    strays += [process, *process.children(recursive=True)]
        for process in strays:
            with contextlib.suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(strays, timeout=_GRACE_SECONDS)

    def _ask(self, do: str, **arguments: Any) -> Any:
        try:
            with socket.socket(socket.AF_UNIX) as connection, self._address() as address:
                connection.settimeout(_REPLY_SECONDS)
                connection.connect(address)
                connection.sendall(json.dumps({"do": do, **arguments}).encode() + b"\n")
                with connection.makefile("rb") as lines:
                    reply = json.loads(lines.readline())
        except (OSError, ValueError) as error:
            raise TwinError(f"The twin in {self.directory} is not running.") from error
        if "error" in reply:
            raise TwinError(f"Could not start {arguments.get('name', 'the twin')}: {reply['error']}")
        return reply["result"]

    @contextlib.contextmanager
    def _address(self) -> Iterator[str]:
        """Yield a short path to the keeper's socket, through a descriptor. A socket's path may have only 107 bytes."""
        descriptor = os.open(self.directory, os.O_RDONLY)
        try:
            yield f"/proc/self/fd/{descriptor}/{keeper.SOCKET}"
        finally:
            os.close(descriptor)


def _hold(process: subprocess.Popen[bytes]) -> None:
    """Keep the keeper's pipe open while it lives, and collect it when it ends."""
    with process:
        process.wait()
