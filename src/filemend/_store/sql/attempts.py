"""What came of earlier searches for files' bytes. `Commit.attempts` writes it."""

from filemend._store.sql.database import Database

_OUTCOMES = """
    SELECT file, outcome
    FROM integers(:ids) AS wanted CROSS JOIN attempt
    WHERE file = wanted.value AND source = :source
"""


class SqlAttempts:
    def __init__(self, db: Database) -> None:
        self._db = db

    def outcomes(self, source: str, positions: list[int]) -> dict[int, str]:
        """The last outcome at one source, for those of the files that were sought there."""
        return dict(self._db.rows(_OUTCOMES, ids=positions, source=source))
