"""The journal of jobs: what each was asked to do, how far it has come, and what it pushed."""

import os
import time
from collections.abc import Collection, Generator, Mapping, Sequence
from typing import Any, Protocol

from msgspec import json
from msgspec.structs import astuple, replace

from filemend._model.errors import ConflictError, NotFoundError
from filemend._model.history import now
from filemend._model.job import (
    Checkpoint,
    FileWarning,
    Job,
    JobState,
    Reject,
    Reversal,
    Write,
    WriteState,
    place_of,
    target_name,
)
from filemend._model.limits import KEPT_REJECT_TEXT, KEPT_REJECTS
from filemend._model.messages import printable
from filemend._model.outcomes import VOLUME_CHANGED, WAIVED, WRITTEN
from filemend._rules.undo_rules import Attempt, Reversals
from filemend._store.interface import Jobs
from filemend._store.sql.database import Database, Row, next_id, statements

_SQL = statements(__file__)

_LAST_ID = 2**31 - 1
# Whoever asks whether a job is running holds its lock for a moment, and so may a dying process.
_SECONDS_TO_WAIT_FOR_A_LOCK = 2

# A write may hold a whole manifest.
_WRITES_AT_A_TIME = 20


class JobEditgroups(Protocol):
    """What the journal must know of its jobs' editgroups, wherever those are kept."""

    def jobs_of(self, editgroups: Collection[str]) -> dict[str, int]:
        """The job of each that has one."""

    def accepted_edits(self, job: Job) -> int: ...


