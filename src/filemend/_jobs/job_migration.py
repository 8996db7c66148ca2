"""Takes over the jobs that were begun in a catalog of format 1."""

import os
from typing import Any

from msgspec.structs import replace

from filemend._jobs.task import Run, Task
from filemend._model.errors import ConflictError
from filemend._model.job import Checkpoint, Job
from filemend._system.filesystem import wrap_os_errors

_READ_AGAIN = (
    "An earlier release began this job, so its input was read again. The rows that were applied "
    "then count as unchanged now, and their rejects may be listed twice."
)


def upgrade_task(fields: dict[str, Any]) -> None:
    """Format 1 spelled the bytes of a path in Latin-1."""
    places = fields.get("places", {})
    for owner, names in (fields, {"inputs", "sources"}), (places, {"indexes", "folders"}):
        for name in owner.keys() & names:
            owner[name] = [os.fsdecode(path.encode("latin-1")) for path in owner[name]]


def take_over(
    run: Run[Any], task: Task[Any], job: Job, checkpoint: Checkpoint
) -> tuple[Job, Checkpoint]:
    """Where a job goes on. A list of files is read as it is, but a spool has to be made again."""
    positions, spool = run.folder / "roster", run.folder / "rows.spool"
    with wrap_os_errors(f"take over {run.folder}"):
        if positions.exists():
            positions.rename(run.folder / "positions")
        if not spool.exists():
            return job, checkpoint
        if checkpoint.phase == "apply":
            # Edits that wait for review would be made a second time.
            if run.options.submit or run.options.limit is not None or not task.can_stage_again():
                raise ConflictError(
                    f"An earlier release began job {job.id}, and this one cannot read its spool. "
                    "What it has applied stays. Run its command again for the rest, or undo it."
                )
            job = replace(job, counts={"total": 0}, done=0)
            checkpoint = Checkpoint(step=checkpoint.step + 1)
            run.store.jobs.save(job, checkpoint)
            run.notes.append(_READ_AGAIN)
        spool.unlink()
    return job, checkpoint
