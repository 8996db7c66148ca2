"""The pages of volumes, of their folders, and of the locations behind a figure."""

from collections.abc import Iterator
from itertools import dropwhile, islice
from operator import attrgetter

from msgspec import Struct
from starlette.responses import Response

from filemend._catalog.finding_lists import BEHIND, open_findings
from filemend._catalog.location_lists import AGES, by_age, folder_at, in_folder
from filemend._model.errors import NotFoundError, UsageError
from filemend._model.report import VolumeTotal
from filemend._web.site.request_context import RequestContext
from filemend._web.site.urls_and_paging import ROWS, dotted, page_of

_LOOSE = 0


class VolumeRow(Struct, frozen=True):
    """A volume, or what is loose, which has no name. What is None has not been worked out yet."""

    id: int
    name: str | None
    address: str
    storage: str | None
    is_loaded: bool
    state: str | None
    # Why it is offline.
    reason: str | None
    is_removable: bool
    mirror_of: str | None
    mirrors: list[str]
    behind: int | None
    # The open ones, by kind.
    findings: dict[str, int] | None
    total: VolumeTotal | None

    @property
    def is_amiss(self) -> bool:
        return bool(self.findings) or (self.state == "offline" and not self.is_removable)


class Survey:
    """What the catalog says of its volumes now, with the latest of what takes time to find out."""

    def __init__(self, context: RequestContext) -> None:
        store, pool = context.reader.store, context.pool
        self.health, self.tally, self.report = pool.health(), pool.finding_tally(), pool.report()
        self._volumes = store.volumes.layout().by_id
        self._loaded = {one.id for one in store.volumes.loaded()}
        self._mirrors = context.reader.mirrors()
        self._originals = {one: name for name, some in self._mirrors.items() for one in some}
        self._states = {one.name: one for one in self.health.value.volumes} if self.health else {}
        totals = [*self.report.volumes, self.report.loose] if self.report else []
        self._totals = {one.name or "": one for one in totals if one}
        self._has_loose = "" in self._totals or store.locations.any_in(_LOOSE)

    @property
    def as_of(self) -> str | None:
        """When the oldest of the states and counts of findings was made, unless all are current."""
        counts = self.health, self.tally
        return min((one.time for one in counts if one and not one.is_current), default=None)

    def rows(self) -> Iterator[VolumeRow]:
        """The loaded ones by address, what is loose, and those that are retired or hold a rest."""
        volumes = sorted(self._volumes.values(), key=attrgetter("address", "id"))
        yield from (self.row(one.id) for one in volumes if one.id in self._loaded)
        if self._has_loose:
            yield self.row(_LOOSE)
        others = (one for one in volumes if one.id and one.id not in self._loaded)
        yield from (self.row(one.id) for one in others if one.retired or one.name in self._totals)

    def row(self, id: int) -> VolumeRow:
        volume = self._volumes[id]
        seen = self._states.get(volume.name) if id in self._loaded else None
        state: str | None = seen.state if seen else None
        if id != _LOOSE and id not in self._loaded:
            state = "retired" if volume.retired else "not loaded"
        return VolumeRow(
            id,
            volume.name or None,
            volume.address or "/",
            volume.storage,
            id in self._loaded,
            state,
            seen.reason if seen else None,
            volume.is_removable,
            self._originals.get(volume.name),
            self._mirrors.get(volume.name, []),
            self.tally.value.counts.get((id, BEHIND), 0) if self.tally else None,
            self.tally.value.by_kind(id) if self.tally else None,
            self._totals.get(volume.name),
        )


def volumes(context: RequestContext) -> Response:
    survey, after = Survey(context), context.here.numbers("after", 1)
    rows = survey.rows()
    if after:
        rows = islice(dropwhile(lambda one: (one.id,) != after, rows), 1, None)
    page = page_of(list(islice(rows, ROWS + 1)), ROWS, attrgetter("id"))
    return context.page("volumes.html", page=page, report=survey.report, as_of=survey.as_of)


def volume(context: RequestContext) -> Response:
    return _volume_page(context, _id_of(context, context.here.part("name")))


def loose(context: RequestContext) -> Response:
    return _volume_page(context, _LOOSE)


def _volume_page(context: RequestContext, id: int) -> Response:
    store, survey = context.reader.store, Survey(context)
    after = context.here.numbers("after", 2)
    listing = in_folder(store, store.volumes.layout().by_id[id], None, after, ROWS)
    return context.page(
        "volume.html",
        volume=survey.row(id),
        report=survey.report,
        as_of=survey.as_of,
        listing=listing,
        following=dotted(listing.after),
    )


def folder(context: RequestContext) -> Response:
    store, here = context.reader.store, context.here
    volume, way = folder_at(store, here.folder, here.number("depth"))
    listing = in_folder(store, volume, way[-1] if way else None, here.numbers("after", 2), ROWS)
    return context.page(
        "folder.html",
        volume=volume.name or None,
        way=way,
        listing=listing,
        following=dotted(listing.after),
    )


def locations(context: RequestContext) -> Response:
    age = context.here.query.get("checked")
    if age not in (None, *AGES):
        raise UsageError(f"No age is named {age!r}. Use one of {', '.join(AGES)}.")
    after = context.here.numbers("after", 5)
    listing = by_age(context.reader.store, chosen_volume(context), age, after, ROWS)
    return context.page("locations.html", age=age, listing=listing, following=dotted(listing.after))


def behind(context: RequestContext) -> Response:
    survey = Survey(context)
    volume = survey.row(_id_of(context, context.here.part("name")))
    tally, after = survey.tally.value if survey.tally else None, context.here.numbers("after", 2)
    found = open_findings(context.reader.store, tally, [BEHIND], volume.id, after, ROWS + 1)
    page = page_of(found, ROWS, lambda one: dotted(one[0]))
    return context.page("behind.html", volume=volume, page=page, as_of=survey.as_of)


def chosen_volume(context: RequestContext) -> int | None:
    """The id of the volume that a list is narrowed to, which is 0 for what is loose."""
    if name := context.here.query.get("volume"):
        return _id_of(context, name)
    return _LOOSE if "loose" in context.here.query else None


def _id_of(context: RequestContext, name: str) -> int:
    if volume := context.reader.store.volumes.layout().by_name.get(name):
        return volume.id
    raise NotFoundError(f"There is no volume {name!r}. It may have been renamed.")
