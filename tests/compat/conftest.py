import pytest

from tests.compat.releases import RELEASES


@pytest.fixture(scope="module", params=RELEASES, ids=lambda release: release.commit)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def released_code(release, tmp_path_factory):
    return release.check_out(tmp_path_factory.mktemp("release") / release.commit)
