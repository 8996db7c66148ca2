"""What the command line says of a job or an audit, beyond what the public API gives."""

from contextlib import closing
from itertools import islice

from filemend._catalog.catalog import Catalog
from filemend._model.fixity import Audit
from filemend._model.job import PUSH_KINDS, Job

_FINDINGS_AT_A_TIME = 1000


def has_come_to_review(catalog: Catalog, job: int) -> bool:
    return catalog._store.jobs.checkpoint(job).has_come_to_review


def accepted_edits(catalog: Catalog, job: Job) -> int:
    return catalog._store.jobs.accepted_edits(job)


def acceptable_kinds(catalog: Catalog, audit: Audit) -> set[str]:
    """Those of which `--accept` could take a finding. It takes none that a manifest contradicts."""
    kinds, after = set[str](), 0
    if audit.id is None or not audit.left:
        return kinds
    audits = catalog._sql_store("`audit`").audits
    while page := audits.recorded(audit.id, after=after, limit=_FINDINGS_AT_A_TIME):
        kinds.update(one.kind for one in page.values() if one.can_accept)
        after = max(page)
    return kinds


def writes_of(catalog: Catalog, job: Job, limit: int) -> list[str]:
    """What a push or its undo has written last, in words."""
    if job.kind not in PUSH_KINDS or job.id is None:
        return []
    from filemend._tasks.push.pushing import described

    store = catalog._sql_store("`push`")
    with store.reading(), closing(store.writes.of_job(job.id)) as writes:
        return list(map(described, islice(writes, limit)))
