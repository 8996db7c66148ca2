"""The pages of jobs and of what waits for review, each with its model."""

from datetime import UTC, datetime
from itertools import islice
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace
from starlette.responses import Response

from filemend._catalog.arguments import check_field, check_warning_kind
from filemend._catalog.catalog_reader import (
    CatalogReader,
    Conflict,
    Contents,
    Proposal,
    ReviewTally,
)
from filemend._catalog.display_text import type_pairs
from filemend._model.errors import NotFoundError
from filemend._model.history import Annotation, Change, Editgroup
from filemend._model.job import PUSH_KINDS, STOPPED, VOLUME_KINDS, Decision, Job, Reject
from filemend._model.limits import KEPT_REJECTS
from filemend._model.outcomes import NEEDS_ATTENTION, VOLUME_CHANGED, WAIVED
from filemend._web.site.request_context import RequestContext, refusal_of
from filemend._web.site.urls_and_paging import (
    DIFFS,
    ROWS,
    Page,
    keyed_page,
    page_of,
    page_of_proposals,
)

_ACTIVE = ("running", "accepting")
_COMMENTS = 5
# How many rejects of an outcome, conflicts, edits or comments stand for the rest.
_EXAMPLES = 3
_JOBS_TO_REVIEW = 5
_EDITGROUPS_TO_REVIEW = 10
_EDITS_CHECKED_FOR_CONFLICTS = 2000


def jobs(context: RequestContext) -> Response:
    name, before = context.here.query.get("editor"), context.here.number("before")
    editor = context.reader.accounts.named(name) if name else None
    if name and editor is None:
        raise NotFoundError(f"There is no editor {name!r}.")
    name = editor.name if editor else None
    found = context.reader.jobs.page(before=before, editor=name, limit=ROWS + 1)
    return context.page("jobs.html", page=page_of(found, ROWS, attrgetter("id")), editor=name)


class JobProgress(Struct, frozen=True):
    """How far unfinished work has come: in the job's unit, or for a review in editgroups."""

    done: int
    total: int | None
    seconds: float
    # What was done in those seconds.
    lately: int
    is_review: bool = False

    @property
    def rate(self) -> float:
        """0 while it is unknown."""
        return self.lately / self.seconds if self.seconds > 0 else 0

    @property
    def seconds_left(self) -> float:
        return ((self.total or self.done) - self.done) / self.rate


class Pair(Struct, frozen=True):
    """A type that a job replaces with another."""

    old: str
    new: str
    files: int
    # Its edits by what review has made of them. None until they have been counted.
    decided: dict[str, int] | None

    @property
    def waiting(self) -> int:
        return (self.decided or {}).get("waiting", 0)


class JobView(Struct, frozen=True):
    job: Job
    # None once the job has ended.
    progress: JobProgress | None
    tally: ReviewTally | None
    conflicts: list[Conflict]
    # The first few of each outcome, and first those that need attention.
    rejects: list[Reject]
    comments: list[Annotation]
    changes: Page[Proposal]
    # The edit to go on after, if the search for these ran out of time.
    stopped_at: str | None
    decisions: list[Decision]
    # An accept has been through all its editgroups, and left some waiting.
    has_skipped: bool
    pairs: list[Pair]
    # When their decisions were counted, unless that was just now.
    pairs_counted: str | None
    # Why it cannot be undone now, and why not resumed, if there would be something to do.
    undo_refusal: str | None = None
    resume_refusal: str | None = None

    @property
    def is_active(self) -> bool:
        return self.job.state in _ACTIVE

    @property
    def writes_outside(self) -> bool:
        return self.job.kind in PUSH_KINDS

    @property
    def is_of_volumes_alone(self) -> bool:
        """It then has no rows or edits, and its notes say what it did."""
        is_of_volumes = self.job.kind in VOLUME_KINDS or VOLUME_CHANGED in self.job.counts
        return is_of_volumes and not self.job.edits

    @property
    def has_effect_to_undo(self) -> bool:
        applied = self.tally.accepted if self.tally else self.job.edits
        applied += self.job.counts.get(VOLUME_CHANGED, 0) + self.job.counts.get(WAIVED, 0)
        is_taken = self.job.reversal and self.job.reversal.state in ("pending", "complete")
        return bool(applied) and not self.is_active and not is_taken

    @property
    def is_under_review(self) -> bool:
        return self.job.state == "submitted" and self.job.undone_by is None


