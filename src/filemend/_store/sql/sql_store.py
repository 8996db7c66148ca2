"""The parts of a SQL catalog, put together."""

from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, closing
from functools import cached_property

from filemend._model.file import Status, status_of
from filemend._model.history import Editor
from filemend._model.location import Check
from filemend._model.messages import Watcher
from filemend._store.records import Totals
from filemend._store.sql import schema
from filemend._store.sql.accounts import SqlAccounts
from filemend._store.sql.audits import SqlAudits
from filemend._store.sql.checklists import Checklists
from filemend._store.sql.database import Database
from filemend._store.sql.derived_ids import Ids
from filemend._store.sql.edit_history import SqlHistory
from filemend._store.sql.editgroups import SqlEditgroups
from filemend._store.sql.edits import SqlEdits
from filemend._store.sql.files import SqlFiles
from filemend._store.sql.fixity_state import SqlFixityState
from filemend._store.sql.folder_tree import FolderTree
from filemend._store.sql.folders import SqlFolders
from filemend._store.sql.jobs import SqlJobs, SqlWrites
from filemend._store.sql.locations import SqlLocations
from filemend._store.sql.lookup_index import Lookup
from filemend._store.sql.mirrors import SqlMirrors
from filemend._store.sql.reviews import SqlReviews
from filemend._store.sql.revisions import Revisions
from filemend._store.sql.strays import SqlStrays
from filemend._store.sql.telling_checks import telling_checks
from filemend._store.sql.totals import totals
from filemend._store.sql.volumes import SqlVolumes
from filemend._store.sql.written_copies import SqlWrittenCopies


class SqlStore:
    """A catalog of our own, on SQLite or PostgreSQL: a `Store`, and much more."""

    def __init__(self, db: Database, token: str | None = None) -> None:
        salts = db.rows("SELECT salt FROM catalog")
        if not salts:
            raise schema.not_a_catalog(db.name)
        self._token = token
        self.db = db
        self.location, self.work_dir = db.location, db.work_dir
        self.traits, self.is_embedded = db.traits, db.is_embedded
        self._ids = ids = Ids(salts[0][0])
        self._lookup = lookup = Lookup(db)
        self.accounts = SqlAccounts(db)
        self.editgroups = SqlEditgroups(db, ids, self.accounts)
        self.writes = SqlWrites(db)
        self.jobs = SqlJobs(db, self.editgroups)
        self.volumes = SqlVolumes(db, self.jobs)
        self._revisions = revisions = Revisions(db, ids, self.volumes)
        self._as_stored = Revisions(db, ids, None)
        self.folders = SqlFolders(db, self.volumes)
        self.locations = locations = SqlLocations(db, self.volumes, self.folders, lookup)
        self.files = SqlFiles(db, ids, lookup, revisions, locations)
        # Without the URLs that follow from locations, of which one file may have very many.
        self.files_as_stored = SqlFiles(db, ids, lookup, self._as_stored, locations)
        self.mirrors = SqlMirrors(db, self.jobs, self.volumes, locations, revisions)
        self.audits = SqlAudits(db, locations)
        self.written_copies = SqlWrittenCopies(db, locations)
        self.fixity = SqlFixityState(db, self.volumes)
        self.strays = SqlStrays(db, self.volumes)
        self.tree = FolderTree(db)
        self.history = SqlHistory(db, ids, revisions, self.files, self.editgroups, locations)
        self.edits = SqlEdits(
            db, ids, lookup, revisions, self.files, self.editgroups, self.jobs, locations
        )
        self.reviews = SqlReviews(
            db, ids, self.accounts, self.files, self.editgroups, self.edits, self.history
        )

    def reading(self) -> AbstractContextManager[object]:
        """Shows every read one moment of the catalog. Inside a transaction, it joins that."""
        return self.db.reading()

    def writing(self) -> AbstractContextManager[object]:
        return self.edits.transaction()

    def savepoint(self) -> AbstractContextManager[object]:
        """Within `writing`, a part that an exception rolls back by itself."""
        return self.db.savepoint()

    def editor_for(self, name: str | None, *, submit: bool, dry_run: bool) -> Editor:
        return self.accounts.for_job(name, self._token, dry_run=dry_run)

    def checklists(self, *, is_quick: bool, due_before: str | None) -> Checklists:
        return Checklists(self.db, self._as_stored, is_quick=is_quick, due_before=due_before)

    def status(self) -> Status:
        with self.db.reading():
            groups = self.editgroups.count(), self.editgroups.last_changelog_index()
            return status_of(self._revisions.tallies(), *groups, self.size())

    def files_by_type(self) -> Counter[str | None]:
        """The active ones, by their types as they are spelled."""
        counts: Counter[str | None] = Counter()
        for _, mimetype, files in self._revisions.tallies():
            counts[mimetype] += files
        return +counts

    def shrink_cache(self) -> None:
        """For a connection that goes through the files once, which is quicker with few buffers."""
        self.db.shrink_cache()

    def totals(self, after: int, last: int, times: Sequence[str]) -> Totals:
        """Of the active files in a range of positions, at one moment.

        `times` go back from now. A check may be given as the first that it is no older than.
        """
        with self.db.reading():
            return totals(self.db, self.volumes.layout(), self.locations, after, last, times)

    def telling_checks(self, positions: list[int]) -> dict[int, list[Check]]:
        """As `audits.checks`, but only each location's last check and its failures."""
        return telling_checks(self.db, self.locations, positions)

    def completeness(self) -> tuple[int, int]:
        status = self.status()
        return status.files, status.incomplete

    def faults(self, watch: Watcher) -> Generator[str]:
        """Checks the catalog's invariants, as of one moment, and says where each is broken."""
        from filemend._store.sql.verify import Verifier

        return Verifier(self.db, self._ids, self._lookup, self._as_stored, watch).faults()

    @cached_property
    def unreadable_row(self) -> str | None:
        """Names the first row whose text or JSON is damaged. It may read the whole catalog."""
        from filemend._store.sql.verify import unreadable_rows

        with closing(unreadable_rows(self.db)) as found:
            return next(found, None)

    def identities(self) -> list[str]:
        return self.db.identities()

    def size(self) -> int:
        return self.db.size()

    def free_bytes(self) -> int | None:
        return self.db.free_bytes()

    def close(self) -> None:
        self.db.close()
