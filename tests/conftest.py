import pytest
from hypothesis import HealthCheck, settings

from tests.support.command import Command

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def filemend(tmp_path):
    return Command(tmp_path)
