from tests.support.chores import desk, sqlite_desk  # noqa: F401 - fixtures
