"""Cut short the one wait that a test's fault makes endless, and leave every healthy step its full timeout.

tests/validation/test_waits.py has each kind of wait in real time.
"""

from contextvars import ContextVar

from validation.engine.waiting import Timeout
from validation.options import Listener

# No less than a check waits before it tells its listener, so the listener hears of any other wait before this ends it.
SHORT_SECONDS = 5

# Each check is a task, with a context of its own.
_is_cut_short = ContextVar("is_cut_short", default=False)


def allow_short_waits(monkeypatch):
    in_full = Timeout.seconds

    def seconds(timeout, settings):
        return min(in_full(timeout, settings), SHORT_SECONDS) if _is_cut_short.get() else in_full(timeout, settings)

    monkeypatch.setattr(Timeout, "seconds", seconds)


def cutting_short(*notes):
    return Listener(waiting=lambda _cluster, _check, note: _is_cut_short.set(note.startswith(notes)))
