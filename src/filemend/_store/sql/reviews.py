"""Editgroups while they are open: filled, submitted, and then accepted or rejected."""

from collections.abc import Collection, Sequence
from itertools import groupby
from typing import Any

from filemend._model.digests import ALGORITHMS
from filemend._model.file import File, field_bit
from filemend._model.history import Change, Editor, now
from filemend._model.job import Decision
from filemend._model.observation import Observation
from filemend._model.table import Table
from filemend._rules.observation_rules import digests_in, matches
from filemend._store.interface import Reviews, StaleError
from filemend._store.records import StoredFile
from filemend._store.sql.accounts import SqlAccounts
from filemend._store.sql.database import Database, next_id, statements
from filemend._store.sql.derived_ids import Ids
from filemend._store.sql.edit_history import SqlHistory
from filemend._store.sql.editgroups import SqlEditgroups, encode_extra
from filemend._store.sql.edits import SqlEdits
from filemend._store.sql.files import SqlFiles

_SQL = statements(__file__)

_DECISIONS_LISTED = 100


class SqlReviews(Reviews):
    """Change an editgroup within `writing`, after checking that it is open."""

    def __init__(
        self,
        db: Database,
        ids: Ids,
        accounts: SqlAccounts,
        files: SqlFiles,
        editgroups: SqlEditgroups,
        edits: SqlEdits,
        history: SqlHistory,
    ) -> None:
        self._db = db
        self._ids = ids
        self._accounts = accounts
        self._files = files
        self._editgroups = editgroups
        self._edits = edits
        self._history = history

    def waiting(self, job_id: int, *, after: str | None = None, limit: int) -> list[str]:
        start = self._editgroups.number(after) if after else 0
        rows = self._db.rows(_SQL["waiting"], job=job_id, after=start, limit=limit)
        return [self._editgroups.ident(number) for (number,) in rows]

    def waiting_jobs(self, *, after: int, limit: int) -> list[int]:
        """The jobs with an editgroup that waits for review, oldest first."""
        return [job for (job,) in self._db.rows(_SQL["waiting_jobs"], after=after, limit=limit)]

    def count_waiting(self, job: int) -> int:
        return int(self._db.rows(_SQL["count_waiting"], job=job)[0][0])

    def tally(self, job: int, *, since: str) -> tuple[int, int, int, int] | None:
        """A job's editgroups: all, accepted, rejected, and accepted since a time.

        None for a job that was never under review.
        """
        if not self._editgroups.was_submitted(job):
            return None
        return self._db.rows(_SQL["tally"], job=job, since=since)[0]

    def conflicts(self, editgroup: str, *, limit: int) -> tuple[int, list[tuple[Change, Change]]]:
        """How many edits are in conflict, and the first few, each with the change in its way."""
        with self._db.reading():
            rows = self._conflicts(self._editgroups.number(editgroup))
            if not rows:
                return 0, []
            edits = self._history.numbered([edit for edit, _ in rows[:limit]])
            newest = self._history.numbered([head for _, head in rows[:limit]])
        return len(rows), list(zip(edits, newest, strict=True))

    def conflicting(self, editgroup: str) -> list[str]:
        """The ids of its edits that are in conflict.

        Their files have changed since; or they create a file from a listing, and the catalog has
        gained a file with that digest since.
        """
        rows = self._conflicts(self._editgroups.number(editgroup))
        return [self._ids.edits.uuid(edit) for edit, _ in rows]

    def select(
        self, editgroup: str, *, files: Collection[File] = (), types: tuple[str, str] | None = None
    ) -> list[str]:
        """The ids of its edits of some files, and of those that replace one type with another."""
        old, new = types or ("", "")
        rows = self._db.rows(
            _SQL["select"],
            editgroup=self._editgroups.number(editgroup),
            files=[file.position for file in files if isinstance(file, StoredFile)],
            old=old,
            new=new,
        )
        return [self._ids.edits.uuid(edit) for (edit,) in rows]

    def merges(self, editgroup: str) -> list[list[str]]:
        """The ids of the edits that together make, or take apart, each merge."""
        number = self._editgroups.number(editgroup)
        rows = sorted(self._db.rows(_SQL["links"], editgroup=number, bit=field_bit("redirect")))
        # The files that redirects tie together share one set.
        tied: dict[int, set[int]] = {}
        for _, file, *targets in rows:
            for target in filter(None, targets):
                smaller, larger = sorted((tied.setdefault(n, {n}) for n in (file, target)), key=len)
                if smaller is not larger:
                    larger |= smaller
                    tied |= dict.fromkeys(smaller, larger)
        merges: dict[int, list[str]] = {}
        for edit, file, *_ in rows:
            if file in tied:
                merges.setdefault(id(tied[file]), []).append(self._ids.edits.uuid(edit))
        return [edits for edits in merges.values() if len(edits) > 1]

    def with_merges(self, editgroup: str, edit_ids: Collection[str]) -> set[str]:
        """Some of its edits, and the rest of any merge that they are part of."""
        chosen = set(edit_ids)
        return chosen.union(*(one for one in self.merges(editgroup) if not chosen.isdisjoint(one)))

    def split(self, editgroup: str, edit_ids: Collection[str]) -> str:
        """Parts some edits of a waiting editgroup from its others. Gives the group that has them.

        The side with its first edit keeps its ident, so a job still starts in its first editgroup.
        """
        number, chosen = (
            self._editgroups.number(editgroup),
            set(map(self._ids.edits.number_of_uuid, edit_ids)),
        )
        rows = sorted(self._db.rows(_SQL["spanned_edits"], editgroup=number))
        sides = {edit: edit in chosen for edit, _, _, is_kept in rows if is_kept}
        if all(sides.values()):
            return editgroup
        new, staying = next_id(self._db, "editgroup"), next(iter(sides.values()))
        leaving = {edit for edit, side in sides.items() if side != staying}
        spans = []
        for (_, changed, leaves), run in groupby(
            rows, lambda row: (row[1], row[2], row[0] in leaving)
        ):
            edits = [edit for edit, *_ in run]
            spans.append((edits[0], edits[-1], new if leaves else number, changed))
        self._db.run(_SQL["create_like"], id=new, editgroup=number, now=now())
        self._db.run(_SQL["move_edits"], ids=sorted(leaving), editgroup=new)
        self._db.run(_SQL["forget_spans"], editgroup=number)
        self._db.insert("span", ("first_edit", "last_edit", "editgroup", "changed"), spans)
        return editgroup if staying else self._editgroups.ident(new)

    def pairs(self, job: int) -> dict[tuple[str, str], dict[str, int]]:
        """For each pair of types that a job replaces: its edits by what review has made of them."""
        found: dict[tuple[str, str], dict[str, int]] = {}
        for old, new, state, edits in self._db.rows(
            _SQL["pairs"], job=job, bit=field_bit("mimetype")
        ):
            found.setdefault((old, new), {})[state] = edits
        return found

    def accept(self, editgroups: Sequence[str], reviewer: Editor) -> dict[str, str]:
        refusals = {}
        with self._db.writing():
            for ident in editgroups:
                if not self._db.rows(_SQL["is_open"], id=self._editgroups.number(ident)):
                    refusals[ident] = "it has been accepted or rejected already"
                    continue
                try:
                    self.accept_one(ident, reviewer)
                except StaleError as error:
                    refusals[ident] = str(error)
        return refusals

    def accept_one(self, editgroup: str, reviewer: Editor) -> None:
        """Raises StaleError, and applies nothing, if one of its edits is in conflict."""
        number = self._editgroups.number(editgroup)
        for _, head in self._duplicates(number):
            duplicate = self._history.numbered([head])[0].after.ident
            raise StaleError(f"it would duplicate file {duplicate}, which has been added since")
        self._edits.accept(number)
        self._record("accepted", reviewer, now(), [(number, None, None)])

    def reject(self, editgroups: Sequence[str], reviewer: Editor, undo: int | None = None) -> int:
        numbers, time = list(map(self._editgroups.number, editgroups)), now()
        with self._db.writing():
            closed = self._db.rows(_SQL["reject"], ids=numbers, now=time)
            self._record("rejected", reviewer, time, [(one, None, undo) for (one,) in closed])
        return len(closed)

    def drop(self, editgroup: str, edit_ids: Collection[str], reviewer: Editor, time: str) -> int:
        """Removes edits, with the rest of any merge that they are part of, and says how many."""
        chosen, number = self.with_merges(editgroup, edit_ids), self._editgroups.number(editgroup)
        edits = sorted(map(self._ids.edits.number_of_uuid, chosen))
        self._db.run(_SQL["remove_edits"], ids=edits)
        self._record("dropped", reviewer, time, [(number, edit, None) for edit in edits])
        return len(edits)

    def decisions(self, target: int | str) -> list[Decision]:
        if self._db.format_version() < 2:
            return []
        if isinstance(target, int):
            sql, number = _SQL["decisions"].format(column="job", each="created"), target
        else:
            sql = _SQL["decisions"].format(column="id", each="edit")
            number = self._editgroups.number(target)
        rows = self._db.rows(sql, target=number, limit=_DECISIONS_LISTED)
        return [
            Decision(
                action=action,
                editor=editor,
                time=time,
                count=count,
                file=file if count == 1 else None,
                undo=undo,
            )
            for action, editor, time, count, file, undo in reversed(rows)
        ]

    def create(self, editor: Editor, description: str | None, extra: Any) -> str:
        """Adds an empty editgroup, and gives its ident."""
        number = next_id(self._db, "editgroup")
        self._db.run(
            _SQL["create"],
            id=number,
            editor=self._accounts.number(editor),
            description=description,
            extra=encode_extra(extra),
            now=now(),
        )
        return self._ids.editgroups.ident(number)

    def describe(self, editgroup: str, description: str | None, extra: Any) -> None:
        number = self._editgroups.number(editgroup)
        self._db.run(
            _SQL["describe"], id=number, description=description, extra=encode_extra(extra)
        )

    def submit(self, editgroup: str, submitted: bool) -> None:
        self._db.run(
            _SQL["submit"], id=self._editgroups.number(editgroup), now=now() if submitted else None
        )

    def count_edits(self, editgroup: str, file: File | None) -> tuple[int, bool]:
        """How many edits an editgroup holds, and whether one of them is of that file."""
        ((edits, of_file),) = self._db.rows(
            _SQL["count_edits"],
            editgroup=self._editgroups.number(editgroup),
            file=file.position if isinstance(file, StoredFile) else 0,
        )
        return int(edits), bool(of_file)

    def last_edit(self, editgroup: str) -> str | None:
        """The id of its newest edit. With their number, that tells whether its edits changed."""
        ((edit,),) = self._db.rows(_SQL["last_edit"], editgroup=self._editgroups.number(editgroup))
        return self._ids.edits.uuid(edit) if edit else None

    def remove_edit(self, edit_id: str) -> None:
        """Takes an edit out of its editgroup. Its revision stays, as does a file that it made."""
        self._db.run(_SQL["remove_edits"], ids=[self._ids.edits.number_of_uuid(edit_id)])

    def _conflicts(self, editgroup: int) -> list[tuple[int, int]]:
        """Each edit that is in conflict, with the edit in its way."""
        moved_on: dict[int, int] = dict(self._db.rows(_SQL["moved_on"], editgroup=editgroup))
        return sorted((dict(self._duplicates(editgroup)) | moved_on).items())

    def _duplicates(self, editgroup: int) -> list[tuple[int, int]]:
        """A listing creates a file only if no file has its digest, so any that has it is newer."""
        edits = [edit for (edit,) in self._db.rows(_SQL["listed_files"], editgroup=editgroup)]
        if not edits:
            return []
        new = self._files.as_of(edits)
        digests = Table(Observation, len(new), {name: new[name] for name in ALGORITHMS})
        known = self._files.with_digests(digests_in(digests))
        return [
            (new["edit"][row], known["edit"][duplicate])
            for row, duplicate in zip(*matches(digests, known))
        ]

    def _record(
        self, action: str, reviewer: Editor, time: str, subjects: Sequence[tuple[Any, Any, Any]]
    ) -> None:
        """A subject is an editgroup, a dropped edit and an undo."""
        shared = self._accounts.number(reviewer), time, action
        numbered = enumerate(subjects, next_id(self._db, "decision"))
        columns = "id", "editor", "created", "action", "editgroup", "edit", "undo"
        if subjects:
            self._db.insert("decision", columns, [(id, *shared, *one) for id, one in numbered])
