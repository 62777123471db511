"""The releases whose users today's code has to keep serving: what was recorded with each, and its code.

To add one, list its commit in RELEASES and run `python -m tests.compat.record COMMIT`.
"""

import gzip
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

_HERE = Path(__file__).parent
_ROOT = _HERE.parents[1]


@dataclass(frozen=True)
class Release:
    commit: str

    @property
    def recording(self):
        return _HERE / "recordings" / f"{self.commit}.json.gz"

    @cached_property
    def recorded(self):
        assert self.recording.exists(), f"There is no recording. Run: python -m tests.compat.record {self.commit}"
        return json.loads(gzip.decompress(self.recording.read_bytes()))

    def check_out(self, folder):
        """Take the release's code from the repository's history into a new folder."""
        archive = subprocess.run(["git", "-C", _ROOT, "archive", self.commit], capture_output=True)
        assert archive.returncode == 0, (
            f"These tests run the release {self.commit}, which git cannot find here: {archive.stderr.decode().strip()}"
            "\nIn a shallow clone, run `git fetch --unshallow`. Otherwise run the tests in a clone of the repository."
        )
        folder.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        shutil.copy(_HERE / "only_the_release.py", folder / "sitecustomize.py")
        code = Code({"PYTHONPATH": str(folder), "TODAYS_MUSTER": str(_ROOT), "PYTHONDONTWRITEBYTECODE": ""})
        loaded = code.python("-c", "import muster, sitecustomize; print(muster.__file__, sitecustomize.__file__)")
        assert loaded == f"{folder}/muster/__init__.py {folder}/sitecustomize.py\n"
        return code


@dataclass(frozen=True)
class Code:
    """One version of Muster, run with this environment's Python and libraries."""

    # What makes a Python process, and any that it starts, import this version.
    variables: dict

    def python(self, *arguments, cwd="/", stdin="", code=0, **variables):
        """What the process printed on standard output. It has to exit with `code`, unless that is None."""
        result = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=cwd,
            env={**os.environ, **self.variables, **variables},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert code in (None, result.returncode), result.stderr[-6000:] + result.stdout[-6000:]
        return result.stdout

    def muster(self, *arguments, **options):
        """What the command printed with --json."""
        return json.loads(self.python("-m", "muster", *arguments, "--json", **options))


TODAY = Code({})
RELEASES = [
    Release("fc25057"),
]
