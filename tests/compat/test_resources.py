"""A release's projects run under today's code, and declare the resources that they did. None is lost or replaced."""

import copy
import re

import pytest

from tests.compat.projects import cloudformation_resources, pulumi_resources, write_files
from tests.compat.releases import RELEASES, TODAY
from tests.compat.replacement import cloudformation_harm, pulumi_harm


def projects_with(tool):
    return [
        pytest.param(project["files"], project[tool], id=f"{release.commit}-{name}")
        for release in RELEASES
        for name, project in release.recorded["projects"].items()
        if project[tool]
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("files", "stacks"), projects_with("cloudformation"))
def test_cdk_loses_and_replaces_nothing(files, stacks, tmp_path):
    assert cloudformation_harm(stacks, cloudformation_resources(TODAY, write_files(tmp_path, files))) == []


@pytest.mark.slow
@pytest.mark.parametrize(("files", "stacks"), projects_with("pulumi"))
def test_pulumi_loses_and_replaces_nothing(files, stacks, tmp_path):
    assert pulumi_harm(stacks, pulumi_resources(TODAY, write_files(tmp_path, files), stacks)) == []


def edited(stacks, kind, path):
    """The stacks with a new value at this path of their first resource of a type, or without it if there is no path."""
    stacks = copy.deepcopy(stacks)
    resources, name = next(
        (resources, name)
        for resources in stacks.values()
        for name, resource in resources.items()
        if kind in (resource.get("Type"), resource.get("type"))
    )
    if not path:
        del resources[name]
        return stacks
    *parents, last = path.split("/")
    holder = resources[name]
    for parent in parents:
        holder = holder.setdefault(parent, {})
    holder[last] = "another"
    return stacks


@pytest.mark.parametrize(
    ("kind", "path", "said"),
    [
        ("AWS::EC2::VPC", "", "is lost"),
        ("AWS::EKS::Cluster", "Properties/KubernetesNetworkConfig/IpFamily", "IpFamily"),
        ("AWS::EKS::Nodegroup", "Properties/AmiType", "AmiType"),
        ("AWS::EKS::Nodegroup", "Properties/ScalingConfig/MaxSize", None),
        ("AWS::EC2::LaunchTemplate", "Properties/LaunchTemplateData/UserData", "LaunchTemplateData"),
        ("Custom::AWSCDK-EKS-HelmChart", "Properties/Namespace", "Namespace"),
        ("Custom::AWSCDK-EKS-HelmChart", "Properties/Values", None),
        ("gcp:compute/network:Network", "", "is lost"),
        ("gcp:container/nodePool:NodePool", "inputs/nodeConfig/minCpuPlatform", "nodeConfig"),
        ("gcp:container/cluster:Cluster", "ignoreChanges", "ignoreChanges"),
        ("kubernetes:helm.sh/v3:Release", "inputs/namespace", "namespace"),
        ("kubernetes:helm.sh/v3:Release", "inputs/version", None),
    ],
)
def test_the_comparison_tells_a_replacement_from_an_update(kind, path, said):
    on_aws = re.match("AWS::|Custom::", kind)
    tool, harm = ("cloudformation", cloudformation_harm) if on_aws else ("pulumi", pulumi_harm)
    stacks = RELEASES[0].recorded["projects"]["init-aws" if on_aws else "init-gcp"][tool]
    assert [said in each for each in harm(stacks, edited(stacks, kind, path))] == ([True] if said else [])
