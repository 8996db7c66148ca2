"""SQLite files in which a job keeps notes that are too large for memory."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import apsw

from filemend._model.errors import FilemendError


@contextmanager
def scratch_database(path: Path, what: str) -> Iterator[apsw.Connection]:
    """`what` names the notes, and says how much room they take."""
    try:
        with closing(apsw.Connection(str(path))) as db:
            yield db
    except (apsw.FullError, apsw.IOError, apsw.CantOpenError) as error:
        raise FilemendError(
            f"Cannot keep {what} in {path.parent}: {error}. --work-dir chooses another place."
        ) from error
