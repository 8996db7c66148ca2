"""What the command line says of a job, beyond what the public API gives."""

from contextlib import closing
from itertools import islice

from filemend._catalog.catalog import Catalog
from filemend._model.job import PUSH_KINDS, Job


def has_come_to_review(catalog: Catalog, job: int) -> bool:
    return catalog._store.jobs.checkpoint(job).has_come_to_review


def accepted_edits(catalog: Catalog, job: Job) -> int:
    return catalog._store.jobs.accepted_edits(job)


def writes_of(catalog: Catalog, job: Job, limit: int) -> list[str]:
    """What a push or its undo has written last, in words."""
    if job.kind not in PUSH_KINDS or job.id is None:
        return []
    from filemend._tasks.push.pushing import described

    store = catalog._sql_store("`push`")
    with store.reading(), closing(store.writes.of_job(job.id)) as writes:
        return list(map(described, islice(writes, limit)))
