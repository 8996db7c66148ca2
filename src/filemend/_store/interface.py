"""The small interface of a catalog, which a remote server can offer too. Calls take batches."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from operator import attrgetter
from pathlib import Path
from typing import Any, Protocol, TypeVar

from msgspec import Struct

from filemend._model.digests import ALGORITHMS, Algorithm, Digests, possible_digests
from filemend._model.errors import ConflictError
from filemend._model.file import File
from filemend._model.history import Change, EditBatch, Editgroup, Editor
from filemend._model.job import Checkpoint, Decision, FileWarning, Job, Reject, Reversal
from filemend._model.location import Location
from filemend._model.table import Table

T = TypeVar("T")


class StaleError(ConflictError):
    """A file is no longer at the revision that an edit was planned from. Plan it again."""


class Authorship(Struct, frozen=True):
    """What the editgroups of one commit say of themselves."""

    editor: Editor
    description: str | None
    extra: Any
    job: int | None
    # Leave them for review, and change no file yet.
    submit: bool


class Commit(Struct, frozen=True):
    """One step of a job: all of it is stored, or none."""

    # From `Edits.prepare`.
    batch: Any
    authorship: Authorship
    # The job and its checkpoint as they are once the batch is in.
    job: Job
    checkpoint: Checkpoint
    rejects: Sequence[Reject] = ()
    warnings: Sequence[FileWarning] = ()
    # For each file that was tried: its ident, the source, and the outcome.
    attempts: Sequence[tuple[str, str, str]] = ()
    # By the position of a file: locations that it has already, at which its bytes were read.
    read: Mapping[int, Sequence[Location]] = {}


class BackendTraits(Struct, frozen=True):
    """What a back end is like, for planning and for forecasts."""

    # Rows to plan and commit at a time.
    window: int
    # The most edits that an editgroup may hold.
    largest_editgroup: int
    # Whether worker processes may open the store, and plan while this one commits.
    plans_in_workers: bool
    # Time to commit an edit, as a multiple of the time to plan a row.
    write_ratio: float
    # The fields of a file that it has no place for.
    lacking_fields: tuple[str, ...] = ()


class Files(Protocol):
    def get(self, idents: Collection[str]) -> dict[str, File]:
        """The files that exist, in any state."""

    def with_digests(self, digests: Digests, *, brief: bool = False) -> Table[File]:
        """The active files that have one of the digests, and perhaps a few more.

        `brief` ones may come without their revision, release ids and extra, which an edit keeps.
        """

    def lacking_sha1(self, digests: Iterable[str]) -> Table[File]:
        """Those of them that lack a SHA-1. None of them, where it is too expensive to ask."""

    def may_hold(self, algorithm: Algorithm) -> bool:
        """False if no file has a digest of that algorithm."""

    def find(self, digest: str) -> list[File]:
        """The active files with a digest of any algorithm, in the order of their idents."""
        files = self.with_digests(possible_digests([digest])).records()
        found = (file for file in files if any(getattr(file, one) == digest for one in ALGORITHMS))
        return sorted(found, key=attrgetter("ident"))

    def redirects_to(self, idents: Collection[str]) -> dict[str, list[File]]:
        """The files that redirect to each of these."""


class History(Protocol):
    def of_files(self, idents: Collection[str]) -> dict[str, list[Change]]:
        """Each file's accepted edits, newest first."""

    def of_job(
        self,
        job: int,
        *,
        field: str | None = None,
        types: tuple[str, str] | None = None,
        after: str | None = None,
        limit: int,
    ) -> list[Change]:
        """A job's edits in order, from after an edit's id.

        They may be narrowed to those that change a field, or that replace one type with another.
        """

    def editgroup(self, ident: str) -> Editgroup | None: ...

    def accepted_editgroups(self, target: int | str) -> list[tuple[str, int]]:
        """The ident and size of each accepted editgroup of a job, in order; or of just that one."""

    def trails(self, target: int | str, editgroups: Sequence[str]) -> Iterator[list[Change]]:
        """For each edit in some of a target's editgroups, the history that an undo must check.

        That is the file's accepted edits, newest first, back at least to the target's first one.
        Evidence may be left out. A file that the target edited twice comes only with the later.
        """


class Edits(Protocol):
    def mark(self) -> Any:
        """The catalog's present moment. Take it before planning, and hand it to `prepare`."""

    def located(self, edits: EditBatch) -> EditBatch:
        """The edits with exactly the locations that they add and remove, for `encode`."""

    def encode(self, edits: EditBatch) -> Any:
        """Does the work on some edits that needs no lock."""

    def prepare(self, encoded: Sequence[Any], sizes: Sequence[int], mark: Any) -> Any:
        """Makes one batch of them, cut into editgroups of these sizes. It pickles."""

    def growth(self, batch: Any) -> int:
        """The bytes by which committing the batch is expected to grow the catalog."""

    def commit(self, commit: Commit) -> None:
        """Raises StaleError, and stores nothing, if the batch was planned from an outdated file."""

    def settle(self) -> None:
        """Finishes the housekeeping that commits have put off."""


