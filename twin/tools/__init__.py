"""Programs that Muster fetches or builds on first use, and keeps by version."""

from fleet.shared.folders import cache_directory
from twin.tools.cache import Progress, Tool, ensure, ensure_all, quiet
from twin.tools.conda import helm, kubectl, node
from twin.tools.golang import GoProgram, build_go_program

__all__ = [
    "GoProgram",
    "Progress",
    "Tool",
    "build_go_program",
    "cache_directory",
    "ensure",
    "ensure_all",
    "helm",
    "kubectl",
    "node",
    "quiet",
]
