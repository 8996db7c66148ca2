"""Runs a job: stage, then plan and commit window after window, then finish.

Every step ends in a checkpoint that commits with the step's edits, and every step can be taken
again. So a job that is stopped at any moment goes on as if it had not been.
"""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from filemend._engine.dry_runs import dry_run
from filemend._engine.plans import Planned
from filemend._engine.recipes import keep_private, read_options, read_task, write_recipe
from filemend._engine.rejects import Rejects, check_rejects_file
from filemend._engine.review import accept_job, require_not_undone
from filemend._engine.task import Run, Task, Window, WindowPlanner, plan_windows
from filemend._engine.work_folders import make_folder, name_folder, remove_folder, share_folder
from filemend._model.credentials import without_credentials
from filemend._model.errors import (
    CatalogError,
    ConflictError,
    FilemendError,
    InputError,
    UsageError,
)
from filemend._model.history import now
from filemend._model.job import STOPPED, Checkpoint, Job, JobOptions, Reject, room_for
from filemend._model.messages import Notice, Progress, Watcher, byte_size, printable
from filemend._model.program import NAME, VERSION
from filemend._store.backends import require_sql
from filemend._store.interface import Authorship, Commit, StaleError, Store

# A back end that cannot keep other writers out may lose the race for a file this many times.
_REPLANS = 8


def run_job(store: Store, task: Task[Any], options: JobOptions, watch: Watcher) -> Job:
    options = _with_absolute_paths(options)
    check_rejects_file(options, [store.location, *task.input_paths()])
    if task.needs_sql:
        require_sql(store, f"`{task.kind}`")
    task.check(store)
    folder = name_folder(store, options)
    recipe, private = write_recipe(store, task, options, folder)
    editor = store.editor_for(options.editor, submit=options.submit, dry_run=options.dry_run)
    job = Job(
        kind=task.kind,
        state="running",
        editor=editor.name,
        description=without_credentials(options.description or task.description()),
        created=now(),
        updated=now(),
        undoes=task.undoes(),
        counts={"total": 0},
        bytes_before=store.size(),
    )
    if options.dry_run:
        return dry_run(store, task, options, job, watch)
    job = store.jobs.create(job, recipe, final_undo=options.limit is None)
    assert job.id is not None
    try:
        run = Run(store, options, job.id, folder, watch)
        return _Runner(run, task, job, Checkpoint(), private).run()
    finally:
        store.jobs.release(job.id)


def resume_job(store: Store, job_id: int, kind: type[Task[Any]], watch: Watcher) -> Job:
    """Finishes a job. One that has ended is given back as it is."""
    store.jobs.claim(job_id)
    try:
        checkpoint = store.jobs.checkpoint(job_id)
        job = store.jobs.get(job_id)
        if job.state not in ("running", "accepting", *STOPPED):
            watch(Notice(message=f"Job {job_id} is {job.state}. There is nothing to resume."))
            return job
        require_not_undone(job)
        if not checkpoint.has_come_to_review:
            task, (options, folder) = read_task(store, job_id, kind), read_options(store, job_id)
            run = Run(store, options, job_id, folder, watch)
            run.is_resumed = True
            return _Runner(run, task, job, checkpoint).run()
    finally:
        store.jobs.release(job_id)
    accept_job(store, job_id, checkpoint.reviewer, watch)
    return store.jobs.get(job_id)


