"""Fills blank files, which have a SHA-1 and neither a size nor another digest, by columns.

They are nearly all that a large import meets. The rows written are those that `batch.encode` would
write for the same edits, but no file is built and no URL is read.
"""

from binascii import unhexlify
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from filemend._model.file import field_bit
from filemend._store.sql.batch import Batch, spans
from filemend._store.sql.database import Database, Row, statements
from filemend._store.sql.lookup import Lookup, keys_of
from filemend._store.sql.revisions import Revisions

_SQL = statements(__file__)

_MIMETYPE, _URLS = field_bit("mimetype"), field_bit("urls")
_BLANK = sum(map(field_bit, ("size", "md5", "sha256")))


class Fills(Struct, frozen=True):
    """What some blank files are to hold, and the evidence."""

    # From `Blanks.find`.
    files: Sequence[Row]
    sizes: Sequence[int]
    md5s: Sequence[str]
    sha256s: Sequence[str]
    types: Sequence[str | None]
    tidy_urls: bool
    origins: Sequence[str]
    lines: Sequence[int]


class Blanks:
    def __init__(self, db: Database, lookup: Lookup, revisions: Revisions) -> None:
        self._db = db
        self._lookup = lookup
        self._revisions = revisions

    def exist(self) -> bool:
        return bool(self._db.rows(_SQL["exist"], blank=_BLANK, mimetype=_MIMETYPE))

    def find(self, sha1s: Sequence[str]) -> dict[str, Row]:
        """Blank files that share their SHA-1 with no other, by it. There may be some more."""
        ids = self._lookup.candidates("sha1", sha1s)
        rows = self._db.rows(_SQL["find"], ids=ids, blank=_BLANK, mimetype=_MIMETYPE)
        found = {row[0]: row for row in rows if row[-1] is not None}
        if len(found) < len(rows):
            for sha1, files in Counter([row[0] for row in rows]).items():
                if files > 1:
                    found.pop(sha1, None)
        return found

    def types(self, files: Sequence[Row]) -> list[str | None]:
        return self._revisions.type_names([file[4] for file in files])

    def encode(self, fills: Fills) -> Batch:
        """A batch for `combined`, which sorts its keys and cuts it into editgroups."""
        _, ids, heads, contents, _, redundant = zip(*fills.files)
        old_types = self.types(fills.files)
        dropped = [bits or None for bits in redundant] if fills.tidy_urls else [None] * len(ids)
        changed = [
            _BLANK + (_MIMETYPE if old != new else 0) + (_URLS if bits else 0)
            for old, new, bits in zip(old_types, fills.types, dropped)
        ]
        tally = {(0 if new else _MIMETYPE, new): n for new, n in Counter(fills.types).items()}
        for old, files in Counter(old_types).items():
            tally[_BLANK + (0 if old else _MIMETYPE), old] = -files
        return Batch(
            mark=0,
            spans=spans([len(ids)], changed),
            columns={
                "file": ids,
                "prev": heads,
                "changed": changed,
                "origin": fills.origins,
                "position": fills.lines,
                "content": contents,
                "dropped": dropped,
                "size": fills.sizes,
                "md5": list(map(unhexlify, fills.md5s)),
                "sha256": list(map(unhexlify, fills.sha256s)),
                "mimetype": fills.types,
                "gaps": [0 if new else _MIMETYPE for new in fills.types],
            },
            keys={"md5": keys_of(fills.md5s, ids), "sha256": keys_of(fills.sha256s, ids)},
            tally=tally,
        )
