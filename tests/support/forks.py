"""Run the command line in a process of its own without paying for its imports each time.

Imports are most of what a short command costs. A server does them once, and forks for each command. The command still
has its own environment, working directory, standard streams and exit code.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

TIMEOUT_SECONDS = 1800

_ROOT = Path(__file__).parents[2]
# Nothing that reads the environment when it is imported, as validation does to learn which secrets to hide.
_PRELOADED = (
    "anyio._backends._asyncio",
    "boto3",
    "charts.load",
    "cryptography.x509",
    "google.auth.transport.requests",
    "httpcore2",
    "httpx2",
    "jinja2",
    "muster.cli",
    "psutil",
    "rich.live",
    "yaml",
)
_server_in_use = threading.Lock()


def run_muster(arguments, stdin="", cwd=None, env=None, **options):
    """Give the CompletedProcess of `python -m muster`. Takes the options of `subprocess.run`.

    A new interpreter is started for what the server cannot honour: further options, other PYTHON* variables, or a
    second command at the same time.
    """
    arguments, env = list(map(str, arguments)), dict(os.environ if env is None else env)
    command = [sys.executable, "-m", "muster", *arguments]
    if options or _python_variables(env) != _INHERITED or not _server_in_use.acquire(blocking=False):
        options = {"input": stdin, "timeout": TIMEOUT_SECONDS, **options}
        return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, **options)
    try:
        return subprocess.CompletedProcess(command, *_run_in_a_fork(arguments, stdin, cwd, env))
    finally:
        _server_in_use.release()


def _run_in_a_fork(arguments, stdin, cwd, env):
    """Give the exit code, the output and the errors."""
    # Not under TMPDIR, where tests look for what the command leaves behind.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        streams[0].write_text(stdin)
        request = {"arguments": arguments, "cwd": Path(cwd or ".").absolute(), "env": env, "streams": streams}
        print(json.dumps(request, default=str), file=_server().stdin, flush=True)
        return int(_server().stdout.readline()), streams[1].read_text(), streams[2].read_text()


def _python_variables(env):
    return {name: value for name, value in env.items() if name.startswith("PYTHON")}


_ENVIRONMENT = dict(os.environ)
_INHERITED = _python_variables(_ENVIRONMENT)


@cache
def _server():
    command, pipe = [sys.executable, "-m", __name__], subprocess.PIPE
    server = subprocess.Popen(command, cwd=_ROOT, env=_ENVIRONMENT, stdin=pipe, stdout=pipe, text=True)
    atexit.register(server.communicate)
    return server


def _serve():
    """Answer each request with an exit code. Returns the request in each fork, and exits at the end of the input."""
    for module in _PRELOADED:
        importlib.import_module(module)
    gc.freeze()
    while line := sys.stdin.readline():
        if (child := os.fork()) == 0:
            return json.loads(line)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    sys.exit()


def _become_the_command(arguments, cwd, env, streams):
    signal.alarm(TIMEOUT_SECONDS)
    for descriptor, (path, mode) in enumerate(zip(streams, ("rb", "ab", "ab"), strict=True)):
        with Path(path).open(mode) as stream:
            os.dup2(stream.fileno(), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    sys.argv[1:] = arguments
    runpy.run_module("muster", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _become_the_command(**_serve())
