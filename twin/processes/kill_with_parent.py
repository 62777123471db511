"""Run a command, and kill it with all its children when standard input closes.

The pipe closes however the parent ends, so even SIGKILL leaves no compiler running.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading


def _kill_when_abandoned(group: int) -> None:
    os.read(0, 1)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


if __name__ == "__main__":
    try:
        child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, process_group=0)
    except OSError as error:
        sys.exit(str(error))
    threading.Thread(target=_kill_when_abandoned, args=(child.pid,), daemon=True).start()
    sys.exit(child.wait())