class Reviews(Protocol):
    def waiting(self, job_id: int, *, after: str | None = None, limit: int) -> list[str]:
        """The job's editgroups that wait for review, in order."""

    def accept(self, editgroups: Sequence[str], reviewer: Editor) -> dict[str, str]:
        """Accepts those that are in no conflict, and says of each other one why not."""

    def reject(self, editgroups: Sequence[str], reviewer: Editor, undo: int | None = None) -> int:
        """Closes those that are open, perhaps in an undo's name, and says how many they were."""

    def decisions(self, target: int | str) -> list[Decision]:
        """The latest on a job or an editgroup, oldest first, where the back end records them."""


class Jobs(Protocol):
    def create(self, job: Job, recipe: str, *, final_undo: bool = False) -> Job:
        """Stores a new job, claimed by this store. A `final_undo` is of all of its target.

        Raises ConflictError for an undo that `require_undoable` refuses.
        """

    def claim(self, job_id: int) -> None:
        """Makes this store the job's only runner until `release`, or until the process ends."""

    def release(self, job_id: int) -> None: ...

    def get(self, job_id: int) -> Job: ...

    def page(
        self, *, before: int | None = None, editor: str | None = None, limit: int = ...
    ) -> list[Job]:
        """Jobs, or those of the editor with that name, newest first."""

    def accepted_edits(self, job: Job) -> int:
        """How many of its edits took effect, whether or not they were undone since."""

    def recipe(self, job_id: int) -> str: ...

    def checkpoint(self, job_id: int) -> Checkpoint:
        """Where to go on. A back end first settles any commit whose fate it does not know."""

    def save(self, job: Job, checkpoint: Checkpoint | None = None) -> None:
        """Raises ConflictError unless the checkpoint is the step after the stored one."""

    def forget(self, job_id: int) -> None:
        """Removes a job that has made no edit."""

    def reversal(self, target: int | str) -> Reversal | None:
        """How far a job or an editgroup has been undone. None if no undo has touched it."""

    def require_undoable(self, target: int | str) -> None:
        """Raises ConflictError if it is undone already, or another undo of it is pending."""

    def newest_undo(self, target: int | str) -> int | None:
        """The last job that set out to undo it, whatever came of that."""

    def rejects(
        self, job_id: int, *, outcome: str | None = None, after: int = 0, limit: int = ...
    ) -> dict[int, Reject]:
        """The rejects that were kept, by their rank in the order of subjects and lines."""

    def rejects_naming(self, ident: str, *, among: int, limit: int) -> list[tuple[int, Reject]]:
        """Those that name a file, among so many of the newest, each with its job."""

    def rejected_outcomes(self, job_id: int) -> set[str]: ...

    def warnings(
        self,
        job_id: int,
        *,
        kind: str | None = None,
        types: tuple[str, str] | None = None,
        after: int = 0,
        limit: int = ...,
    ) -> dict[int, FileWarning]:
        """All of a job's warnings, by a key to page with. `types` is a stored and an observed."""


class Store(Protocol):
    """One connection to a catalog, for one thread at a time."""

    @property
    def location(self) -> str:
        """What opens the catalog again. It may hold a password: never show or store it."""

    @property
    def work_dir(self) -> Path:
        """Where jobs keep their spools, unless they are told another place."""

    @property
    def traits(self) -> BackendTraits: ...

    @property
    def files(self) -> Files: ...

    @property
    def history(self) -> History: ...

    @property
    def edits(self) -> Edits: ...

    @property
    def reviews(self) -> Reviews: ...

    @property
    def jobs(self) -> Jobs: ...

    def writing(self) -> AbstractContextManager[object]:
        """A durable transaction that keeps other writers out, where the back end can.

        Inside another, it joins that one.
        """

    def editor_for(self, name: str | None, *, submit: bool, dry_run: bool) -> Editor:
        """The editor of a job, once it is sure that the editor may run it."""

    def identities(self) -> list[str]:
        """Names that tell this catalog from its copies. A file that is moved keeps one of them."""

    def size(self) -> int | None:
        """Bytes on disk, where the back end can tell."""

    def free_bytes(self) -> int | None: ...

    def completeness(self) -> tuple[int, int] | None:
        """How many active files there are and how many have a gap, where the back end can tell."""

    def close(self) -> None: ...


def from_pages(page: Callable[..., Mapping[int, T]]) -> Iterator[T]:
    """Every value, given what reads the next few by their ids, from `after` an id."""
    after = 0
    while some := page(after=after):
        yield from some.values()
        after = max(some)


def all_changes(
    page: Callable[[str | None, int], list[Change]], size: int = 1000
) -> Iterator[Change]:
    """Walks a list of edits, given what reads up to a number of them from after an edit's id."""
    after = None
    while True:
        some = page(after, size)
        yield from some
        if len(some) < size:
            return
        after = some[-1].edit_id
