"""The log that `--debug` writes to standard error."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from fleet.shared.text import one_line, printable
from validation.reports.redaction import redact

# Never the root logger: the debug logs of botocore and httpx hold headers, bodies and signed URLs.
_PACKAGES = ("charts", "clouds", "fleet", "muster", "stacks", "twin", "validation")


class _Formatter(logging.Formatter):
    """Formats a record as one printable line without credentials, followed by any traceback."""

    def format(self, record: logging.LogRecord) -> str:
        time = f"{self.formatTime(record, '%H:%M:%S')}.{int(record.msecs):03}"
        line = one_line(f"{time} {record.levelname.lower()} {record.name}: {redact(record.getMessage())}")
        return f"{line}\n{printable(redact(self.formatException(record.exc_info)))}" if record.exc_info else line


class _Handler(logging.Handler):
    """Writes to whatever `sys.stderr` is at the time. The live table replaces it, to keep such lines above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(f"{self.format(record)}\n")
            sys.stderr.flush()
        except Exception:
            self.handleError(record)


@contextmanager
def debug_log() -> Iterator[None]:
    """Show the debug records of Muster's own loggers during the block."""
    handler = _Handler()
    handler.setFormatter(_Formatter())
    levels = {logger: logger.level for logger in map(logging.getLogger, _PACKAGES)}
    for logger in levels:
        logger.setLevel(logging.DEBUG)
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.removeHandler(handler)
            logger.setLevel(level)
