"""A file's own page."""

from operator import attrgetter

from msgspec import Struct
from starlette.responses import Response

from filemend._catalog.display_text import name_of
from filemend._model.errors import NotFoundError, UsageError
from filemend._model.file import File, field_names, gaps
from filemend._model.history import Change
from filemend._model.job import Reject
from filemend._model.location import Check, Location, holds_bytes
from filemend._web.site.request_context import RequestContext
from filemend._web.site.urls_and_paging import DIFFS, Page, page_of

_REJECTS = 10
_LOCATIONS = 200
# No index leads from a file to these.
_WAITING_EDITS_SEARCHED = 100_000
_REJECTS_SEARCHED = 20_000


class Holding(Struct, frozen=True):
    """A file's locations in one volume, or in none."""

    volume: str | None
    storage: str | None
    locations: list[Location]
    is_copy: bool


class FileView(Struct, frozen=True):
    file: File
    name: str | None
    # The names of the values that it lacks.
    gaps: list[str]
    # The idents that redirect to it.
    merged: list[str]
    locations: list[Location]
    # Of the first of them.
    holdings: list[Holding]
    # By a location's volume and text: the last check that found it intact, if a later one has not.
    last_intact: dict[tuple[str | None, str], Check]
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
        _holdings(locations[:_LOCATIONS]),
        {(one.location.volume, str(one.location)): one for one in reader.last_intact(locations)},
        *reader.history.waiting_for(file.ident, among=_WAITING_EDITS_SEARCHED),
        reader.jobs.rejects_naming(file.ident, among=_REJECTS_SEARCHED, limit=_REJECTS),
        page_of(history, DIFFS, attrgetter("edit_id")),
    )
    return context.page("file.html", view=view, mirrors=reader.mirrors())


def _holdings(locations: list[Location]) -> list[Holding]:
    by_volume: dict[str | None, list[Location]] = {}
    for location in locations:
        by_volume.setdefault(location.volume, []).append(location)
    return [
        Holding(name, some[0].storage, some, any(map(holds_bytes, some)))
        for name, some in sorted(by_volume.items(), key=lambda item: item[0] is None)
    ]
