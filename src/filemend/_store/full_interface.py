"""What a catalog of our own, on SQLite or PostgreSQL, offers beyond a `Store`."""

from collections import Counter
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any, Literal, NamedTuple, Protocol

from filemend._model.file import File, Status
from filemend._model.fixity import Audit, Finding
from filemend._model.history import Annotation, Change, Edit, Editgroup, Editor
from filemend._model.job import Write, WriteState
from filemend._model.location import Check, Location, LocationFilter, Root
from filemend._model.messages import Watcher
from filemend._model.selection import Selection
from filemend._model.table import Table
from filemend._store.interface import Edits, Files, History, Reviews, StaleError, Store


class ChainError(StaleError):
    """A redirect would lead to another."""


class Period(NamedTuple):
    """Both bounds are exclusive timestamps. As in Fatcat, `before` overrides `since`."""

    since: str | None = None
    before: str | None = None


ALWAYS = Period()


class StoredFile(File, frozen=True, gc=False):
    # Its place in a scan, which never changes.
    position: int = 0


class StoredLocation(Location, frozen=True, gc=False):
    # Never changes. 0 in a catalog that has no rows for its locations yet.
    number: int = 0
    # Its file's position, ident and version, as a `ScanStep` has them.
    file: int = 0
    ident: str = ""
    version: int = 0
    # Whether all the digests of that version were confirmed from the bytes at the last check.
    is_confirmed: bool = False


class FileTotal(NamedTuple):
    files: int
    of_unknown_size: int
    bytes: int


class LocationTotal(NamedTuple):
    mimetype: str | None
    # Which of the times is the first that their last check is no older than. None if unchecked.
    age: int | None
    result: str | None
    # The last bytes of their name, which hold any usual extension.
    ending: bytes
    locations: int
    bytes: int


class CopyTotal(NamedTuple):
    """Files that each have so many locations with their bytes, which are so many copies."""

    locations: int
    copies: int
    files: int
    bytes: int


class Totals(NamedTuple):
    files: FileTotal
    locations: list[LocationTotal]
    # It may leave out a file with one location, which is one copy.
    copies: list[CopyTotal]


# `age` is the longest unchecked first, and leaves out the locations that have no path.
LocationOrder = Literal["path", "id", "file", "age"]


class ScanStep(NamedTuple):
    """Some files, by their positions (for `at`) and their versions (for `as_of`)."""

    positions: list[int]
    versions: list[int]
    # How far the scan has come, and where it ends.
    reached: int
    end: int


class FullFiles(Files, Protocol):
    def look_up(self, field: str, value: str) -> File | None:
        """The file with an `ident`, in any state, or the first active one with a digest."""

    def revision(self, revision: str) -> File | None:
        """Some file as it is at that revision, which need not have been accepted."""

    def perhaps_once_with(self, digest: str) -> list[str]:
        """The idents of all files, in any state, that ever had a digest, and of a few more."""

    def existing(self, idents: Collection[str], *, except_job: int | None) -> dict[str, bool]:
        """Whether each file that exists was ever accepted. That job's files may be left out."""

    def unmatched(self, keys: Sequence[str]) -> Iterator[str]:
        """Those of some idents and digests that no active file has."""

    def scan(
        self, selection: Selection, *, size: int = ..., after: int = 0, most_listed: int = ...
    ) -> Iterator[ScanStep]:
        """Walks the active files that may be selected; `Selection.matches` has the last word.

        Steps may be empty. Within `reading`, all show one moment. It starts `after` a position,
        and uses an index of locations or jobs unless that has more than `most_listed` entries.
        """

    def last_position(self) -> int: ...

    def matching(self, selection: Selection, positions: list[int]) -> Table[StoredFile]:
        """Those of the files at some positions that now meet every condition but `keys`."""

    def mentioning(self, positions: list[int], part: str) -> list[int]:
        """Those that may have the text in the `searchable` form of a path, an id or a URL."""

    def deleted(self, after: int, last: int) -> list[StoredFile]:
        """Those in a range of positions, in order, each with the URLs that it last had."""

    def possible_duplicates(self) -> Iterator[list[int]]:
        """In steps, the positions of all files that share a SHA-1, and of a few more."""

    def retyped(self) -> Iterator[list[int]]:
        """In steps, the positions of all files whose type a job has ever replaced."""

    def at(self, positions: list[int]) -> Table[StoredFile]:
        """Those of the files at some positions that are active now."""

    def as_of(self, versions: list[int]) -> Table[File]: ...

    def attempts(self, source: str, positions: list[int]) -> dict[int, str]:
        """The last outcome that `Commit.attempts` has noted at a source, for those with one."""

    def tried(self, source: str, positions: list[int]) -> set[int]:
        """Those with an attempt whose job was not rejected, and that no later job has edited."""

    def read_from_archives(self) -> Iterator[list[tuple[int, dict[str, Any]]]]:
        """In steps, the file's position and the evidence of each accepted edit that cites one."""