class SqlJobs(Jobs):
    def __init__(self, db: Database, editgroups: JobEditgroups) -> None:
        self._db = db
        self._editgroups = editgroups

    def create(self, job: Job, recipe: str, *, final_undo: bool = False) -> Job:
        target = None if job.undoes is None else str(job.undoes)
        with self._db.writing():
            if job.undoes is not None:
                self.require_undoable(job.undoes)
            job_id = next_id(self._db, "job")
            job = replace(job, id=job_id)
            self._db.run(
                _SQL["create"],
                id=job_id,
                kind=job.kind,
                state=job.state,
                editor=job.editor,
                undoes=target,
                is_final_undo=int(final_undo),
                report=_text(job),
                checkpoint=_text(Checkpoint()),
            )
            self._db.insert("recipe", ("job", "recipe"), [(job_id, recipe)])
            self.claim(job_id)
        return job

    def claim(self, job_id: int) -> None:
        deadline = time.monotonic() + _SECONDS_TO_WAIT_FOR_A_LOCK
        while not self._db.lock_job(job_id):
            if time.monotonic() > deadline:
                raise ConflictError(f"Job {job_id} is running in another process.")
            time.sleep(0.02)

    def release(self, job_id: int) -> None:
        self._db.unlock_job(job_id)

    def get(self, job_id: int) -> Job:
        jobs = self.page(before=job_id + 1, limit=1) if 0 < job_id < _LAST_ID else []
        if not jobs or jobs[0].id != job_id:
            raise NotFoundError(f"There is no job {job_id}. `filemend jobs` lists them.")
        return jobs[0]

    def page(
        self, *, before: int | None = None, editor: str | None = None, limit: int = _LAST_ID
    ) -> list[Job]:
        rows = self._db.rows(
            _SQL["page"], before=before or _LAST_ID, editor=editor or "", limit=limit
        )
        reversals = self._reversals([row[0] for row in rows])
        return [self._with_reversal(self._job(row), reversals.of(row[0])) for row in rows]

    def in_effect(self, job_ids: list[int]) -> set[int]:
        """Those that were neither undone nor rejected, and do not wait for review."""
        reversals, found = self._reversals(job_ids), set()
        for id, state in self._db.rows(_SQL["states"], ids=job_ids):
            reversal = reversals.of(id)
            is_accepted = state not in ("rejected", "submitted") or (reversal and reversal.closed)
            if is_accepted and not (reversal and reversal.state == "complete"):
                found.add(id)
        return found

    def accepted_edits(self, job: Job) -> int:
        return self._editgroups.accepted_edits(job)

    def recipe(self, job_id: int) -> str:
        return str(self._db.rows(_SQL["recipe"], id=job_id)[0][0])

    def checkpoint(self, job_id: int) -> Checkpoint:
        return self._stored_checkpoint(job_id)

    def save(self, job: Job, checkpoint: Checkpoint | None = None) -> None:
        with self._db.writing():
            if checkpoint and not self._db.run(
                _SQL["advance"], id=job.id, step=checkpoint.step, checkpoint=_text(checkpoint)
            ):
                raise ConflictError(f"Another process has taken over job {job.id}.")
            report = _text(replace(job, updated=now(), undone_by=None, reversal=None))
            self._db.run(_SQL["save"], id=job.id, state=job.state, report=report)

    def forget(self, job_id: int) -> None:
        with self._db.writing():
            # The journal of a remote catalog has only some of these.
            for table in {"reject", "recipe", "root", "volume_change"} & self._db.tables():
                self._db.run(f"DELETE FROM {table} WHERE job = :id", id=job_id)
            self._db.run("DELETE FROM job WHERE id = :id", id=job_id)

    def keep(self, job: Job, rejects: Sequence[Reject], warnings: Sequence[FileWarning]) -> None:
        if warnings:
            numbered = enumerate(map(astuple, warnings), next_id(self._db, "warning"))
            self._db.insert(
                "warning",
                ("id", "job", *FileWarning.__struct_fields__),
                [(id, job.id, *fields, _text(evidence)) for id, (*fields, evidence) in numbered],
            )
        for outcome in dict.fromkeys(one.outcome for one in rejects):
            self._keep_first(job, outcome, [one for one in rejects if one.outcome == outcome])

    def reversal(self, target: int | str) -> Reversal | None:
        return self._reversals([target]).of(target)

    def require_undoable(self, target: int | str) -> None:
        reversal = self.reversal(target)
        name = target_name(target).capitalize()
        if reversal and reversal.state == "complete" and reversal.closed:
            raise ConflictError(
                f"{name} has been undone already, by job {reversal.job}. That job can be undone."
            )
        if reversal and reversal.state == "pending":
            raise ConflictError(
                f"{name} is being undone already, by job {reversal.job}. "
                "Let that end, or resume, review or undo it."
            )

    def newest_undo(self, target: int | str) -> int | None:
        job: int | None = self._db.rows(_SQL["newest_undo"], target=str(target))[0][0]
        return job

    def rejects(
        self, job_id: int, *, outcome: str | None = None, after: int = 0, limit: int = _LAST_ID
    ) -> dict[int, Reject]:
        rows = self._db.rows(_SQL["rejects"], job=job_id, outcome=outcome or "")
        ordered = sorted(map(_reject, rows), key=place_of)
        return dict(enumerate(ordered[after : after + limit], after + 1))

    def rejects_naming(self, ident: str, *, among: int, limit: int) -> list[tuple[int, Reject]]:
        rows = self._db.rows(
            _SQL["rejects_naming"], ident=ident, mention=f"%{ident}%", among=among, limit=limit
        )
        return [(job, _reject(fields)) for job, *fields in rows]

    def rejected_outcomes(self, job_id: int) -> set[str]:
        return {outcome for (outcome,) in self._db.rows(_SQL["rejected_outcomes"], job=job_id)}

    def contradictions(self, positions: list[int]) -> dict[str, tuple[int, str | None, Any]]:
        """By ident, the job, the observed type and the evidence of the last such warning."""
        rows = sorted(self._db.rows(_SQL["contradictions"], ids=positions))
        return {ident: (job, seen, json.decode(text)) for _, ident, job, seen, text in rows}

    def warnings(
        self,
        job_id: int,
        *,
        kind: str | None = None,
        types: tuple[str, str] | None = None,
        after: int = 0,
        limit: int = _LAST_ID,
    ) -> dict[int, FileWarning]:
        old, new = types or ("", "")
        rows = self._db.rows(
            _SQL["warnings"],
            job=job_id,
            kind=kind or "",
            old=old,
            new=new,
            after=after,
            limit=limit,
        )
        return {
            id: FileWarning(
                kind=kind,
                ident=ident,
                stored_type=stored,
                observed_type=observed,
                evidence=json.decode(evidence),
            )
            for id, kind, ident, stored, observed, evidence in rows
        }

    def _keep_first(self, job: Job, outcome: str, rejects: list[Reject]) -> None:
        """Windows come in the order of hashes, so any of them may hold the input's first lines."""
        if job.counts.get(outcome, 0) > KEPT_REJECTS:
            stored = self._db.rows(_SQL["places_of_rejects"], job=job.id, outcome=outcome)
            ranked = sorted(
                [
                    *((subject, line, 0, id) for subject, line, id in stored),
                    *((_kept(one.subject), one.line or 0, 1, at) for at, one in enumerate(rejects)),
                ]
            )
            rejects = [rejects[at] for *_, is_new, at in ranked[:KEPT_REJECTS] if is_new]
            ousted = [id for *_, is_new, id in ranked[KEPT_REJECTS:] if not is_new]
            self._db.run(_SQL["forget_rejects"], ids=ousted)
        rows = [
            (id, job.id, outcome, one.line, *map(_kept, (one.reason, one.subject, one.text)))
            for id, one in enumerate(rejects, next_id(self._db, "reject"))
        ]
        columns = "id", "job", "outcome", "line", "reason", "subject", "text"
        self._db.insert("reject", columns, rows)

    def _job(self, row: Row) -> Job:
        job_id, report, editor = row
        job = json.decode(report, type=Job)
        if job.state in ("running", "accepting") and not self._db.job_is_locked(job_id):
            # It may have ended between our reading it and asking; if not, its process has died.
            for (fresh,) in self._db.rows(_SQL["report"], id=job_id):
                job = json.decode(fresh, type=Job)
            if job.state in ("running", "accepting"):
                job = replace(job, state="interrupted")
        # The editor may have been renamed since.
        return replace(job, editor=editor or job.editor)

    def _stored_checkpoint(self, job_id: int) -> Checkpoint:
        return json.decode(self._db.rows(_SQL["checkpoint"], id=job_id)[0][0], type=Checkpoint)

    def _has_planned_all(self, job_id: int) -> bool:
        return self._stored_checkpoint(job_id).phase not in ("stage", "apply")

    def _with_reversal(self, job: Job, reversal: Reversal | None) -> Job:
        """A job whose undo has closed it waits for nothing, even once that undo is undone."""
        assert job.id is not None
        state = job.state
        if reversal and reversal.state == "complete":
            state = "undone"
        elif reversal and reversal.closed:
            stopped: JobState = "failed" if job.error else "interrupted"
            state = "done" if self._has_planned_all(job.id) else stopped
        undone_by = None
        if reversal and reversal.state != "restored":
            undone_by = reversal.job if reversal.closed or reversal.state != "partial" else None
        return replace(job, state=state, undone_by=undone_by, reversal=reversal)

    def _reversals(self, targets: Sequence[int | str]) -> Reversals:
        """Reads the undos of these targets, then the undos of those, and so on."""
        undos = [(id, target_of(undoes)) for id, undoes in sorted(self._db.rows(_SQL["undos"]))]
        owners = self._editgroups.jobs_of({one for _, one in undos if isinstance(one, str)})
        by_target: dict[int | str | None, list[int]] = {}
        for id, target in undos:
            for name in target, owners.get(str(target)):
                by_target.setdefault(name, []).append(id)
        attempts: dict[int | str, list[Attempt]] = {}
        unread = [*targets, *filter(None, map(owners.get, map(str, targets)))]
        while unread:
            if (name := unread.pop()) not in attempts:
                attempts[name] = [self._attempt(id, name) for id in by_target.get(name, ())]
                unread += by_target.get(name, ())
        return Reversals(attempts, owners, self._final_edits)

    def _final_edits(self, job_id: int) -> int | None:
        job = json.decode(self._db.rows(_SQL["report"], id=job_id)[0][0], type=Job)
        return (self._editgroups.accepted_edits(job) or None) if job.state == "done" else None

    def _attempt(self, job_id: int, target: int | str) -> Attempt:
        ((*row, is_final),) = self._db.rows(_SQL["attempt"], id=job_id)
        job = self._job(tuple(row))
        others = sum(job.counts.get(name, 0) for name in (WRITTEN, VOLUME_CHANGED, WAIVED))
        return Attempt(
            job_id,
            job,
            bool(is_final) and job.undoes == target,
            self._has_planned_all(job_id),
            self._editgroups.accepted_edits(job) + others,
        )


