"""Where a config lies in its repository, and how a CI system installs Muster for it."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from fleet.load import CONFIG_FILE
from fleet.shared.errors import UsageError

# The folder's name goes into YAML, expressions, globs and commands. None of them acts on these characters.
_PLAIN_NAME = re.compile(r"[\w.]([-\w. ]*[\w.])?")


@dataclass(frozen=True)
class Project:
    # The top of the repository.
    root: Path
    # From there to the folder of cdk.json.
    folder: PurePosixPath
    # Whether that folder is a clone of Muster. Otherwise its requirements.txt names Muster.
    is_clone: bool

    @property
    def config(self) -> PurePosixPath:
        return self.folder / CONFIG_FILE


def find_project(config: Path) -> Project:
    """Find the config's repository. A folder that is in none yet is taken for the top of one."""
    if config.name != CONFIG_FILE:
        raise UsageError(f"A pipeline deploys the file {CONFIG_FILE}, not {config.name}. Give it that name.")
    root = next((folder for folder in config.parents if (folder / ".git").exists()), config.parent)
    folder = PurePosixPath(config.parent.relative_to(root))
    for name in folder.parts:
        if not _PLAIN_NAME.fullmatch(name):
            raise UsageError(
                f'A workflow cannot safely name the folder "{name}". '
                "Rename it, with only letters, digits, dots, underscores, and inner hyphens and spaces."
            )
    return Project(root, folder, _is_clone(config.parent))


def _is_clone(folder: Path) -> bool:
    try:
        return bool(tomllib.loads((folder / "pyproject.toml").read_text("utf-8-sig"))["project"]["name"] == "muster")
    except (OSError, ValueError, KeyError, TypeError):
        return False
