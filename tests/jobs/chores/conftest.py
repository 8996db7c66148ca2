from tests.support.chores import desk, sqlite_desk  # noqa: F401 - fixtures
from tests.support.wayback import wayback  # noqa: F401 - fixture
