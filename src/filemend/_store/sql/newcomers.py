"""Files that a dump brings, worked out for their rows while they are at hand.

The rows written are those that `batch.encode` would write for the same creations, but no file is
built a second time.
"""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from filemend._model.file import File, absent, differences, gaps
from filemend._store.sql.batch import NEW_CONTENT, Batch, content_columns, finished, spans
from filemend._store.sql.revisions import decode_content

_NOTHING = absent("")


class Newcomer(Struct, frozen=True, gc=False, array_like=True):
    ident: str
    revision: str | None
    size: int | None
    md5: str | None
    sha256: str | None
    mimetype: str | None
    changed: int
    gaps: int
    # Its row of the content table.
    sha1: str | None
    redundant: int | None
    fields: str

    def file(self) -> File:
        values = self.size, self.md5, self.sha1, self.sha256, self.mimetype
        content = astuple(decode_content(self.fields))
        return File(self.ident, "active", self.revision, None, *values, *content)


def newcomers(files: Sequence[File]) -> list[Newcomer]:
    """Of active files."""
    return list(
        map(
            Newcomer,
            [file.ident for file in files],
            [file.revision for file in files],
            [file.size for file in files],
            [file.md5 for file in files],
            [file.sha256 for file in files],
            [file.mimetype for file in files],
            map(differences, repeat(_NOTHING), files),
            map(gaps, files),
            *content_columns(files).values(),
        )
    )


def creating(files: Sequence[Newcomer], origins: Sequence[str], lines: Sequence[int]) -> Batch:
    """A batch for `combined` to finish."""
    of = dict(zip(Newcomer.__struct_fields__, map(list, zip(*map(astuple, files)))))
    contents = {name: of.pop(name) for name in ("sha1", "redundant", "fields")}
    batch = Batch(0, spans([len(files)], of["changed"]), contents=contents, idents=of.pop("ident"))
    columns: dict[str, Sequence[Any]] = {
        **of,
        "file": list(range(-1, -1 - len(files), -1)),
        "prev": [None] * len(files),
        "content": [NEW_CONTENT] * len(files),
        "origin": origins,
        "position": lines,
    }
    return finished(batch, columns, batch.idents, contents["sha1"])