def job(context: RequestContext) -> Response:
    reader, number = context.reader, context.here.job
    field, after = context.here.query.get("field"), context.here.uuid("after")
    types = context.here.types
    check_field(field)
    job = reader.jobs.get(number)
    tally, decisions = reader.tally(job), reader.reviews.decisions(number)
    rejects = [
        reject
        for outcome in _rejected_outcomes(reader, number)
        for reject in reader.jobs.rejects(number, outcome=outcome, limit=_EXAMPLES).values()
    ]
    changes, stopped_at = list[Change](), None
    # To find that the job never changed a field would take a look at each of its editgroups.
    if field in (None, *job.changes) and (
        not types or types[1] in job.corrections.get(types[0], ())
    ):
        changes, stopped_at = reader.edits_of_job(number, field, types, after, DIFFS + 1)
    view = JobView(
        job,
        _progress(reader, job, tally),
        tally,
        _first_conflicts(reader, job) if job.state == "submitted" else [],
        rejects,
        reader.editgroups.annotations_on(number, limit=_COMMENTS),
        page_of_proposals(reader, changes),
        stopped_at,
        decisions,
        job.state == "submitted" and reader.has_come_to_review(number),
        *_pairs(context, job, tally, decisions),
    )
    if view.has_effect_to_undo:
        view = replace(view, undo_refusal=refusal_of(reader.check_undo, number))
    if job.state in STOPPED:
        view = replace(view, resume_refusal=refusal_of(reader.check_resume, number))
    return context.page("job.html", view=view)


def _pairs(
    context: RequestContext, job: Job, tally: ReviewTally | None, decisions: list[Decision]
) -> tuple[list[Pair], str | None]:
    """Their edits are counted only if review has not treated them all alike."""
    pairs = type_pairs(job.corrections)
    if not (pairs and tally):
        return [Pair(*pair, {}) for pair in pairs], None
    groups = {"accepted": tally.accepted, "rejected": tally.rejected, "waiting": tally.waiting}
    states = {state for state, count in groups.items() if count}
    if len(states) == 1 and all(one.action != "dropped" for one in decisions):
        return [Pair(old, new, n, dict.fromkeys(states, n)) for old, new, n in pairs], None
    counted = context.pool.pair_decisions(context.here.job)
    return (
        [
            Pair(old, new, n, counted.value.get((old, new), {}) if counted else None)
            for old, new, n in pairs
        ],
        counted.as_of if counted else None,
    )


class RejectsView(Struct, frozen=True):
    job: Job
    # With the number of rows of each, which may be more than were kept.
    outcomes: list[tuple[str, int]]
    page: Page[Reject]
    most_kept: int = KEPT_REJECTS


def rejects(context: RequestContext) -> Response:
    reader, number = context.reader, context.here.job
    outcome, after = context.here.query.get("outcome"), context.here.number("after")
    job, outcomes = reader.jobs.get(number), _rejected_outcomes(reader, number)
    found = {}
    if outcome in (None, *outcomes):
        found = reader.jobs.rejects(number, outcome=outcome, after=after or 0, limit=ROWS + 1)
    counts = [(name, job.counts.get(name, 0)) for name in outcomes]
    return context.page("rejects.html", view=RejectsView(job, counts, keyed_page(found)))


def warnings(context: RequestContext) -> Response:
    reader, here, job = context.reader, context.here, context.reader.jobs.get(context.here.job)
    kind, after = here.query.get("kind"), here.number("after")
    check_warning_kind(kind)
    found = reader.jobs.warnings(
        here.job, kind=kind, types=here.types, after=after or 0, limit=ROWS + 1
    )
    return context.page("warnings.html", job=job, page=keyed_page(found))