class _Runner:
    def __init__(
        self,
        run: Run[Store],
        task: Task[Any],
        job: Job,
        checkpoint: Checkpoint,
        private: str | None = None,
    ) -> None:
        assert job.id is not None
        self._id = job.id
        self._run = run
        self._store = run.store
        self._task = task
        self._private = private
        self._job = replace(job, state="running", error=None)
        self._checkpoint = checkpoint
        self._rejects = Rejects(run, task)
        self._clock = time.monotonic()
        run.staged = checkpoint.staged
        run.save_staged = lambda: self._save(staged=run.staged)

    def run(self) -> Job:
        phases = {"stage": self._stage, "apply": self._apply, "finish": self._finish}
        try:
            if self._run.is_resumed:
                self._store.jobs.save(self._job)
            make_folder(self._store, self._run.folder)
            if self._private:
                keep_private(self._run.folder, self._private)
            while self._checkpoint.phase in phases:
                phases[self._checkpoint.phase]()
            self._run.workers.close()
            return self._end()
        except BaseException as error:
            self._run.workers.close()
            with suppress(FilemendError):
                self._run.closing.close()
            with suppress(FilemendError):
                self._stop(error)
            raise

    def _stage(self) -> None:
        if self._run.is_resumed and not self._task.can_stage_again():
            raise InputError(
                f"Job {self._id} was stopped before it had read all of its pipe, and had changed "
                "nothing. Run its command again."
            )
        work = self._task.stage(run := self._run)
        self._job = replace(
            self._job, total=work.total, notes=run.notes, empty_inputs=run.empty_inputs
        )
        self._save(phase="apply", staged=self._run.staged)

    def _apply(self) -> None:
        run, options = self._run, self._run.options
        authorship = Authorship(
            self._store.editor_for(self._job.editor, submit=options.submit, dry_run=False),
            self._job.description,
            {"agent": NAME, "version": VERSION, "job": self._id},
            self._id,
            options.submit,
        )
        started, rows = time.monotonic(), 0
        run.watch(Progress(phase="applying", done=self._job.done, total=self._job.total))
        planner, windows = plan_windows(run, self._task, self._checkpoint.cursor)
        for window, planned in windows:
            if not rows:
                _require_room(self._store, self._job, window, planned)
            rows += max(planned.rows, 1)
            if options.rate:
                time.sleep(max(started + rows / options.rate - time.monotonic(), 0))
            committed = self._commit_or_replan(window, planned, planner, authorship)
            self._rejects.report(committed.rejects)
            run.watch(Progress(phase="applying", done=self._job.done, total=self._job.total))
        with self._store.writing():
            if outcomes := self._task.conclude(run):
                total = self._job.counts["total"] + sum(outcomes.values())
                self._job = replace(
                    self._job, counts=self._job.counts | outcomes | {"total": total}
                )
            self._save(phase="finish")

    def _commit_or_replan(
        self, window: Window, planned: Planned, planner: WindowPlanner[Any], authorship: Authorship
    ) -> Planned:
        with suppress(StaleError):
            self._job, self._checkpoint = self._commit(window, planned, authorship)
            return planned
        for _ in range(_REPLANS):
            with suppress(StaleError):
                with self._store.writing():
                    planned = planner(self._store, window)
                    committed = self._commit(window, planned, authorship)
                self._job, self._checkpoint = committed
                return planned
        raise ConflictError("Others keep changing the files of this job as it plans their edits.")

    def _commit(
        self, window: Window, planned: Planned, authorship: Authorship
    ) -> tuple[Job, Checkpoint]:
        self._charge_time()
        job = planned.added_to(self._job, window.size)
        checkpoint = self._next(
            cursor=window.cursor,
            rejects_bytes=self._rejects.append(planned.rejects, self._checkpoint.rejects_bytes),
        )
        commit = Commit(
            planned.batch,
            authorship,
            job,
            checkpoint,
            list(map(_to_store, planned.rejects)),
            planned.warnings,
            planned.attempts,
            planned.read,
        )
        if window.with_commit:
            with self._store.writing():
                self._store.edits.commit(commit)
                window.with_commit()
        else:
            self._store.edits.commit(commit)
        return job, checkpoint

    def _finish(self) -> None:
        self._run.workers.close()
        self._run.watch(Progress(phase="indexing", done=0))
        self._store.edits.settle()
        self._rejects.publish(self._checkpoint.rejects_bytes)
        self._run.notes = list(self._job.notes)
        self._task.finish(self._run)
        self._job = replace(
            self._job, notes=self._run.notes, mirror_findings=self._run.mirror_findings
        )
        self._save(phase="clean")

    def _end(self) -> Job:
        remove_folder(self._store, self._run.folder)
        self._charge_time()
        files, incomplete = self._store.completeness() or (None, None)
        waits = self._run.options.submit and self._job.editgroups
        self._store.jobs.save(
            replace(
                self._job,
                state="submitted" if waits else "done",
                done=self._job.total or self._job.done,
                bytes_after=self._store.size(),
                files=files,
                incomplete=incomplete,
            )
        )
        return self._store.jobs.get(self._id)

    def _stop(self, error: BaseException) -> None:
        """Leaves a job that can be resumed, or no trace of one that cannot and has done nothing."""
        is_staging = self._has_staged_nothing()
        if is_staging:
            remove_folder(self._store, self._run.folder)
        is_refused = isinstance(error, InputError | UsageError) and not self._run.is_resumed
        if is_staging and (is_refused or self._private or not self._task.can_stage_again()):
            self._store.jobs.forget(self._id)
            if not isinstance(error, FilemendError):
                self._run.watch(
                    Notice(message="Stopped while reading the input. Nothing was changed.")
                )
            return
        share_folder(self._store, self._run.folder)
        self._run.watch(
            Notice(
                message=f"Job {self._id} has stopped. `filemend resume {self._id}` will finish it."
            )
        )
        # What is stored is the truth: a commit may have landed just before the interruption.
        job = self._store.jobs.get(self._id)
        if job.state == "running" and isinstance(error, KeyboardInterrupt):
            self._store.jobs.save(replace(job, state="interrupted"))
        elif job.state == "running":
            reason = printable(without_credentials(str(error)))
            self._store.jobs.save(replace(job, state="failed", error=reason))

    def _has_staged_nothing(self) -> bool:
        """Asks the store: a checkpoint may have landed just before the interruption."""
        with suppress(FilemendError):
            checkpoint = self._store.jobs.checkpoint(self._id)
            return checkpoint.phase == "stage" and checkpoint.staged is None
        return False

    def _save(self, **changes: Any) -> None:
        self._charge_time()
        checkpoint = self._next(**changes)
        share_folder(self._store, self._run.folder)
        self._store.jobs.save(self._job, checkpoint)
        self._checkpoint = checkpoint

    def _next(self, **changes: Any) -> Checkpoint:
        return replace(self._checkpoint, step=self._checkpoint.step + 1, **changes)

    def _charge_time(self) -> None:
        seconds, self._clock = time.monotonic() - self._clock, time.monotonic()
        timings = {"stage": 0.0, "apply": 0.0, "total": 0.0} | self._job.timings
        for name in "stage" if self._checkpoint.phase == "stage" else "apply", "total":
            timings[name] = round(timings[name] + seconds, 4)
        self._job = replace(self._job, timings=timings)


def _to_store(reject: Reject) -> Reject:
    """Only the rejects file has a row as it was, with any credential in it."""
    texts = "reason", "subject", "text"
    return replace(reject, **{name: without_credentials(getattr(reject, name)) for name in texts})


def _require_room(store: Store, job: Job, window: Window, planned: Planned) -> None:
    """Refuses a job whose rest, going by one window, will not fit on the catalog's disk."""
    free = store.free_bytes()
    windows = (job.total - job.done) / window.size if job.total and window.size else 1
    growth = store.edits.growth(planned.batch) * max(windows, 1)
    if free is not None and room_for(growth) > free:
        raise CatalogError(
            f"The job needs about {byte_size(room_for(growth))} on the catalog's disk, which has "
            f"{byte_size(free)} free. Free some space, or put the spool elsewhere with --work-dir."
        )


def _with_absolute_paths(options: JobOptions) -> JobOptions:
    """`resume` may run in another folder."""
    paths = {"rejects": options.rejects, "work_dir": options.work_dir}
    return replace(
        options, **{name: str(Path(path).absolute()) for name, path in paths.items() if path}
    )