class Locations(Protocol):
    """Where the active files are kept now. Only edits change that."""

    def are_stored(self) -> bool:
        """False for a read-only catalog of format 1, which then seems to have none."""

    def of_files(self, positions: list[int]) -> dict[int, list[StoredLocation]]:
        """For those of the files that have any."""

    def select(
        self, where: LocationFilter, *, order: LocationOrder = "path", limit: int | None = None
    ) -> Generator[list[StoredLocation]]:
        """In steps, from one query: do not write before the last has been taken."""

    def count(self, where: LocationFilter, *, limit: int | None = None) -> int:
        """Counts no further than the limit. Names that share a hash count as one name."""

    def count_outside(self, folders: Sequence[str], limit: int) -> int:
        """How many have a path that is under none of the folders, up to the limit."""

    def at(self, path: str) -> list[StoredLocation]:
        """The plain files at a path, in either Unicode form."""

    def files_at(self, path: str, *, or_formerly: bool = False) -> list[str]:
        """The idents of the files at exactly that path, or else of the last one that was there."""

    def once_named(self, name: str, *, limit: int) -> list[StoredLocation]:
        """Locations that files have lost, by the last part of the path, in any letter case."""

    def added_at(self, numbers: list[int]) -> dict[int, str]:
        """When each of some locations came into the catalog."""

    def note_modified(self, path: str, modified: str) -> None:
        """Within `writing`: we have changed the time of what lies there, but not its bytes."""

    def roots(self) -> list[Root]:
        """What the jobs that stand have loaded, each as it was loaded last, in order of path."""

    def remember_roots(self, job: int, roots: Sequence[Root]) -> None: ...


class Audits(Protocol):
    """The log of checks, which makes no revisions."""

    def can_record(self) -> bool:
        """False for a read-only catalog."""

    def create(self, audit: Audit) -> Audit:
        """Stores a run that is starting, and gives it its id."""

    def record(
        self, audit: Audit, checked: Sequence[StoredLocation] = (), findings: Sequence[Finding] = ()
    ) -> None:
        """Stores the run as it is now, with more of its checks and findings, in one transaction.

        Each location is as its check leaves it: `checked`, `result`, `modified`, `inode` and
        `is_confirmed`. A run checks a location at most once.
        """

    def page(self, *, before: int | None = None, limit: int = ...) -> list[Audit]:
        """Runs, newest first."""

    def findings(
        self, audit: int, *, verdict: str | None = None, after: int = 0, limit: int
    ) -> dict[int, Finding]:
        """By a key to page with."""

    def checks(self, positions: list[int]) -> dict[int, list[Check]]:
        """For the files that have any: the checks of all locations they ever had, newest first."""


class Writes(Protocol):
    """What jobs write outside the catalog. A job numbers its own writes, in rising order."""

    def begin(self, job: int, writes: Mapping[int, Write]) -> None:
        """Records them durably, before they are made."""

    def end(self, job: int, number: int, state: WriteState, after: bytes) -> None:
        """Within `writing`."""

    def states(self, job: int, first: int) -> dict[int, WriteState]:
        """Of those that are recorded, from a number on."""

    def of_job(self, job: int) -> Generator[Write]:
        """Those that were or may have been made, the last first, from one query."""


