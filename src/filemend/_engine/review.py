"""Accepts, rejects or drops what a submitted job has proposed."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from filemend._engine.recipes import remove_folder_of
from filemend._model.errors import ConflictError, FilemendError
from filemend._model.file import File
from filemend._model.history import Change, Editor, now
from filemend._model.job import AUDIT, STOPPED, Job, Review
from filemend._model.messages import Notice, Progress, Watcher, counted
from filemend._store.interface import Store
from filemend._store.sql.sql_store import SqlStore

_EDITS_IN_A_COMMIT = 20_000


def accept_job(store: Store, job_id: int, editor: str | None, watch: Watcher) -> Review:
    """Accepts the waiting editgroups in order. Those in conflict keep waiting."""
    with _under_review(store, job_id) as job:
        reviewer = store.editor_for(editor, submit=False, dry_run=False)
        checkpoint = store.jobs.checkpoint(job_id)
        # `resume` goes on in the reviewer's name.
        store.jobs.save(
            replace(job, state="accepting"),
            replace(checkpoint, step=checkpoint.step + 1, phase="review", reviewer=reviewer.name),
        )
        try:
            review = _accept_waiting(store, job, reviewer, watch)
            is_resumed = job.state == "accepting"
            conclude(store, job, has_accepted=bool(review.accepted) or is_resumed)
        except (FilemendError, KeyboardInterrupt):
            watch(
                Notice(message=f"Accepting has stopped. `filemend resume {job_id}` will finish it.")
            )
            raise
    return replace(review, consequences=store.jobs.get(job_id).notes[len(job.notes) :])


def reject_job(store: Store, job_id: int, editor: str | None) -> Review:
    """Closes the waiting editgroups permanently. Their edits stay on record, without effect."""
    with _under_review(store, job_id) as job, store.writing():
        reviewer = store.editor_for(editor, submit=True, dry_run=False)
        waiting = store.reviews.waiting(job_id, limit=job.editgroups)
        rejected = store.reviews.reject(waiting, reviewer)
        conclude(store, job, has_accepted=job.state == "accepting")
    return Review(rejected=rejected)


def drop_from_job(
    store: SqlStore,
    job_id: int,
    editor: str | None,
    files: Collection[File],
    types: tuple[str, str] | None,
    conflicts: bool,
) -> Review:
    """Drops the waiting edits of some files, those of a pair of types, and those in conflict."""
    with _under_review(store, job_id) as job, store.writing():
        reviewer = store.editor_for(editor, submit=True, dry_run=False)

        def chosen(editgroup: str) -> list[str]:
            edits = store.reviews.conflicting(editgroup) if conflicts else []
            if files or types:
                edits += store.reviews.select(editgroup, files=files, types=types)
            return edits

        review = drop_edits(
            store, job, store.reviews.waiting(job_id, limit=job.editgroups), chosen, reviewer
        )
        conclude(store, job, has_accepted=job.state == "accepting")
    return review


def accept_pair(
    store: SqlStore, job_id: int, reviewer: Editor, types: tuple[str, str]
) -> tuple[int, int]:
    """Accepts the edits that replace one type with another, and leaves the rest waiting.

    Says how many it has accepted, and how many of them keep waiting because they are in conflict.
    """
    accepted = left = 0
    with _under_review(store, job_id) as job, store.writing():
        reviews = store.reviews
        for editgroup in reviews.waiting(job_id, limit=job.editgroups):
            if not (chosen := reviews.select(editgroup, types=types)):
                continue
            blocked = reviews.with_merges(editgroup, reviews.conflicting(editgroup))
            free = set(chosen) - blocked
            own = free and reviews.split(editgroup, reviews.with_merges(editgroup, free))
            taken = len(free) if own and not reviews.accept([own], reviewer) else 0
            accepted, left = accepted + taken, left + len(chosen) - taken
        editgroups, *_ = reviews.tally(job_id, since=job.updated) or (job.editgroups,)
        conclude(store, replace(job, editgroups=editgroups), has_accepted=bool(accepted))
    return accepted, left


def drop_edits(
    store: SqlStore,
    job: Job,
    editgroups: Iterable[str],
    chosen: Callable[[str], list[str]],
    reviewer: Editor,
) -> Review:
    """With the edit of a file that a path leaves goes that of the file that gains it, and back."""
    assert job.id is not None
    dropped, rejected, time = 0, 0, now()
    while True:
        linked: set[str] = set()
        for editgroup in editgroups:
            if edits := chosen(editgroup):
                if job.kind == AUDIT:
                    linked.update(*(_counterparts(store.history.edit(one)) for one in edits))
                dropped += store.reviews.drop(editgroup, edits, reviewer, time)
                # A job's editgroup can gain no edit, so one without any waits for nothing.
                if not store.reviews.last_edit(editgroup):
                    rejected += store.reviews.reject([editgroup], reviewer)
        if not linked:
            return Review(rejected=rejected, dropped=dropped)
        editgroups = store.reviews.waiting(job.id, limit=job.editgroups)
        chosen = partial(store.reviews.select, files=store.files.get(linked).values())


def _counterparts(change: Change | None) -> list[str]:
    evidence = (change and change.evidence) or {}
    return [*evidence.get("replaces", ()), *evidence.get("replaced_by", ())]


def conclude(store: Store, job: Job, *, has_accepted: bool) -> None:
    """Gives a job that was submitted the state that its editgroups add up to."""
    if has_accepted:
        files, incomplete = store.completeness() or (None, None)
        notes = [*job.notes, *close_targets(store, job)]
        job = replace(job, files=files, incomplete=incomplete, notes=notes)
    assert job.id is not None
    if store.reviews.waiting(job.id, limit=1):
        store.jobs.save(replace(job, state="submitted"))
    elif store.history.accepted_editgroups(job.id):
        store.jobs.save(replace(job, state="done"))
    else:
        store.jobs.save(replace(job, state="rejected"))


def close_targets(store: Store, undo: Job) -> list[str]:
    """Clears away what waits for a job to go on, once an undo has ruled that out. Says what.

    The target may be an undo that was stopped before it could do the same for its own target.
    """
    notes = []
    while isinstance(number := undo.undoes, int):
        target = store.jobs.get(number)
        if not (target.reversal and target.reversal.closed):
            break
        if waiting := store.reviews.waiting(number, limit=target.editgroups):
            editor = store.editor_for(undo.editor, submit=False, dry_run=True)
            rejected = counted(store.reviews.reject(waiting, editor, undo.id), "waiting editgroup")
            notes.append(f"It has rejected {rejected} of job {number} permanently.")
        remove_folder_of(store, number)
        undo = target
    return notes


def require_waiting(job: Job) -> None:
    """Raises unless its editgroups can be decided now."""
    if job.state != "submitted":
        is_closed = job.reversal and job.reversal.closed
        unfinished = job.state in ("running", *STOPPED) and not is_closed
        what = f"unfinished. Run `filemend resume {job.id}`" if unfinished else job.state
        raise ConflictError(f"Job {job.id} does not wait for review: it is {what}.")
    require_not_undone(job)


def require_not_undone(job: Job) -> None:
    """Raises unless its undos still let the job go on, by review or by `resume`."""
    if job.reversal and job.reversal.state == "pending":
        raise ConflictError(f"Job {job.id} is being undone by job {job.reversal.job}.")
    if job.reversal and job.reversal.closed:
        raise ConflictError(
            f"Job {job.id} cannot go on, as it was undone before its end. Run its command again."
        )


def _accept_waiting(store: Store, job: Job, reviewer: Editor, watch: Watcher) -> Review:
    assert job.id is not None
    at_a_time = max(_EDITS_IN_A_COMMIT * job.editgroups // max(job.edits, 1), 1)
    accepted, last = 0, None
    skipped: dict[str, str] = {}
    while waiting := store.reviews.waiting(job.id, after=last, limit=at_a_time):
        refusals = store.reviews.accept(waiting, reviewer)
        for ident, reason in refusals.items():
            watch(Notice(message=f"Editgroup {ident} was skipped: {reason}."))
        skipped |= refusals
        accepted += len(waiting) - len(refusals)
        last = waiting[-1]
        watch(
            Progress(
                phase="accepting editgroups", done=accepted + len(skipped), total=job.editgroups
            )
        )
    return Review(accepted=accepted, skipped=skipped)


@contextmanager
def _under_review(store: Store, job_id: int) -> Iterator[Job]:
    store.jobs.get(job_id)
    store.jobs.claim(job_id)
    try:
        job = store.jobs.get(job_id)
        # With its lock in our hands, `accepting` is left from a process that has died.
        require_waiting(replace(job, state="submitted") if job.state == "accepting" else job)
        yield job
    finally:
        store.jobs.release(job_id)