def target_of(undoes: str | None) -> int | str | None:
    """The job's id or the editgroup's ident that the column `undoes` holds."""
    return int(undoes) if undoes and len(undoes) < 26 else undoes


def _text(value: object) -> str:
    return json.encode(value).decode()


def _kept(text: str) -> str:
    return printable(text[:KEPT_REJECT_TEXT].rstrip())


class SqlWrites:
    """What jobs write outside the catalog. A job numbers its own writes, in rising order."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def begin(self, job: int, writes: Mapping[int, Write]) -> None:
        """Records them durably, before they are made."""
        columns = "job", "number", "state", "target", "path", "before_write", "after_write"
        rows = [
            (job, number, "begun", one.target, os.fsencode(one.path), one.before, one.after)
            for number, one in writes.items()
        ]
        with self._db.writing():
            self._db.insert("outside_write", columns, rows)

    def end(self, job: int, number: int, state: WriteState, after: bytes) -> None:
        """Within `writing`."""
        self._db.run(_SQL["end_write"], job=job, number=number, state=state, after=after)

    def states(self, job: int, first: int) -> dict[int, WriteState]:
        """Of those that are recorded, from a number on."""
        return dict(self._db.rows(_SQL["write_states"], job=job, first=first))

    def of_job(self, job: int) -> Generator[Write]:
        """Those that were or may have been made, the last first, from one query."""
        for rows in self._db.stream(_SQL["writes"], _WRITES_AT_A_TIME, job=job):
            for target, path, before, after in rows:
                yield Write(target, os.fsdecode(path), before, after)


def _reject(row: Sequence[Any]) -> Reject:
    return Reject(**dict(zip(Reject.__struct_fields__, row)))
