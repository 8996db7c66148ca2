"""A file's own page."""

from operator import attrgetter

from msgspec import Struct
from starlette.responses import Response

from filemend._catalog.display_text import name_of
from filemend._model.errors import NotFoundError, UsageError
from filemend._model.file import File, field_names, gaps
from filemend._model.history import Change
from filemend._model.job import Reject
from filemend._model.location import Location
from filemend._web.site.request_context import RequestContext
from filemend._web.site.urls_and_paging import DIFFS, Page, page_of

_REJECTS = 10
# No index leads from a file to these.
_WAITING_EDITS_SEARCHED = 100_000
_REJECTS_SEARCHED = 20_000


class FileView(Struct, frozen=True):
    file: File
    name: str | None
    # The names of the values that it lacks.
    gaps: list[str]
    # The idents that redirect to it.
    merged: list[str]
    locations: list[Location]
    waiting: list[Change]
    has_seen_all_waiting: bool
    # Each with its job.
    rejects: list[tuple[int, Reject]]
    history: Page[Change]
    waiting_searched: int = _WAITING_EDITS_SEARCHED


def file(context: RequestContext) -> Response:
    reader, before = context.reader, context.here.uuid("before")
    try:
        file, locations = reader.file_with_locations(context.here.part("key"))
    except UsageError as error:
        raise NotFoundError(str(error)) from None
    history = reader.history.of_file(file.ident, before=before, limit=DIFFS + 1)
    former_names = (name_of(change.after, change.added_locations) for change in history)
    view = FileView(
        file,
        name_of(file, locations) or next(filter(None, former_names), None),
        field_names(gaps(file)),
        reader.redirects_to(file.ident),
        locations,
        *reader.history.waiting_for(file.ident, among=_WAITING_EDITS_SEARCHED),
        reader.jobs.rejects_naming(file.ident, among=_REJECTS_SEARCHED, limit=_REJECTS),
        page_of(history, DIFFS, attrgetter("edit_id")),
    )
    return context.page("file.html", view=view)
