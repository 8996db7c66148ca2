import pytest

from tests.support.api import serving


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def shared_server(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    location = str(folder / "catalog.db")
    if request.param == "postgres":
        location = request.getfixturevalue("postgres").new_database()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(folder / ".state"))
        with serving(location) as served:
            yield served


@pytest.fixture
def served(shared_server):
    """A served catalog on each back end, shared by the tests. Each must leave it sound."""
    yield shared_server
    assert shared_server.catalog.verify() == []


@pytest.fixture
def admin(served):
    return served.admin


@pytest.fixture
def editor(served):
    return served.editor


@pytest.fixture
def stranger(served):
    return served.stranger
