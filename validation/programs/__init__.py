"""The programs that probe pods run.

Each is one file, carried in the pod's command, and only the all-reduces need more than the standard library. It takes
every path and address from its environment, listens only on `POD_IP`, and answers with JSON in `TERMINATION_LOG`.
"""

from pathlib import Path

_FOLDER = Path(__file__).parent


def command(name: str) -> tuple[str, ...]:
    """Return the container command that runs a program."""
    # Kubernetes expands $(NAME) in a command and reads $$ as $.
    source = (_FOLDER / f"{name}.py").read_text(encoding="utf-8").replace("$", "$$")
    return ("python3", "-c", source)


def identify(container_command: list[str]) -> Path | None:
    """Return the file of the program that this command carries, or None if it carries none unchanged."""
    if container_command[:2] != ["python3", "-c"]:
        return None
    # Read afresh, since a twin can outlast an upgrade of Muster.
    programs = (path for path in _FOLDER.glob("*.py") if path.stem != "__init__")
    return next((path for path in programs if command(path.stem) == tuple(container_command)), None)
