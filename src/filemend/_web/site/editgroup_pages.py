"""The pages of editgroups and of their editors, each with its model."""

from collections.abc import Callable
from operator import attrgetter

from msgspec import Struct
from starlette.responses import Response

from filemend._catalog.catalog_reader import CatalogReader, Conflict, Contents, Proposal
from filemend._model.errors import NotFoundError
from filemend._model.history import Annotation, Editgroup, Editor
from filemend._model.idents import parse_ident
from filemend._model.job import Decision, Job, Reversal
from filemend._web.site.request_context import RequestContext, refusal_of
from filemend._web.site.urls_and_paging import DIFFS, ROWS, Page, page_of, page_of_proposals

_COMMENTS = 20
_LATEST = 5


class EditgroupView(Struct, frozen=True):
    editgroup: Editgroup
    contents: Contents
    changes: Page[Proposal]
    decisions: list[Decision]
    comments: Page[Annotation]
    conflict: Conflict | None
    # Its job's, if that covers it, or else its own.
    reversal: Reversal | None
    # Another editgroup of the same job that waits for review.
    next_waiting: str | None
    # Why it cannot be decided now, if it is open; or undone now, if it has been accepted.
    refusal: str | None

    @property
    def is_undone(self) -> bool:
        return self.reversal is not None and self.reversal.state in ("pending", "complete")


def editgroup(context: RequestContext) -> Response:
    reader, here, ident = context.reader, context.here, context.here.editgroup
    # Before the edits: one that is added in between must not count as seen.
    contents = reader.contents(ident)
    changes = reader.history.of_editgroup(ident, after=here.uuid("after"), limit=DIFFS + 1)
    comments = reader.editgroups.annotations_on(
        ident, before=here.uuid("comments"), limit=_COMMENTS + 1
    )
    group = reader.editgroup(ident)
    reversal = reader.jobs.reversal(ident)
    of_job = reader.jobs.reversal(group.job) if group.job and group.accepted else None
    if of_job and of_job.state in ("pending", "complete"):
        reversal = of_job
    view = EditgroupView(
        group,
        contents,
        page_of_proposals(reader, changes),
        reader.reviews.decisions(ident),
        page_of(comments, _COMMENTS, attrgetter("annotation_id")),
        reader.conflict_in(group),
        reversal,
        _next_waiting(reader, group.job, ident) if group.job else None,
        refusal_of(reader.check_undo, ident)
        if group.accepted
        else refusal_of(reader.check_decision, group),
    )
    return context.page("editgroup.html", view=view, draft=context.draft("comment"))


class EditgroupRow(Struct, frozen=True):
    editgroup: Editgroup
    edits: int


def changelog(context: RequestContext) -> Response:
    found = context.reader.editgroups.changelog(
        before=context.here.number("before"), limit=ROWS + 1
    )
    page = _rows(context.reader, found, attrgetter("changelog_index"))
    return context.page("changelog.html", page=page)


def job_editgroups(context: RequestContext) -> Response:
    reader, job, waiting = context.reader, context.here.job, "waiting" in context.here.query
    reader.jobs.get(job)
    read = reader.waiting_in_job if waiting else reader.editgroups.of_job
    found = read(job, after=context.here.ident("after"), limit=ROWS + 1)
    page = _rows(reader, found, attrgetter("ident"))
    return context.page("job_editgroups.html", page=page, job_id=job, only_waiting=waiting)


class EditorView(Struct, frozen=True):
    editor: Editor
    editgroups: Page[EditgroupRow]
    # Only on the first page.
    jobs: list[Job] = []
    comments: list[Annotation] = []


def editor(context: RequestContext) -> Response:
    reader, name, before = context.reader, context.here.part("name"), context.here.ident("before")
    editor = reader.accounts.named(name)
    if editor is None and (ident := parse_ident(name)):
        editor = reader.editor(ident)
    if editor is None:
        raise NotFoundError(f"There is no editor {name!r}.")
    found = reader.editgroups.of_editor(editor, before=before, limit=ROWS + 1)
    editgroups = _rows(reader, found, attrgetter("ident"))
    if before:
        return context.page("editor.html", view=EditorView(editor, editgroups))
    jobs = reader.jobs.page(editor=editor.name, limit=_LATEST)
    comments = reader.editgroups.annotations_by(editor, limit=_LATEST)
    return context.page("editor.html", view=EditorView(editor, editgroups, jobs, comments))


def _rows(
    reader: CatalogReader, found: list[Editgroup], key: Callable[[Editgroup], object]
) -> Page[EditgroupRow]:
    page = page_of(found, ROWS, key)
    return Page(list(map(EditgroupRow, page.items, reader.editgroups.sizes(page.items))), page.next)


def _next_waiting(reader: CatalogReader, job: int, ident: str) -> str | None:
    """After the last, the first: a reviewer may have begun in the middle."""
    later = reader.waiting_in_job(job, after=ident, limit=1)
    others = later or reader.waiting_in_job(job, limit=1)
    return next((other.ident for other in others if other.ident != ident), None)
