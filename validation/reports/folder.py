"""The folder that reports go to."""

import os
import secrets
import tempfile
from pathlib import Path

from fleet.shared.errors import UsageError

JSON_FILE = "report.json"
JUNIT_FILE = "junit.xml"
MARKDOWN_FILE = "summary.md"
PROMETHEUS_FILE = "muster.prom"
HTML_FILE = "report.html"
FILES = (JSON_FILE, JUNIT_FILE, MARKDOWN_FILE, PROMETHEUS_FILE, HTML_FILE)


def check_folder(folder: Path) -> None:
    """Refuse a folder that cannot take the reports. Nothing is created."""
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.is_symlink() or path.exists())
        if not nearest.is_dir():
            raise UsageError(f"--report-dir {folder}: {nearest} is not a folder. Name a folder, or a new path.")
        tempfile.TemporaryFile(dir=nearest).close()
        for name in FILES:
            if (folder / name).is_dir():
                raise UsageError(f"--report-dir {folder}: a folder stands where {name} has to go. Move it away.")
    except OSError as error:
        raise UsageError(f"--report-dir {folder} cannot be written: {error.strerror}. Name another folder.") from None


def write_atomically(path: Path, text: str) -> None:
    """Replace a file in one step, so that a reader such as node_exporter never sees a part of it."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
