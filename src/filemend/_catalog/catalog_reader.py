"""What anybody may ask a server. Each query reads a bounded part of the catalog."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from filemend._catalog.arguments import files_for
from filemend._catalog.file_search import (
    SECONDS_FOR_A_PAGE,
    FileCount,
    FilePage,
    count_of_files,
    page_of_files,
)
from filemend._catalog.roles import Role, require_role
from filemend._catalog.selected_files import with_volume_ids
from filemend._catalog.task_kinds import task_of
from filemend._catalog.verdict import health_of, is_quickly_counted
from filemend._engine.recipes import read_task
from filemend._engine.review import require_not_undone, require_waiting
from filemend._model.errors import (
    ConflictError,
    CredentialsError,
    NoEditgroupError,
    NoEditorError,
    NotFoundError,
)
from filemend._model.file import File, plain
from filemend._model.fixity import INTACT, Audit
from filemend._model.health import Health
from filemend._model.history import Change, Editgroup, Editor, no_such_edit
from filemend._model.idents import parse_prefixed_ident
from filemend._model.job import FILL_MIRROR, PUSH_KINDS, REPLICATE, STOPPED, Job
from filemend._model.location import FAILED, Check, Location, identity
from filemend._model.selection import Selection
from filemend._query.conditions import parse_selection
from filemend._rules.type_correction import names_of, plain_type
from filemend._store.backends import open_store, require_sql
from filemend._store.interface import all_changes
from filemend._store.records import Period as Period
from filemend._store.records import StoredFile, StoredLocation
from filemend._tasks.undo import UndoPreview, check_undo, preview_undo

_NUMBERED = re.compile(r"(job|audit|)\s*#?([0-9]{1,15})")
_CLASHES_EXPLAINED = 10
_EDITS_AT_A_TIME = 1000


class FatcatEdit(Struct, frozen=True):
    """An edit, with the revisions that Fatcat names in it. A redirect borrows its target's."""

    change: Change
    revision: str | None
    prev_revision: str | None


class Conflict(Struct, frozen=True):
    """Why an editgroup that waits cannot be accepted."""

    editgroup: Editgroup
    # How many of its edits are in conflict.
    files: int
    # The first few of those edits, each with the newer change that is in its way.
    clashes: list[tuple[Change, Change]]
    # The ids of the editgroup's edits that are part of a merge.
    in_merges: set[str]

    @property
    def repeated(self) -> set[str]:
        """The ids of those of the first few edits that the newer change has made as well."""
        return {own.edit_id for own, newer in self.clashes if _has_made(newer, own)}


class Contents(Struct, frozen=True):
    """Enough to tell whether an editgroup's edits have changed: a new edit is always the last."""

    edits: int
    last_edit: str | None


class Proposal(Struct, frozen=True):
    """What is decided as one: an edit, or the edits of a merge."""

    changes: list[Change]
    # A page may hold only some of a merge.
    size: int


class ReviewTally(Struct, frozen=True):
    """The editgroups of a job that was submitted for review."""

    editgroups: int
    accepted: int
    rejected: int
    # Accepted since the job last changed its state.
    lately: int

    @property
    def waiting(self) -> int:
        return self.editgroups - self.accepted - self.rejected


