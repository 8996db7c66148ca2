import pytest

from tests.support.wayback import Site, Wayback


@pytest.fixture
def wayback():
    with Wayback() as server:
        yield server


@pytest.fixture
def site():
    with Site() as server:
        yield server
