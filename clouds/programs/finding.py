"""Find the programs and files that a deploy needs. Deploy, drift and the doctor all ask here."""

import os
import shutil
from pathlib import Path

from clouds.errors import Unreachable
from fleet.load import CONFIG_FILE
from fleet.shared.programs import GKE_AUTH_PLUGIN, INSTALL_GKE_AUTH_PLUGIN, PULUMI_PROJECT
from fleet.shared.reading.files import parse_json, read_text

HOW_TO_GET = {
    "node": "See https://nodejs.org/en/download",
    "cdk": "Install it with: npm install --global aws-cdk",
    "pulumi": "See https://www.pulumi.com/docs/install/",
    GKE_AUTH_PLUGIN: INSTALL_GKE_AUTH_PLUGIN,
}


class Missing(Unreachable):
    """A program or a file was seen to be absent. For a plain Unreachable, nobody could tell."""


def find_program(name: str, folder: Path) -> Path:
    """Return the program's path, or raise Missing. As for `npx`, a `cdk` of the project in `folder` comes first."""
    own = shutil.which(name, path=folder / "node_modules" / ".bin") if name == "cdk" else None
    found = own or shutil.which(os.environ.get("JSII_NODE", name) if name == "node" else name)
    if found is None:
        raise Missing(f"the program {name} is not installed", HOW_TO_GET[name])
    return Path(found).absolute()


def require_config_name(config: Path) -> None:
    if config.name != CONFIG_FILE:
        raise Missing(f"CDK and Pulumi read the file {CONFIG_FILE}, not {config.name}", "Give it that name.")


def require_cdk_project(config: Path) -> None:
    if "app" not in parse_json(read_text(config), config):
        raise Missing(f'{config} has no "app" for cdk to run', "`muster init` in an empty folder shows one.")


def require_pulumi_project(folder: Path) -> None:
    if not (folder / PULUMI_PROJECT).is_file():
        raise Missing(f"there is no {PULUMI_PROJECT} in {folder}", "`muster init` writes one.")
