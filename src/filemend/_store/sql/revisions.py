"""Turns rows of the edit table into files."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from msgspec import DecodeError, json
from msgspec.structs import astuple, replace

from filemend._model.errors import CatalogError
from filemend._model.fields import OptionalValues
from filemend._model.file import TypeSource, Url
from filemend._model.table import Column, Table, records_in, transposed
from filemend._rules.location_urls import shown_urls
from filemend._store.records import StoredFile
from filemend._store.sql.database import Database, statements
from filemend._store.sql.derived_ids import Ids
from filemend._store.sql.held_paths import held_paths
from filemend._store.sql.volumes import SqlVolumes

_SQL = statements(__file__)
# The digests that the edit table holds, as bytes.
BINARY_DIGESTS = "md5", "sha1", "sha256"
# The columns of a revision, and what selects each.
_COLUMNS = {
    "position": "file.id",
    "ident": "file.ident",
    "edit": "edit.id",
    "content_sha1": "content.sha1",
    "stored_content": "content.fields",
    **{name: f"edit.{name}" for name in ("size", *BINARY_DIGESTS, "mimetype")},
    **{name: f"edit.{name}" for name in ("type_source", "gaps", "content", "dropped", "revision")},
}
# By their numbers in the edit table.
TYPE_SOURCES: dict[int | None, TypeSource | None] = {
    None: None,
    1: "bytes",
    2: "editor",
    3: "listing",
}
# How many of a content's URLs the bits of `edit.dropped` can speak of.
DROPPABLE_URLS = 62


class BriefContent(OptionalValues, frozen=True, gc=False, omit_defaults=True):
    content_scope: str | None = None
    urls: tuple[Url, ...] = ()


class Content(BriefContent, frozen=True, gc=False):
    """The JSON of the content table."""

    release_ids: tuple[str, ...] = ()
    extra: Any = None
    captures: tuple[str, ...] = ()


class Revision(StoredFile, frozen=True, gc=False, kw_only=True):
    """A file with what its row holds besides, from which the next edit starts."""

    edit: int = 0
    gaps: int | None = None
    content: int | None = None
    dropped: int | None = None
    content_sha1: str | None = None
    content_urls: tuple[Url, ...] = ()
    # Only for a brief file: the JSON that has the fields which it lacks.
    stored_content: str | None = None


_DECODERS: dict[type[BriefContent], json.Decoder[Any]] = {
    kind: json.Decoder(kind) for kind in (Content, BriefContent)
}


class Revisions:
    def __init__(self, db: Database, ids: Ids, volumes: SqlVolumes | None) -> None:
        """Without volumes, files have only the URLs that their revisions store."""
        self._db = db
        self._volumes = volumes
        self._ids = ids
        self._types: dict[int | None, str | None] = {None: None}

    def active(self, positions: list[int], *, brief: bool = False) -> Table[Revision]:
        """Those of the files that are active, as they are now, in the order given."""
        if not positions:
            return Table.of(Revision, [])
        return self.read(_SQL["of_files"], brief, ids=positions)

    def made_by(self, edits: list[int]) -> Table[Revision]:
        """Files as these edits made them, in the order given."""
        return self.read(_SQL["of_edits"], ids=edits)

    def read(self, source: str, brief: bool = False, /, **parameters: Any) -> Table[Revision]:
        """`source` is a statement from its FROM on, which joins `file`, `edit` and `content`."""
        columns = self._columns(source, brief, parameters)
        if not all(columns["content"]):
            return Table.of(Revision, self._records(columns))
        return Table(Revision, len(columns["content"]), columns)

    def read_few(self, source: str, /, **parameters: Any) -> list[Revision]:
        """As `read`, for so few files that a table would cost more than they do."""
        return self._records(self._columns(source, False, parameters))

    def _columns(self, source: str, brief: bool, parameters: dict[str, Any]) -> dict[str, Column]:
        names, sql = _query(source, brief)
        columns = dict(zip(names, transposed(self._db.each(sql, **parameters), len(names))))
        texts = columns["stored_content"] if brief else columns.pop("stored_content")
        columns |= self._contents(BriefContent if brief else Content, columns["ident"], texts)
        columns["content_urls"] = urls = columns["urls"]
        if any(drops := columns["dropped"]):
            columns["urls"] = [
                without_dropped(one, bits) if bits else one for one, bits in zip(urls, drops)
            ]
        edits = columns["edit"]
        if held := self._volumes and held_paths(
            self._db, self._volumes, columns["position"], edits
        ):
            columns["urls"] = [
                shown_urls(one, held.get(edit, ())) for one, edit in zip(columns["urls"], edits)
            ]
        for name in BINARY_DIGESTS:
            if any(columns[name]):
                columns[name] = [digest and digest.hex() for digest in columns[name]]
        own, shared = columns["sha1"], columns["content_sha1"]
        columns["sha1"] = [one or other for one, other in zip(own, shared)] if any(own) else shared
        if not (brief or all(columns["revision"])):
            derived, pairs = self._ids.revisions.uuid, zip(columns["revision"], columns["edit"])
            columns["revision"] = [revision or derived(edit) for revision, edit in pairs]
        if any(columns["type_source"]):
            columns["type_source"] = list(map(TYPE_SOURCES.get, columns["type_source"]))
        columns["mimetype"] = self._type_names(columns["mimetype"])
        return columns

    def _contents(
        self, kind: type[BriefContent], idents: Column, texts: Column
    ) -> dict[str, Column]:
        decode, values = _DECODERS[kind].decode, list[Any]()
        names = kind.__struct_fields__
        try:
            for text in texts:
                values += astuple(decode("{}" if text is None else text))
        except DecodeError:
            ident = idents[len(values) // len(names)]
            raise self._damage(f"the content of file {ident} is unreadable") from None
        return {name: values[at :: len(names)] for at, name in enumerate(names)}

    def _records(self, columns: dict[str, Column]) -> list[Revision]:
        return list(map(self._with_state, records_in(Revision, len(columns["ident"]), columns)))

    def _with_state(self, file: Revision) -> Revision:
        if file.content:
            return file
        for (target,) in self._db.rows(_SQL["redirect"], edit=file.edit):
            return replace(file, state="redirect", redirect=target, revision=None)
        return replace(file, state="deleted", revision=None)

    def _type_names(self, type_ids: Sequence[int | None]) -> list[str | None]:
        if unknown := set(type_ids).difference(self._types):
            self._types.update(self._db.rows(_SQL["types"], ids=list(unknown)))
            if not self._types.keys() >= unknown:
                raise self._damage("an edit names a type that is not there")
        return list(map(self._types.__getitem__, type_ids))

    def tallies(self) -> list[tuple[int, str | None, int]]:
        """How many active files there are with each combination of gaps and type."""
        return self._db.rows(_SQL["tallies"])

    def forget_types(self) -> None:
        """Call after a rollback, which frees the numbers of the types that it added."""
        self._types = {None: None}

    def _damage(self, what: str) -> CatalogError:
        return CatalogError(f"{self._db.name} is damaged: {what}. Run `filemend verify`.")


@cache
def _query(source: str, brief: bool) -> tuple[list[str], str]:
    """The names of the columns, and the statement that selects them."""
    selected = dict(_COLUMNS)
    if brief:
        del selected["revision"]
    return list(selected), f"SELECT {', '.join(selected.values())} {source}"


def without_dropped(urls: tuple[Url, ...], dropped: int | None) -> tuple[Url, ...]:
    if not dropped:
        return urls
    return tuple([url for at, url in enumerate(urls) if not dropped >> at & 1])
