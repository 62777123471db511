"""Credentials in the environment are hidden, and importing redaction does not look for them."""

import subprocess
import sys

PROGRAM = """
import os
from validation.reports.redaction import redact
os.environ["REGISTRY_TOKEN"] = "set-after-the-import"
print(redact("saw set-after-the-import"))
"""


def test_the_environment_is_read_at_the_first_redaction():
    printed = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True).stdout
    assert printed == "saw (redacted)\n"
