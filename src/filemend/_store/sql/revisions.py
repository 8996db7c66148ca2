"""Turns rows of the edit table into files."""

from collections.abc import Sequence
from typing import Any

from msgspec import DecodeError, Struct, json

from filemend._model.errors import CatalogError
from filemend._model.file import File, Url
from filemend._model.idents import format_uuid
from filemend._store.sql.database import Database, Row, statements
from filemend._store.sql.ids import Ids

_SQL = statements(__file__)
_OF_FILES = f"{_SQL['columns']} {_SQL['of_files']}"
_OF_EDITS = f"{_SQL['columns']} {_SQL['of_edits']}"

# How many of a content's URLs the bits of `edit.dropped` can speak of.
DROPPABLE_URLS = 62


class Content(Struct, gc=False, omit_defaults=True):
    """The JSON of the content table."""

    sha1: str | None = None
    content_scope: str | None = None
    urls: tuple[Url, ...] = ()
    release_ids: tuple[str, ...] = ()
    extra: Any = None


class StoredFile(File, frozen=True, gc=False):
    """A file with the numbers of its rows, from which the next edit starts."""

    file_id: int = 0
    edit: int = 0
    content: int | None = None
    dropped: int | None = None
    content_urls: tuple[Url, ...] = ()


_decode_content = json.Decoder(Content).decode


class Revisions:
    def __init__(self, db: Database, ids: Ids) -> None:
        self._db = db
        self._ids = ids
        self._types: dict[int | None, str | None] = {None: None}

    def current(self, file_ids: list[int]) -> list[StoredFile]:
        """Files as they are now, in the order given. Those never accepted are left out."""
        return self._files(self._db.rows(_OF_FILES, ids=file_ids))

    def made_by(self, edit_ids: list[int]) -> list[StoredFile]:
        """Files as these edits made them, in the order given."""
        return self._files(self._db.rows(_OF_EDITS, ids=edit_ids))

    def _files(self, rows: Sequence[Row]) -> list[StoredFile]:
        self._learn_types({row[6] for row in rows})
        types, new_revision = self._types, self._ids.revisions.uuid
        files = []
        for row in rows:
            id, ident, edit, size, md5, sha256, type_id, revision, content, dropped, text = row
            if content is None:
                files.append(self._without_content(id, ident, edit))
                continue
            try:
                fields = _decode_content(text)
            except (DecodeError, TypeError):
                raise self._damage(f"the content of file {ident} is unreadable") from None
            urls = fields.urls
            if dropped:
                urls = tuple([url for at, url in enumerate(urls) if not dropped >> at & 1])
            # Positional, as keywords would double the cost of the commonest line in a job.
            files.append(
                StoredFile(
                    ident,
                    "active",
                    format_uuid(revision) if revision else new_revision(edit),
                    None,
                    size,
                    md5 and md5.hex(),
                    fields.sha1,
                    sha256 and sha256.hex(),
                    types[type_id],
                    fields.content_scope,
                    urls,
                    fields.release_ids,
                    fields.extra,
                    id,
                    edit,
                    content,
                    dropped,
                    fields.urls,
                )
            )
        return files

    def _without_content(self, file_id: int, ident: str, edit: int) -> StoredFile:
        for (target,) in self._db.rows(_SQL["redirect"], edit=edit):
            return StoredFile(ident, "redirect", redirect=target, file_id=file_id, edit=edit)
        return StoredFile(ident, "deleted", file_id=file_id, edit=edit)

    def _learn_types(self, type_ids: set[int]) -> None:
        if unknown := sorted(type_ids - self._types.keys()):
            self._types.update(self._db.rows(_SQL["types"], ids=unknown))
            if not self._types.keys() >= type_ids:
                raise self._damage("an edit names a type that is not there")

    def forget_types(self) -> None:
        """Call after a rollback, which frees the numbers of the types that it added."""
        self._types = {None: None}

    def _damage(self, what: str) -> CatalogError:
        return CatalogError(f"{self._db.name} is damaged: {what}. Run `filemend verify`.")