class FullHistory(History, Protocol):
    def search_job(
        self,
        job: int,
        field: str | None,
        types: tuple[str, str] | None,
        after: str | None,
        limit: int,
        *,
        deadline: float,
    ) -> tuple[list[Change], str | None]:
        """As `of_job`, until a `time.monotonic`. If that stops it, also the id to go on after."""

    def of_files(self, idents: Collection[str], limit: int = ...) -> dict[str, list[Change]]:
        """Each file's accepted edits, newest first, or its newest up to a number."""

    def of_file(self, ident: str, *, before: str | None, limit: int) -> list[Change]:
        """A file's accepted edits, newest first, from before an edit's id."""

    def of_editgroup(
        self, ident: str, *, after: str | None = None, limit: int = ...
    ) -> list[Change]:
        """An editgroup's edits in order, from after an edit's id."""

    def waiting_for(self, ident: str, *, among: int) -> tuple[list[Change], bool]:
        """A file's edits among so many of those that wait for review, and whether that was all."""

    def edit(self, edit_id: str) -> Change | None:
        """The edit, accepted or not, unless it has been taken out of its editgroup."""

    def revisions_before(self, asked: Collection[tuple[str, str]]) -> dict[tuple[str, str], str]:
        """For each file's ident and any edit's id: the file's revision when that edit was made."""

    def last_changelog_index(self, job: int) -> int | None:
        """Where a job last took effect, if it ever did."""

    def sample(self, target: int | str, size: int) -> tuple[int, set[str]]:
        """About how many edits of the target were accepted, and the idents of a fair sample.

        The sample is always the same, and takes no longer for a large job.
        """


class FullEdits(Edits, Protocol):
    def add(self, editgroup: str, edits: Sequence[Edit]) -> list[str]:
        """Adds edits to an open editgroup, within `writing`, and gives their ids."""


class FullReviews(Reviews, Protocol):
    """Change an editgroup within `writing`, after checking that it is open."""

    def create(self, editor: Editor, description: str | None, extra: Any) -> str:
        """Adds an empty editgroup, and gives its ident."""

    def describe(self, editgroup: str, description: str | None, extra: Any) -> None: ...

    def submit(self, editgroup: str, submitted: bool) -> None: ...

    def count_edits(self, editgroup: str, file: File | None) -> tuple[int, bool]:
        """How many edits an editgroup holds, and whether one of them is of that file."""

    def last_edit(self, editgroup: str) -> str | None:
        """The id of its newest edit. With their number, that tells whether its edits changed."""

    def remove_edit(self, edit_id: str) -> None:
        """Takes an edit out of its editgroup. Its revision stays, as does a file that it made."""

    def drop(self, editgroup: str, edit_ids: Collection[str], reviewer: Editor, time: str) -> int:
        """Removes edits, with the rest of any merge that they are part of, and says how many."""

    def merges(self, editgroup: str) -> list[list[str]]:
        """The ids of the edits that together make, or take apart, each merge."""

    def select(
        self, editgroup: str, *, files: Collection[File] = (), types: tuple[str, str] | None = None
    ) -> list[str]:
        """The ids of its edits of some files, and of those that replace one type with another."""

    def conflicting(self, editgroup: str) -> list[str]:
        """The ids of its edits that are in conflict.

        Their files have changed since; or they create a file from a listing, and the catalog has
        gained a file with that digest since.
        """

    def accept_one(self, editgroup: str, reviewer: Editor) -> None:
        """Raises StaleError, and applies nothing, if one of its edits is in conflict."""

    def conflicts(self, editgroup: str, *, limit: int) -> tuple[int, list[tuple[Change, Change]]]:
        """How many edits are in conflict, and the first few, each with the change in its way."""

    def waiting_jobs(self, *, after: int, limit: int) -> list[int]:
        """The jobs with an editgroup that waits for review, oldest first."""

    def count_waiting(self, job: int) -> int: ...

    def tally(self, job: int, *, since: str) -> tuple[int, int, int, int] | None:
        """A job's editgroups: all, accepted, rejected, and accepted since a time.

        None for a job that was never under review.
        """


