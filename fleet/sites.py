"""The places where the config wants a cluster."""

from collections.abc import Iterable
from dataclasses import dataclass

from fleet.cloud import Cloud
from fleet.settings.context import Settings
from fleet.settings.pools import PoolSettings
from fleet.tables.machines import find_machine


@dataclass(frozen=True)
class Site:
    name: str
    cloud: Cloud
    # An existing cluster's name stands for its region.
    region: str

    def hosts(self, pool: PoolSettings) -> bool:
        if pool.regions is not None:
            return self.region in pool.regions
        machine = find_machine(pool.machine_type)
        return machine is not None and machine.cloud == self.cloud


def by_name_or_region(sites: Iterable[Site]) -> dict[str, str]:
    """Each word by which the config may refer to a cluster, with that cluster's name."""
    return {word: site.name for site in sites for word in (site.name, site.region)}


def kubernetes_version(settings: Settings, region: str) -> str:
    return settings.kubernetes_version_regions.get(region, settings.kubernetes_version)


def kubernetes_version_path(settings: Settings, region: str) -> str:
    """The key that gives this region its version."""
    is_regional = region in settings.kubernetes_version_regions
    return f"kubernetes_version_regions.{region}" if is_regional else "kubernetes_version"


def sites_of(settings: Settings) -> tuple[Site, ...]:
    regions = {
        Cloud.AWS: settings.deployment_regions.regional,
        Cloud.GCP: settings.gcp.regions if settings.gcp else [],
    }
    return (
        *(Site(f"{settings.project_name}-{region}", cloud, region) for cloud in regions for region in regions[cloud]),
        *(Site(name, Cloud.EXISTING, name) for name in settings.existing_clusters),
    )
