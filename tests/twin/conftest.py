import uuid

import pytest

from fleet.shared.kinds import NAMESPACE
from tests.support.twins import EVERYTHING, apply, eventually, kubectl, plan_of, start_twin


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    return plan_of(tmp_path_factory.mktemp("plan"), EVERYTHING)


@pytest.fixture(scope="module")
def twin(request, tmp_path_factory):
    """One twin for a module's tests, of its CONTEXT, in a path that would trip a careless flag."""
    folder = tmp_path_factory.mktemp("twin") / ("clúster, " + "long " * 20).strip()
    with start_twin(folder, request.module.CONTEXT) as running:
        yield running


@pytest.fixture
def namespace(twin):
    name = f"test-{uuid.uuid4().hex[:8]}"
    apply(twin, NAMESPACE(name))
    eventually(lambda: kubectl(twin, "get", "serviceaccount", "default", "-n", name, check=False).returncode == 0)
    return name
