"""The pages of the collection as a whole: the overview, files at risk, and duplicates."""

from msgspec import Struct
from starlette.responses import Response

from filemend._catalog.catalog_reader import CatalogReader
from filemend._catalog.location_lists import OVERDUE
from filemend._catalog.recounts import Counted
from filemend._model.errors import UsageError
from filemend._model.file import Status
from filemend._model.health import Health
from filemend._model.job import Job
from filemend._model.location import FAILED
from filemend._model.report import Report
from filemend._web.site.filters import Completeness, address
from filemend._web.site.request_context import RequestContext, redirect
from filemend._web.site.search_pages import file_list
from filemend._web.site.volume_pages import Survey, VolumeRow

# The risks that have lists of their own.
_ELSEWHERE = {
    **{kind: address("/findings", kind=kind) for kind in sorted(FAILED)},
    "unchecked": address("/locations", checked=OVERDUE),
}
_ONE_COPY = "one-copy"

_VOLUMES_LISTED = 6
_TYPES_LISTED = 8
_JOBS_LISTED = 6
_JOBS_CHARTED = 10
# The overview chooses its jobs among this many of the newest.
_JOBS_READ_FOR_OVERVIEW = 40


def risks(context: RequestContext) -> Response:
    risk = context.here.query.get("risk", _ONE_COPY)
    if risk in _ELSEWHERE:
        return redirect(_ELSEWHERE[risk])
    if risk != _ONE_COPY:
        raise UsageError(
            f"No risk is named {risk!r}. Use one of {', '.join(_ELSEWHERE)}, {_ONE_COPY}."
        )
    tally = context.pool.finding_tally()
    return context.page(
        "risks.html",
        report=context.pool.report(),
        findings=tally and sum(tally.value.by_kind().values()),
        as_of=tally.as_of if tally else None,
        mirrors=context.reader.mirrors(),
        found=file_list(context, {"copies": "1"}),
    )


def duplicates(context: RequestContext) -> Response:
    found = file_list(context, {"where": "duplicates>0"})
    return context.page("duplicates.html", report=context.pool.report(), found=found)


class Overview(Struct, frozen=True):
    health: Counted[Health] | None
    # A verdict is being worked out that the page should be brought up to date with.
    awaits_verdict: bool
    # The open ones, by kind.
    findings: dict[str, int]
    # First those with something amiss, and how many there are in all.
    volumes: list[VolumeRow]
    volume_count: int
    # Of their states and findings, unless those are current.
    as_of: str | None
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
    survey = Survey(context)
    health, volumes = survey.health, [one for one in survey.rows() if one.is_loaded]
    view = Overview(
        health,
        health is None or health.is_outdated,
        survey.tally.value.by_kind() if survey.tally else {},
        sorted(volumes, key=lambda one: not one.is_amiss)[:_VOLUMES_LISTED],
        len(volumes),
        survey.as_of,
        status,
        reader.commonest_types(_TYPES_LISTED),
        jobs[:_JOBS_LISTED],
        trend,
        has_waiting,
        survey.report,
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
