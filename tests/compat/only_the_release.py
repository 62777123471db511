"""The `sitecustomize` of a release's processes: it stops any that would run a module of today's Muster.

Today's code is installed in the same environment. A test that ran it on both sides would pass whatever had changed.
"""

import os
import sys

_PACKAGES = ("charts", "clouds", "fleet", "muster", "stacks", "twin", "validation")
_TODAYS = tuple(f"{os.environ['TODAYS_MUSTER']}/{package}/" for package in _PACKAGES)


def _refuse_todays_code(event, arguments):
    if event == "exec" and getattr(arguments[0], "co_filename", "").startswith(_TODAYS):
        raise SystemExit(f"The release would run today's {arguments[0].co_filename}")


sys.addaudithook(_refuse_todays_code)
