"""Edits as the columns that store them. Workers do this, so that the writer has little left."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from msgspec import Struct, json

from filemend._model.file import File, Url, absent, differences, field_bit, gaps
from filemend._model.history import Edit
from filemend._model.idents import uuid_bytes
from filemend._store.sql.database import Footprint
from filemend._store.sql.lookup import KINDS, stem
from filemend._store.sql.revisions import DROPPABLE_URLS, Content, StoredFile

COLUMNS = (
    *("file", "prev", "changed", "origin", "position", "redirect"),
    *("content", "dropped", "size", "md5", "sha256", "mimetype", "gaps", "revision"),
)

# In the content column: the edit brings content of its own, whose id is not yet known.
NEW_CONTENT = -1

_MD5, _SHA1, _SHA256, _URLS = map(field_bit, ("md5", "sha1", "sha256", "urls"))
_UNSHARED = _SHA1 | sum(map(field_bit, ("content_scope", "release_ids", "extra", "state")))
_NO_VALUES = (None,) * 8
_NOTHING = absent("")

_encode = json.Encoder().encode


class Batch(Struct):
    """Rows of the edit table, as columns, but for what only the writer can know.

    Origins, types and redirect targets are still spelled out. New files are numbered from 0 in the
    order of `idents`, and are -1 - number in the file column.
    """

    # The newest editgroup when the edits were planned.
    mark: int
    # For each editgroup, how many edits it has and every field that they change.
    spans: list[tuple[int, int]] = []
    # Only those columns that hold anything.
    columns: dict[str, Sequence[Any]] = {}
    contents: list[str] = []
    idents: list[str] = []
    keys: dict[str, list[int]] = {}
    new_file_keys: dict[str, list[int]] = {}
    # What accepting the edits adds to the count of files with some gaps and type.
    tally: dict[tuple[int, str | None], int] = {}

    @property
    def size(self) -> int:
        return sum(size for size, _ in self.spans)


def encode(editgroups: Sequence[Sequence[Edit]], mark: int) -> Batch:
    encoder = _Encoder(mark)
    for edits in editgroups:
        encoder.add_editgroup(edits)
    return encoder.finish()


def growth(batch: Batch, footprint: Footprint) -> int:
    blobs = (batch.columns.get(name, ()) for name in ("md5", "sha256", "revision"))
    keys = (*batch.keys.values(), *batch.new_file_keys.values())
    origins = set(batch.columns.get("origin", ())) - {None}
    return (
        batch.size * footprint.edit
        + (batch.size - len(batch.idents)) * footprint.head
        + len(batch.idents) * footprint.file
        + len(batch.spans) * footprint.editgroup
        + sum(map(len, keys)) * footprint.key
        + sum(len(text) + footprint.content for text in (*batch.contents, *origins))
        + sum(sum(map(len, filter(None, column))) for column in blobs)
    )


class _Encoder:
    def __init__(self, mark: int) -> None:
        self._batch = Batch(mark)
        self._rows: list[tuple[Any, ...]] = []
        self._keys: dict[str, list[int]] = {kind: [] for kind in KINDS}
        self._new_file_keys: dict[str, list[int]] = {kind: [] for kind in KINDS}
        self._replaced: list[tuple[int, str | None]] = []

    def add_editgroup(self, edits: Sequence[Edit]) -> None:
        all_changed = 0
        for edit in edits:
            all_changed |= self._add(edit)
        self._batch.spans.append((len(edits), all_changed))

    def finish(self) -> Batch:
        batch, rows = self._batch, self._rows
        if rows:
            columns = dict(zip(COLUMNS, zip(*rows, strict=True), strict=True))
            batch.columns = {
                name: column for name, column in columns.items() if column.count(None) < len(rows)
            }
            tally = Counter(zip(columns["gaps"], columns["mimetype"], strict=True))
            tally.pop((None, None), None)
            tally.subtract(Counter(self._replaced))
            batch.tally = dict(tally)
        batch.keys = _sorted(self._keys)
        batch.new_file_keys = _sorted(self._new_file_keys)
        return batch

    def _add(self, edit: Edit) -> int:
        """Adds an edit's row and keys, and says which fields it changes."""
        before, after = edit.before, edit.after
        old: File = _NOTHING
        prev = None
        if isinstance(before, StoredFile):
            keys = self._keys
            file_id = number = before.file_id
            if before.state != "wip":
                old, prev = before, before.edit
            if before.state == "active":
                self._replaced.append((gaps(before), before.mimetype))
        else:
            assert before is None, "an edit starts from the file that the store gave out"
            keys = self._new_file_keys
            number = len(self._batch.idents)
            file_id = -1 - number
            self._batch.idents.append(after.ident)
            keys["ident"].append(stem(after.ident) | number)

        changed = differences(old, after)
        start = file_id, prev, changed, edit.origin, edit.position, after.redirect
        if after.state != "active":
            self._rows.append(start + _NO_VALUES)
            return changed

        md5, sha256, revision = after.md5, after.sha256, edit.revision
        if changed & _MD5 and md5:
            keys["md5"].append(stem(md5) | number)
        if changed & _SHA256 and sha256:
            keys["sha256"].append(stem(sha256) | number)
        if after.sha1 is None:
            keys["bare"] += [stem(digest) | number for digest in (md5, sha256) if digest]
        elif changed & _SHA1:
            keys["sha1"].append(stem(after.sha1) | number)
        # A revision that a file returns to can be found already, through its first holder.
        if revision and prev is None:
            keys["revision"].append(stem(revision) | number)

        content, dropped = self._content(old, after, changed)
        self._rows.append(
            (
                *start,
                content,
                dropped,
                after.size,
                md5 and bytes.fromhex(md5),
                sha256 and bytes.fromhex(sha256),
                after.mimetype,
                gaps(after),
                revision and uuid_bytes(revision),
            )
        )
        return changed

    def _content(self, old: File, new: File, changed: int) -> tuple[int | None, int | None]:
        """The content to refer to, and which of its URLs to drop."""
        if not changed & _UNSHARED and isinstance(old, StoredFile):
            if not changed & _URLS:
                return old.content, old.dropped
            dropped = _dropped(old.content_urls, new.urls)
            if dropped is not None:
                return old.content, dropped or None
        fields = Content(new.sha1, new.content_scope, new.urls, new.release_ids, new.extra)
        self._batch.contents.append(_encode(fields).decode())
        return NEW_CONTENT, None


def _dropped(stored: tuple[Url, ...], wanted: tuple[Url, ...]) -> int | None:
    """The bits of the stored URLs to drop, if that is all it takes to get the wanted ones."""
    if len(stored) > DROPPABLE_URLS:
        return None
    bits = kept = 0
    for position, url in enumerate(stored):
        if kept < len(wanted) and url == wanted[kept]:
            kept += 1
        else:
            bits |= 1 << position
    return bits if kept == len(wanted) else None


def _sorted(keys: dict[str, list[int]]) -> dict[str, list[int]]:
    return {kind: sorted(some) for kind, some in keys.items() if some}