class Editgroups(Protocol):
    """Pages of editgroups, and the comments on them."""

    def changelog(
        self, *, before: int | None = None, after: int | None = None, limit: int
    ) -> list[Editgroup]:
        """Accepted editgroups: newest first from below an index, or oldest first from above one."""

    def of_editor(
        self, editor: Editor, *, before: str | None = None, period: Period = ALWAYS, limit: int
    ) -> list[Editgroup]:
        """An editor's editgroups in any state, from before one's ident or within a period."""

    def of_job(self, job: int, *, after: str | None, limit: int) -> list[Editgroup]:
        """A job's editgroups in any state, oldest first, from after one's ident."""

    def named(self, idents: Sequence[str]) -> list[Editgroup]:
        """Those that exist, in the order given."""

    def waiting(self, *, period: Period = ALWAYS, limit: int) -> list[Editgroup]:
        """Submitted editgroups that are still open: by submission in a period, else by creation."""

    def waiting_outside_jobs(self, *, after: str | None = None, limit: int) -> list[Editgroup]:
        """Those of them that no job made, oldest first, from after one's ident."""

    def sizes(self, editgroups: Sequence[Editgroup]) -> list[int]:
        """How many edits each has."""

    def annotate(
        self, editgroup: str, editor: Editor, comment: str | None, extra: Any = None
    ) -> Annotation:
        """The editgroup must exist."""

    def annotations_on(
        self, target: int | str, *, before: str | None = None, limit: int
    ) -> list[Annotation]:
        """On an editgroup, or on any of a job's: newest first, from before an annotation's id."""

    def annotations_by(
        self, editor: Editor, *, period: Period = ALWAYS, limit: int
    ) -> list[Annotation]: ...


class Accounts(Protocol):
    """Editors, and their tokens, of which only the hashes are stored."""

    def editors(self) -> list[Editor]: ...

    def get(self, ident: str) -> Editor | None: ...

    def named(self, name: str) -> Editor | None:
        """The editor with that name, in any letter case."""

    def add(self, editor: Editor) -> Editor: ...

    def rename(self, editor: Editor, name: str) -> None: ...

    def set_roles(self, editor: Editor, *, is_bot: bool | None, is_admin: bool | None) -> Editor:
        """None leaves a role as it is."""

    def issue_token(self, editor: Editor, expires: datetime | None = None) -> str: ...

    def bearer(self, token: str) -> Editor | None:
        """Whose token it is, or None if it is unknown, expired or revoked."""

    def expiry(self, token: str) -> str | None:
        """When a token ends, if it ever does."""

    def end_token(self, token: str) -> None: ...

    def revoke_tokens(self, editor: Editor) -> int:
        """Ends all of an editor's tokens, and says how many they were."""


class FullStore(Store, Protocol):
    @property
    def is_embedded(self) -> bool:
        """Whether a read is a call within this process, as against a trip to a database server."""

    @property
    def files(self) -> FullFiles: ...

    @property
    def history(self) -> FullHistory: ...

    @property
    def edits(self) -> FullEdits: ...

    @property
    def reviews(self) -> FullReviews: ...

    @property
    def locations(self) -> Locations: ...

    @property
    def audits(self) -> Audits: ...

    @property
    def writes(self) -> Writes: ...

    @property
    def editgroups(self) -> Editgroups: ...

    @property
    def accounts(self) -> Accounts: ...

    def reading(self) -> AbstractContextManager[object]:
        """Shows every read one moment of the catalog. Inside a transaction, it joins that."""

    def savepoint(self) -> AbstractContextManager[object]:
        """Within `writing`, a part that an exception rolls back by itself."""

    def status(self) -> Status: ...

    def files_by_type(self) -> Counter[str | None]:
        """The active ones, by their types as they are spelled."""

    def shrink_cache(self) -> None:
        """For a connection that will read each page once, which is quicker without a cache."""

    def totals(self, after: int, last: int, times: Sequence[str]) -> Totals:
        """Of the active files in a range of positions, at one moment. `times` go back from now."""

    @property
    def unreadable_row(self) -> str | None:
        """Names the first row whose text or JSON is damaged. It may read the whole catalog."""

    def faults(self, watch: Watcher) -> Generator[str]:
        """Checks the catalog's invariants, as of one moment, and says where each is broken."""

    def copy(self, destination: str, watch: Watcher) -> None:
        """Copies all of it, as it is at one moment, to a new file or an empty database."""
