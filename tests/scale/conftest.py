import pytest

from tests.scale.fleet import build


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    return build(tmp_path_factory.mktemp("fleet"))
