"""The next useful command after a job."""

from filemend._catalog.display_text import warning_counts
from filemend._model.job import AUDIT, MOVE_VOLUME, REPLICATE, STOPPED, VOLUME_KINDS, WAIVE, Job
from filemend._model.outcomes import (
    EXISTS,
    NEEDS_ATTENTION,
    SOURCE_ERRORS,
    TRANSIENT_ERROR,
    VOLUME_CHANGED,
    WAIVED,
    WRITTEN,
)


def advice(job: Job) -> list[str]:
    """For a job that is no dry run. What needs a look comes before any other step."""
    show, looks = f"`filemend show {job.id}`", []
    if warnings := warning_counts(job):
        looks.append(f"{show} lists the {' and '.join(warnings)} files.")
    if job.counts.keys() & (NEEDS_ATTENTION | SOURCE_ERRORS):
        looks.append(f"{show} says what needs a look, and why.")
    if TRANSIENT_ERROR in job.counts and job.kind == "backfill":
        looks.append("With --retry transient, it tries again after a transient error.")
    step = None if looks and job.state == "done" else next_step(job)
    return [*looks, step] if step else looks


def next_step(job: Job) -> str | None:
    if job.state == "submitted":
        return (
            f"It waits for review: read `filemend show {job.id}`, and then run "
            f"`filemend accept {job.id}` or `filemend reject {job.id}`."
        )
    if job.reversal:
        return None
    if job.state in STOPPED:
        return f"`filemend resume {job.id}` goes on with it."
    if job.state != "done":
        return None
    if job.files == 0 and (reason := _why_no_files(job)):
        return reason
    if not (job.edits or job.counts.keys() & {WRITTEN, VOLUME_CHANGED, WAIVED}):
        return None
    if job.kind == MOVE_VOLUME:
        return None  # Its notes ask for an audit.
    if job.kind == "load" and job.incomplete:
        return "`filemend backfill SOURCE` reads what is lacking from the bytes."
    if job.kind == "load" and "locations" in job.changes:
        return "`filemend audit` checks the files from now on."
    if job.kind == REPLICATE:
        return "`filemend status` counts the copies."
    undo = f"`filemend undo {job.id}` reverses"
    if job.kind in (AUDIT, WAIVE, *VOLUME_KINDS) or job.undoes is not None:
        return f"{undo} it."
    return f"`filemend show {job.id}` lists the changes, and {undo} them."


def _why_no_files(job: Job) -> str | None:
    if job.kind == "undo" and job.edits:
        return f"No file is left. `filemend undo {job.id}` brings them back."
    if job.kind == "load" and EXISTS in job.counts:
        return "These files have been deleted. Only undoing that brings them back."
    if job.kind == "load":
        return "The input gave no file, and the catalog is empty."
    if VOLUME_CHANGED in job.counts:
        return None
    return "The catalog is empty. `filemend load` creates files."