class CatalogReader:
    """One connection to a catalog on SQLite or PostgreSQL, for one thread at a time.

    A simple query goes to a part of the store, such as `jobs`. Only an `Editing` writes to those.
    Idents and ids must be well formed. `after` and `before` are the key of the last item of the
    previous page.
    """

    def __init__(self, location: str) -> None:
        self.store = store = require_sql(open_store(location), "`serve`")
        self.files, self.locations, self.history = store.files, store.locations, store.history
        self.editgroups, self.reviews, self.jobs = store.editgroups, store.reviews, store.jobs
        self.audits, self.accounts = store.audits, store.accounts
        self.written_copies = store.written_copies

    def record_named(self, text: str) -> Editgroup | Editor | Job | Audit | None:
        """What a person means by an ident, an editor's name, `2`, `Job 2` or `audit #2`."""
        if ident := parse_prefixed_ident(text, "editor", "editgroup"):
            return self.history.editgroup(ident) or self.accounts.get(ident)
        if numbered := _NUMBERED.fullmatch(text.lower()):
            read = self.recorded_audit if numbered[1] == "audit" else self.jobs.get
            with suppress(NotFoundError):
                return read(int(numbered[2]))
        return self.accounts.named(text)

    # Files

    def commonest_types(self, limit: int) -> list[tuple[str, int]]:
        """Each with as many files as `mimetype=` selects, and as it is most often spelled."""
        names: dict[frozenset[str], str] = {}
        files: Counter[str] = Counter()
        for mimetype, count in self.store.files_by_type().most_common():
            if name := plain_type(mimetype):
                files[names.setdefault(names_of(name), name)] += count
            elif mimetype:
                files[mimetype] += count
        return files.most_common(limit)

    def files_page(
        self, where: Sequence[str], text: str = "", *, after: int | None = None, limit: int
    ) -> FilePage:
        """The next active files that meet some conditions, none of which may read a file."""
        selection = self._selection(where)
        with self.store.reading():
            return page_of_files(self.store, selection, text, after or 0, limit, SECONDS_FOR_A_PAGE)

    def count_files(self, where: Sequence[str], text: str, seconds: float) -> FileCount:
        selection = self._selection(where)
        with self.store.reading():
            return count_of_files(self.store, selection, text, seconds)

    def _selection(self, where: Sequence[str]) -> Selection:
        return with_volume_ids(self.store, parse_selection(where, reads_files=False))

    def file_with_locations(self, key: str) -> tuple[File, list[Location]]:
        """The file with an ident, in any state, or the first active one with a digest."""
        file = files_for(self.store, key)[0]
        assert isinstance(file, StoredFile)
        return plain(file), list(self.locations.of_files([file.position]).get(file.position, ()))

    def last_intact(self, locations: Sequence[Location]) -> list[Check]:
        """For those of one file's locations that failed their last check: the last they passed."""
        failed = [
            one for one in locations if isinstance(one, StoredLocation) and one.result in FAILED
        ]
        checks = self.audits.checks([failed[0].file]).get(failed[0].file, []) if failed else []
        passed = {identity(one.location): one for one in reversed(checks) if one.result == INTACT}
        return [passed[identity(one)] for one in failed if identity(one) in passed]

    def resolved_file(self, ident: str) -> File | None:
        """The file in any state. A redirect shows its target's revision and content."""
        file = self.files.look_up("ident", ident)
        if file is None or file.redirect is None:
            return file
        with self.store.reading():
            file = self.files.get([ident])[ident]
            if file.redirect is None:
                return file
            target = self.files.get([file.redirect])[file.redirect]
        return replace(target, ident=ident, state="redirect", redirect=file.redirect)

    def redirects_to(self, ident: str) -> list[str]:
        return [file.ident for file in self.files.redirects_to([ident]).get(ident, ())]

    # Edits

    def edit(self, edit_id: str) -> Change:
        if change := self.history.edit(edit_id):
            return change
        raise no_such_edit(edit_id)

    def edits_of_job(
        self,
        job: int,
        field: str | None,
        types: tuple[str, str] | None,
        after: str | None,
        limit: int,
    ) -> tuple[list[Change], str | None]:
        """Stops after a moment, however few have matched, and then gives the id to go on after."""
        deadline = time.monotonic() + SECONDS_FOR_A_PAGE
        return self.history.search_job(job, field, types, after, limit, deadline=deadline)

    def all_edits_in(self, editgroup: str) -> Iterator[Change]:
        return all_changes(
            lambda after, limit: self.history.of_editgroup(editgroup, after=after, limit=limit)
        )

    def as_in_fatcat(self, changes: Iterable[Change]) -> Iterator[FatcatEdit]:
        rest = iter(changes)
        while some := list(islice(rest, _EDITS_AT_A_TIME)):
            targets = [(_redirect_target(change), change.edit_id) for change in some]
            borrowed = self.history.revisions_before([one for one in targets if one[0]])
            for change, target in zip(some, targets, strict=True):
                revision = change.after.revision
                previous = change.before.revision if change.before else None
                if change.after.redirect:
                    revision = borrowed.get(target)
                elif target[0]:
                    previous = borrowed.get(target)
                yield FatcatEdit(change, revision, previous)

    # Editgroups

    def editgroup(self, ident: str) -> Editgroup:
        if editgroup := self.history.editgroup(ident):
            return editgroup
        raise NoEditgroupError(f"There is no editgroup {ident}.")

    # Review

    def waiting_in_job(self, job: int, *, after: str | None = None, limit: int) -> list[Editgroup]:
        idents = self.reviews.waiting(job, after=after, limit=limit)
        return self.editgroups.named(idents)

    def waiting_jobs(self, *, after: int | None = None, limit: int) -> list[Job]:
        return list(map(self.jobs.get, self.reviews.waiting_jobs(after=after or 0, limit=limit)))

    def tally(self, job: Job) -> ReviewTally | None:
        """None for a job that was never under review."""
        assert job.id is not None
        counts = self.reviews.tally(job.id, since=job.updated)
        return ReviewTally(*counts) if counts else None

    def contents(self, editgroup: str) -> Contents:
        with self.store.reading():
            edits, _ = self.reviews.count_edits(editgroup, None)
            return Contents(edits, self.reviews.last_edit(editgroup))

    def proposals(self, changes: Sequence[Change]) -> list[Proposal]:
        editgroups = {change.editgroup.ident for change in changes}
        merges = [merge for ident in editgroups for merge in self.reviews.merges(ident)]
        merge_of = {edit_id: merge for merge in merges for edit_id in merge}
        found: dict[str, Proposal] = {}
        for change in changes:
            merge = merge_of.get(change.edit_id, [change.edit_id])
            found.setdefault(merge[0], Proposal([], len(merge))).changes.append(change)
        return list(found.values())

    def conflict_in(self, editgroup: Editgroup) -> Conflict | None:
        if editgroup.accepted or editgroup.rejected:
            return None
        files, clashes = self.reviews.conflicts(editgroup.ident, limit=_CLASHES_EXPLAINED)
        if not files:
            return None
        in_merges = set[str]().union(*self.reviews.merges(editgroup.ident))
        return Conflict(editgroup, files, clashes, in_merges)

    # Jobs

    def has_come_to_review(self, job: int) -> bool:
        """Whether `accept` has begun on it."""
        return self.jobs.checkpoint(job).has_come_to_review

    def in_order_of_effect(self, jobs: Iterable[Job]) -> list[Job]:
        """Those that have taken effect, by the last of their editgroups to be accepted."""
        indexed = {self.history.last_changelog_index(job.id or 0): job for job in jobs}
        return [indexed[index] for index in sorted(filter(None, indexed))]

    # What the actions check before they act. A page asks the same before it shows their buttons.

    def check_review(self, job: int) -> None:
        require_waiting(self.jobs.get(job))

    def check_decision(self, editgroup: Editgroup) -> Job | None:
        """Gives its job, if it has one."""
        if editgroup.job is None:
            return None
        require_not_undone(job := self.jobs.get(editgroup.job))
        if job.state != "submitted":
            raise ConflictError(
                f"Editgroup {editgroup.ident} belongs to job {job.id}, which does not wait for "
                f"review: it is {job.state}."
            )
        return job

    def check_resume(self, number: int) -> None:
        job, checkpoint = self.jobs.get(number), self.jobs.checkpoint(number)
        if job.state not in STOPPED:
            raise ConflictError(f"Job {number} is {job.state}, so there is nothing to resume.")
        require_not_undone(job)
        self._refuse_writing("resume", number, (*PUSH_KINDS, REPLICATE, FILL_MIRROR))
        if not checkpoint.has_come_to_review:
            task = read_task(self.store, number, task_of(job.kind))
            if checkpoint.phase == "stage" and not task.can_stage_again():
                raise ConflictError(
                    f"Job {number} stopped before it had read all of its input, which cannot be "
                    "read twice. It has changed nothing. Run its command again."
                )

    def check_undo(self, target: int | str) -> None:
        self._refuse_writing("undo", target, PUSH_KINDS)
        check_undo(self.store, target)

    def preview_undo(self, target: int | str) -> UndoPreview:
        self._refuse_writing("undo", target, PUSH_KINDS)
        return preview_undo(self.store, target)

    def _refuse_writing(self, command: str, target: int | str, kinds: Sequence[str]) -> None:
        if isinstance(target, int) and self.jobs.get(target).kind in kinds:
            raise ConflictError(
                f"Job {target} writes outside the catalog, which a server never does. "
                f"Run `filemend {command} {target}`."
            )

    # Health

    def is_quickly_counted(self) -> bool:
        """Whether a page can wait for `report`."""
        return is_quickly_counted(self.store)

    def health(self) -> Health:
        """It may wait some seconds for a volume that does not answer."""
        return health_of(self.store, None, None)

    def mirrors(self) -> dict[str, list[str]]:
        """By the name of each loaded volume that is not a mirror, those of its mirrors."""
        found: dict[str, list[str]] = {one.name: [] for one in self.store.volumes.loaded()}
        for original, mirror in self.store.mirrors.pairs():
            found.setdefault(original.name, []).append(mirror.name)
            found.pop(mirror.name, None)
        return found

    def recorded_audit(self, audit: int) -> Audit:
        for found in self.audits.page(before=audit + 1, limit=1):
            if found.id == audit:
                return found
        raise NotFoundError(f"There is no audit {audit}.")

    # Accounts

    def editor(self, ident: str) -> Editor:
        if editor := self.accounts.get(ident):
            return editor
        raise NoEditorError(f"There is no editor {ident}.")

    def authorize(self, token: str, role: Role) -> Editor:
        """The editor of a token, who must have the role."""
        editor = self.accounts.bearer(token)
        if editor is None:
            raise CredentialsError(
                "The token is unknown, expired or revoked. "
                "`filemend editor token` issues a new one."
            )
        require_role(editor, role)
        return editor


def _has_made(newer: Change, own: Change) -> bool:
    def places(change: Change) -> list[set[object]]:
        return [
            set(map(identity, one)) for one in (change.added_locations, change.removed_locations)
        ]

    has_values = all(getattr(newer.after, name) == new for name, (_, new) in own.diff.items())
    return has_values and all(map(set.issubset, places(own), places(newer)))


def _redirect_target(change: Change) -> str:
    """The target of the redirect that an edit makes or deletes, if it does either."""
    deleted = change.before if change.after.state == "deleted" else None
    return change.after.redirect or (deleted and deleted.redirect) or ""
