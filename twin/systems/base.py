"""What the twin needs to know to run an upstream release as processes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from twin.cluster.api import Object
from twin.errors import TwinError
from twin.site import Program, Site
from twin.tools import GoProgram
from twin.tools.manifests import CRD

Values = Mapping[str, Any]
Programs = dict[str, Callable[[], Program]]


@dataclass(frozen=True)
class Installation:
    """The part of a planned release that the twin acts on, and remembers between commands."""

    name: str
    namespace: str
    system: str
    values: Values

    def value(self, path: str, default: Any = None) -> Any:
        """The Helm value at a dotted path. `default` stands for the chart's own."""
        found: Any = self.values
        for key in path.split("."):
            found = found.get(key) if isinstance(found, Mapping) else None
        if found is None:
            return default
        for kind, words in ((Mapping, "an object"), (list, "a list"), (str, "a string")):
            if isinstance(default, kind) and not isinstance(found, kind):
                raise TwinError(f"{self.name}: the Helm value {path} must be {words}, not {found!r}.")
        return found


class System(ABC):
    """Does with processes what the release's chart does with Deployments."""

    builds: ClassVar[tuple[GoProgram, ...]] = ()
    """The first carries the system's version and its manifests."""

    def __init__(self, site: Site, release: Installation) -> None:
        self.site = site
        self.release = release

    @classmethod
    def stands_for(cls, release: Installation) -> bool:
        """Which of a system's releases this is, where it has several."""
        return True

    @classmethod
    def unavailable(cls) -> str | None:
        """How to get what this machine lacks, if it cannot run the system."""
        return None

    @classmethod
    def not_covered(cls, release: Installation) -> list[str]:
        """What the twin leaves out of this release, as sentences for the report."""
        return []

    def definitions(self) -> list[Object]:
        """The CRDs."""
        return self.builds[0].manifests(CRD)

    @abstractmethod
    def objects(self) -> list[Object]:
        """The Services, webhook configurations and settings that the programs expect to find."""

    @abstractmethod
    def programs(self) -> list[Programs]:
        """By name, in waves: each wave starts when the one before it serves."""

    def own_webhooks(self) -> list[str]:
        """The webhook configurations that the programs register by themselves."""
        return []

    def settled(self) -> bool:
        """Whether the running programs have done what the plan's later steps rely on."""
        return True

    def credentials(self, program: str, service_account: str) -> str:
        user = f"system:serviceaccount:{self.release.namespace}:{service_account}"
        return str(self.site.kubeconfig_of(program, user))
