"""Run a helper command that cannot outlive this process."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from twin.errors import TwinError

_ROOT = Path(__file__).parents[2]
_KILL_WITH_PARENT = Path(__file__).with_name("kill_with_parent.py")


def python_module(module: str) -> list[str]:
    """Return the command that runs one of our modules. `-P` hides a `twin/` or the like in the working directory."""
    bootstrap = (
        "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); runpy.run_module(sys.argv.pop(1), run_name='__main__')"
    )
    return [sys.executable, "-P", "-c", bootstrap, str(_ROOT), module]


def run(what: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None, cwd: Path | None = None) -> str:
    """Run a command to its end and return its output. `what` completes "Could not ..." when it fails."""
    wrapped = [sys.executable, "-I", "-S", str(_KILL_WITH_PARENT), *map(str, command)]
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        # Leaving the block, by an interrupt too, closes the pipe and so ends the command.
        with subprocess.Popen(
            wrapped, stdin=subprocess.PIPE, stdout=output, stderr=errors, env=env, cwd=cwd, start_new_session=True
        ) as process:
            process.wait()
        output.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            lines = (errors.read() or output.read()).decode(errors="replace").splitlines()[-15:]
            raise TwinError("\n  ".join([f"Could not {what}:", *lines]))
        return output.read().decode(errors="replace")