def preview_undo(context: RequestContext) -> Response:
    context.reader.authorize(context.token(), "admin")
    view = context.reader.preview_undo(context.here.target)
    return context.page("undo.html", view=view, draft=context.draft("description"))


class ReviewItem(Struct, frozen=True):
    """A job that waits, or else an editgroup that no job made, with the start of it."""

    job: Job | None
    editgroup: Editgroup | None
    # A job's waiting editgroups, or an editgroup's edits.
    size: int
    changes: list[Proposal]
    comments: list[Annotation]
    conflicts: list[Conflict]
    contents: Contents | None = None


class ReviewView(Struct, frozen=True):
    """Both lists start with what has waited longest."""

    jobs: Page[ReviewItem]
    editgroups: Page[ReviewItem]


def review(context: RequestContext) -> Response:
    reader, here = context.reader, context.here
    waiting = reader.waiting_jobs(after=here.number("jobs"), limit=_JOBS_TO_REVIEW + 1)
    jobs = page_of(waiting, _JOBS_TO_REVIEW, attrgetter("id"))
    most = _EDITGROUPS_TO_REVIEW
    others = reader.editgroups.waiting_outside_jobs(after=here.ident("editgroups"), limit=most + 1)
    editgroups = page_of(others, most, attrgetter("ident"))
    view = ReviewView(
        Page([_job_to_review(reader, one) for one in jobs.items], jobs.next),
        Page([_editgroup_to_review(reader, one) for one in editgroups.items], editgroups.next),
    )
    return context.page("review.html", view=view)


def _job_to_review(reader: CatalogReader, job: Job) -> ReviewItem:
    assert job.id is not None
    changes: list[Change] = []
    for editgroup in reader.waiting_in_job(job.id, limit=_EXAMPLES):
        changes += reader.history.of_editgroup(editgroup.ident, limit=_EXAMPLES - len(changes))
    comments = reader.editgroups.annotations_on(job.id, limit=_EXAMPLES)
    size = reader.reviews.count_waiting(job.id)
    return ReviewItem(
        job, None, size, reader.proposals(changes), comments, _first_conflicts(reader, job)
    )


def _editgroup_to_review(reader: CatalogReader, editgroup: Editgroup) -> ReviewItem:
    contents, conflict = reader.contents(editgroup.ident), reader.conflict_in(editgroup)
    return ReviewItem(
        None,
        editgroup,
        contents.edits,
        reader.proposals(reader.history.of_editgroup(editgroup.ident, limit=_EXAMPLES)),
        reader.editgroups.annotations_on(editgroup.ident, limit=_EXAMPLES),
        [conflict] if conflict else [],
        contents,
    )


def _first_conflicts(reader: CatalogReader, job: Job) -> list[Conflict]:
    """Among a job's first waiting editgroups. Accepting it leaves only those in conflict."""
    assert job.id is not None
    checked = min(max(_EDITS_CHECKED_FOR_CONFLICTS * job.editgroups // max(job.edits, 1), 1), 50)
    conflicts = filter(None, map(reader.conflict_in, reader.waiting_in_job(job.id, limit=checked)))
    return list(islice(conflicts, _EXAMPLES))


def _rejected_outcomes(reader: CatalogReader, job: int) -> list[str]:
    return sorted(
        reader.jobs.rejected_outcomes(job), key=lambda name: (name not in NEEDS_ATTENTION, name)
    )


def _progress(reader: CatalogReader, job: Job, tally: ReviewTally | None) -> JobProgress | None:
    assert job.id is not None
    if job.state not in (*_ACTIVE, *STOPPED):
        return None
    if tally and reader.has_come_to_review(job.id):
        seconds = (datetime.now(UTC) - datetime.fromisoformat(job.updated)).total_seconds()
        done = tally.editgroups - tally.waiting
        return JobProgress(done, tally.editgroups, seconds, tally.lately, is_review=True)
    # The job counts only the time in which it ran, so a pause does not lower its rate.
    return JobProgress(job.done, job.total, job.timings.get("apply", 0), job.done)
