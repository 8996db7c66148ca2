from contextlib import closing

import pytest

from tests.support.server import Server
from tests.support.site_visitor import Visitor
from tests.support.site_world import World


@pytest.fixture
def world(location, tmp_path):
    """An empty catalog, on each back end in turn."""
    with closing(World(location, tmp_path)) as world:
        yield world


@pytest.fixture
def server(world, tmp_path):
    with Server(world.location, XDG_STATE_HOME=str(tmp_path / ".state")) as server:
        yield server


@pytest.fixture
def visitor(server):
    return Visitor(server)


@pytest.fixture
def admin(server, world):
    return Visitor(server).sign_in(world.tokens["curator"])
