"""An audit from its request to its end, with the jobs that follow the reading."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from functools import partial

from msgspec.structs import replace

from filemend._engine.work_folders import scratch_folder
from filemend._fixity.audit.audit_run import AuditRun
from filemend._fixity.audit.request import AuditRequest, check_request, shown_audit
from filemend._fixity.audit.scratch_db import new_scratch
from filemend._model.fixity import WAIVABLE, Audit, Finding, parse_kinds
from filemend._model.job import JobOptions
from filemend._model.messages import Watcher
from filemend._store.interface import from_pages
from filemend._store.sql.sql_store import SqlStore

__all__ = ["AuditRequest", "run_audit"]

_FINDINGS_AT_A_TIME = 5000


def run_audit(
    store: SqlStore,
    request: AuditRequest,
    options: JobOptions,
    found: Callable[[Finding], object],
    watch: Watcher,
) -> Audit:
    kinds, is_narrowed = parse_kinds(request.accept), bool(request.sources)
    shown = None if request.from_audit is None else shown_audit(store, request)
    if shown:
        request = replace(
            request,
            sources=request.sources or shown.sources,
            roots=shown.options.get("roots", {}),
            exclude=tuple(shown.options.get("exclude", ())),
        )
    check_request(store, request, kinds, options)
    edited = kinds.difference(WAIVABLE)
    with scratch_folder(store, options) as folder, ExitStack() as stack:
        scratch = stack.enter_context(new_scratch(folder / "scratch.sqlite"))
        caught_up = stack.enter_context(new_scratch(folder / "mirrors.sqlite"))
        parts = scratch, caught_up, folder, watch, stack
        run = AuditRun(store, request, bool(edited), options, *parts)
        audit = run.confirm(shown, kinds, is_narrowed=is_narrowed) if shown else run.compare()
        for entry in scratch.findings():
            if entry.is_reported:
                found(entry.finding)
        if run.log.unread.count:
            audit = run.complete_objects(audit, folder, options)
        run.catching_up.record(options, audit.id, folder / "caught-up", watch)
        if edited:
            # Most audits accept nothing, and start sooner without the job engine.
            from filemend._engine.runner import run_job
            from filemend._fixity.audit import accepting_findings as accepting

            for finding in run.find_offline():
                found(finding)
            acceptable = accepting.Acceptable(
                run.scope, scratch.findings, may_claim=not options.dry_run
            )
            task, accepted = accepting.spool_findings(
                store, acceptable, edited, audit.id, folder / "spool", options.limit
            )
            job = run_job(store, replace(task, shown=request.from_audit), options, watch)
            if job.id and job.edits:
                accepting.note_accepted(store, acceptable, edited, run.log)
            audit = run.log.commit(job=job, accepted=accepted)
        # What has just been accepted may end a mirror's difference, or begin one.
        run.mirrors.report(audit, found, _waiver(store, kinds, shown), options, watch)
        return run.end()


def _waiver(
    store: SqlStore, kinds: Collection[str], shown: Audit | None
) -> Callable[[Finding], bool]:
    """Says which differences of mirrors to accept."""
    if not (shown and shown.id):
        return lambda finding: finding.verdict in kinds
    log, wanted = (
        partial(store.audits.findings, shown.id, limit=_FINDINGS_AT_A_TIME),
        set[Finding](),
    )
    for verdict in set(WAIVABLE).intersection(kinds):
        wanted.update(from_pages(partial(log, verdict=verdict)))
    return wanted.__contains__
