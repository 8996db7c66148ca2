"""The pages of the collection's health: the overview, files at risk, duplicates and audits."""

from operator import attrgetter
from typing import get_args

from msgspec import Struct
from starlette.responses import Response

from filemend._catalog.catalog_reader import CatalogReader
from filemend._model.errors import ConflictError, UsageError
from filemend._model.file import Status
from filemend._model.fixity import Audit, Finding, FindingKind, RecordedFinding
from filemend._model.job import Job
from filemend._model.messages import counted
from filemend._model.report import Report
from filemend._web.site.filters import Completeness
from filemend._web.site.request_context import ActionResult, RequestContext
from filemend._web.site.search_pages import file_list
from filemend._web.site.urls_and_paging import ROWS, Page, page_of

_MOST_ACCEPTED = 1000
# The filters of `/files` behind each risk.
_RISKS = {
    **{
        name: {"result": name}
        for name in ("corrupt", "suspect", "missing", "edited", "moved", "unreadable")
    },
    "one-copy": {"copies": "1"},
    "unchecked": {"unchecked": "365d"},
}

_TYPES_LISTED = 8
_JOBS_LISTED = 6
_JOBS_CHARTED = 10
# The overview chooses its jobs among this many of the newest.
_JOBS_READ_FOR_OVERVIEW = 40


def risks(context: RequestContext) -> Response:
    report = context.pool.report()
    failed = (name for name in _RISKS if report and name in report.results)
    risk = context.here.query.get("risk") or next(failed, "one-copy" if report else "corrupt")
    if risk not in _RISKS:
        raise UsageError(f"No risk is named {risk!r}. Use one of {', '.join(_RISKS)}.")
    return context.page(
        "risks.html", report=report, risk=risk, found=file_list(context, _RISKS[risk])
    )


def duplicates(context: RequestContext) -> Response:
    found = file_list(context, {"where": "duplicates>0"})
    return context.page("duplicates.html", report=context.pool.report(), found=found)


def audits(context: RequestContext) -> Response:
    found = context.reader.audits.page(before=context.here.number("before"), limit=ROWS + 1)
    return context.page("audits.html", page=page_of(found, ROWS, attrgetter("id")))


class FindingRow(Struct, frozen=True):
    key: int
    finding: Finding
    can_accept: bool


class AuditView(Struct, frozen=True):
    audit: Audit
    # Those that it has findings of, with their numbers.
    verdicts: dict[str, int]
    findings: Page[FindingRow]
    most_accepted: int = _MOST_ACCEPTED


def audit(context: RequestContext) -> Response:
    reader, here = context.reader, context.here
    audit, verdict = reader.recorded_audit(here.audit), here.query.get("verdict")
    verdicts = {
        name: audit.counts[name] for name in get_args(FindingKind) if audit.counts.get(name)
    }
    found = {}
    if verdict in (None, *verdicts):
        found = reader.audits.recorded(
            here.audit, verdict=verdict, after=here.number("after") or 0, limit=ROWS + 1
        )
    rows = [FindingRow(key, one, _can_accept(reader, audit, one)) for key, one in found.items()]
    view = AuditView(audit, verdicts, page_of(rows, ROWS, attrgetter("key")))
    return context.page("audit.html", view=view)


def accept_findings(context: RequestContext) -> ActionResult:
    """One finding, or all of a verdict but the damaged, if the bytes are still those shown."""
    reader, here = context.reader, context.here
    reader.authorize(context.token(), "admin")
    audit, verdict = reader.recorded_audit(here.audit), here.query.get("verdict", "")
    if key := here.number("finding"):
        page = reader.audits.recorded(here.audit, after=key - 1, limit=1)
        findings = {key: page[key]} if key in page else {}
    elif audit.ended and 0 < audit.counts.get(verdict, 0) <= _MOST_ACCEPTED:
        page = reader.audits.recorded(here.audit, verdict=verdict, limit=_MOST_ACCEPTED)
        findings = {key: one for key, one in page.items() if one.cause in (None, "edited")}
    else:
        raise UsageError("These findings cannot be accepted together here. Use the command.")
    kinds = {key: one.kind for key, one in findings.items() if _can_accept(reader, audit, one)}
    if not kinds:
        raise ConflictError("No such finding is left to accept, so nothing was changed.")
    again = context.pool.start_accepting_findings(context.token(), here.audit, kinds)
    what = counted(len(kinds), "finding")
    return ActionResult(
        f"/audit/{again}", f"Began audit {again}, to check again and accept {what}."
    )


def _can_accept(reader: CatalogReader, audit: Audit, finding: RecordedFinding) -> bool:
    is_allowed = "roots" not in audit.options or finding.kind in ("moved", "new")
    return finding.can_accept and is_allowed and reader.is_outstanding(finding)


class Overview(Struct, frozen=True):
    status: Status
    # The commonest types, each with its files under all its spellings.
    formats: list[tuple[str, int]]
    # The newest first.
    jobs: list[Job]
    # After the latest jobs, in the order in which they took effect. It ends on the present.
    trend: list[Completeness]
    has_waiting: bool
    # None until a large catalog has been counted.
    report: Report | None


def overview(context: RequestContext) -> Response:
    reader = context.reader
    jobs = reader.jobs.page(limit=_JOBS_READ_FOR_OVERVIEW)
    status = reader.store.status()
    has_waiting = bool(
        reader.waiting_jobs(limit=1) or reader.editgroups.waiting_outside_jobs(limit=1)
    )
    trend = completeness_trend(reader, jobs, status)
    view = Overview(
        status,
        reader.commonest_types(_TYPES_LISTED),
        jobs[:_JOBS_LISTED],
        trend,
        has_waiting,
        context.pool.report(),
    )
    return context.page("overview.html", view=view)


def completeness_trend(
    reader: CatalogReader, jobs: list[Job], status: Status
) -> list[Completeness]:
    measured = reader.in_order_of_effect(job for job in jobs if job.files is not None)
    trend = [Completeness(job, job.files or 0, job.incomplete or 0) for job in measured]
    # Edits through the API, and jobs that have not ended, have no column of their own.
    if trend and (trend[-1].files, trend[-1].incomplete) != (status.files, status.incomplete):
        trend.append(Completeness(None, status.files, status.incomplete))
    return trend[-_JOBS_CHARTED:]
