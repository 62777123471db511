"""Run long programs side by side, pass on what they print, and let them stop in order."""

import logging
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

Echo = Callable[[str], None]

_log = logging.getLogger(__name__)

_KEPT_LINES = 200
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_ERROR_LINE = re.compile(r"\berror:|_FAILED\b|\bfailed:|DeployStopped:", re.IGNORECASE)


class ProgramFailed(Exception):
    """A program did not succeed. The message names it, and quotes what it gave as the cause."""


class Runner:
    """Runs programs in one folder, and can interrupt them all. It is thread-safe."""

    def __init__(self, folder: Path, variables: Mapping[str, str] | None = None) -> None:
        self._folder = folder
        self._variables = variables or {}
        self._running: set[subprocess.Popen[str]] = set()
        self._lock = threading.Lock()
        self._interrupted = False

    def run(self, command: Sequence[str | Path], echo: Echo) -> None:
        said: deque[str] = deque(maxlen=_KEPT_LINES)
        with self._start(command, stderr=subprocess.STDOUT) as process:
            assert process.stdout is not None
            for line in process.stdout:
                if text := _COLOURS.sub("", line).strip():
                    said.append(text)
                    echo(text)
        self._finish(process, command, list(said))

    def read(self, command: Sequence[str | Path]) -> str:
        """Run a short command, and return its standard output."""
        with self._start(command, stderr=subprocess.PIPE) as process:
            output, errors = process.communicate()
        self._finish(process, command, errors.splitlines())
        return output

    def interrupt(self) -> None:
        """Start nothing more, and ask what runs to stop. Pulumi needs that to save its state."""
        with self._lock:
            self._interrupted = True
            for process in self._running:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGINT)

    def _start(self, command: Sequence[str | Path], stderr: int) -> "subprocess.Popen[str]":
        with self._lock:
            if self._interrupted:
                raise ProgramFailed(f"{_name(command)} was not started, since the run was interrupted")
            process = start(command, self._folder, self._variables, stderr)
            self._running.add(process)
        return process

    def _finish(self, process: "subprocess.Popen[str]", command: Sequence[str | Path], said: Sequence[str]) -> None:
        with self._lock:
            self._running.discard(process)
        _log.debug("%s ended with code %s", _name(command), process.returncode)
        if process.returncode != 0:
            raise ProgramFailed(f"{_name(command)} ended with code {process.returncode}: {cause_in(said)}")


def log_command(command: Sequence[str | Path]) -> None:
    """Log a program's arguments before it is run. Its environment and input may hold credentials, and are left out."""
    _log.debug("Running %s", shlex.join(map(str, command)))


def start(
    command: Sequence[str | Path], folder: Path, variables: Mapping[str, str], stderr: int
) -> "subprocess.Popen[str]":
    # cdk.json says `python3 app.py`, and that has to be the Python that Muster is installed in.
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    log_command(command)
    try:
        return subprocess.Popen(
            command,
            cwd=folder,
            env={**os.environ, **variables, "PATH": path},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            encoding="utf-8",
            errors="replace",
            # Or it would get Ctrl-C from the terminal and from Muster, and take the second as "kill".
            start_new_session=True,
        )
    except OSError as error:
        raise ProgramFailed(f"{command[0]} cannot be started: {error.strerror}") from None


def cause_in(lines: Sequence[str]) -> str:
    """The first few lines that name an error, or else the last lines."""
    errors = list(dict.fromkeys(line.strip() for line in lines if _ERROR_LINE.search(line)))
    return " | ".join(errors[:4] or lines[-3:]) or "it printed nothing"


def _name(command: Sequence[str | Path]) -> str:
    return f"{Path(command[0]).name} {command[1]}"
