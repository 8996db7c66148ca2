"""Encodes edits as the rows that store them. Workers do this, to spare the writer."""

from binascii import unhexlify
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import accumulate, chain, compress, count, pairwise
from operator import not_, or_
from typing import Any, NamedTuple

from msgspec import Struct, field, json, msgpack
from msgspec.structs import replace

from filemend._model.digests import ALGORITHMS
from filemend._model.file import File, Url, field_bit, gaps_by_row
from filemend._model.history import EditBatch
from filemend._model.table import (
    Column,
    Table,
    concatenated,
    counted_pairs,
    holds_values,
    picker,
    records_in,
    rows_where,
    with_bits,
)
from filemend._store.sql.database import Footprint
from filemend._store.sql.key_blocks import KEY_BYTES
from filemend._store.sql.location_rows import EncodedLocations, encode_locations
from filemend._store.sql.lookup_index import SEARCH_KINDS, keys_of
from filemend._store.sql.revisions import (
    BINARY_DIGESTS,
    DROPPABLE_URLS,
    TYPE_SOURCES,
    BriefContent,
    Content,
    Revision,
    without_dropped,
)
from filemend._store.sql.search_keys import url_keys

# In the content column: the edit brings content of its own, whose id is not yet known.
NEW_CONTENT = -1

_SHA1, _STATE, _URLS = field_bit("sha1"), field_bit("state"), field_bit("urls")
_UNSHARED = sum(map(field_bit, ("state", *Content.__struct_fields__))) - _URLS
# The columns that hold a name, which the writer replaces with its number in another table.
_NAMED_COLUMNS = "origin", "mimetype", "redirect"
_SOURCE_NUMBERS = {source: number for number, source in TYPE_SOURCES.items()}

_encode, _decode = json.Encoder().encode, json.Decoder(Content).decode


class EditRows(Struct):
    """Rows of the edit table, as columns, but for what only the writer can know.

    New files are numbered from 0 in the order of `idents`, and are -1 - number in the file column.
    """

    # Only those columns that hold anything. Each of _NAMED_COLUMNS holds indexes into its `names`.
    columns: dict[str, Sequence[Any]] = {}
    names: dict[str, list[str | None]] = {}
    # Columns of the content table, but for its ids.
    contents: dict[str, Sequence[Any]] = {}
    idents: list[str] = []
    # Packed look-up keys by kind, with their edit's row in place of its file's id.
    keys: dict[str, bytes] = {}
    locations: EncodedLocations = field(default_factory=EncodedLocations)

    def __len__(self) -> int:
        return len(self.columns.get("file", ()))

    def share_origins(self) -> bool:
        """Not so for the files of a folder, each of which cites its own path."""
        return "position" in self.columns or len(self.names.get("origin", ())) < max(len(self), 2)

    def growth(self, footprint: Footprint) -> int:
        blobs = (self.columns.get(name, ()) for name in (*BINARY_DIGESTS, "revision"))
        keys = sum(len(some) for kind, some in self.keys.items() if kind not in SEARCH_KINDS)
        blocks = sum(len(self.keys.get(kind, b"")) for kind in SEARCH_KINDS)
        texts = [*self.contents.get("fields", ()), *filter(None, self.names.get("origin", ()))]
        return (
            len(self) * footprint.edit
            + (len(self) - len(self.idents)) * footprint.head
            + len(self.idents) * footprint.file
            + self.locations.growth(footprint.location)
            + keys // KEY_BYTES * footprint.key
            + blocks
            + sum(len(text) + footprint.content for text in texts)
            + sum(map(len, filter(None, chain(*blobs, self.contents.get("sha1", ())))))
        )


class EncodedEdits(Struct):
    """Edits on their way to the writer, which has the objects of only one part at a time."""

    # Each is `EditRows` as MessagePack.
    parts: list[bytes]
    # For each editgroup, how many edits it has and every field that they change.
    spans: list[tuple[int, int]]
    new_files: int
    has_redirects: bool
    # What accepting the edits adds to the count of files with some gaps and type.
    tally: Counter[tuple[int, str | None]]
    # The newest editgroup when the edits were planned.
    mark: int = 0

    def rows(self) -> Iterator[EditRows]:
        return map(_unpack, self.parts)

    def growth(self, footprint: Footprint) -> int:
        rows = sum(some.growth(footprint) for some in self.rows())
        return rows + len(self.spans) * footprint.editgroup


class EncodedPart(NamedTuple):
    rows: bytes
    changed: Sequence[int]
    new_files: int
    has_redirects: bool
    tally: Counter[tuple[int, str | None]]


_unpack = msgpack.Decoder(EditRows).decode


def in_editgroups(parts: Sequence[EncodedPart], sizes: Sequence[int], mark: int) -> EncodedEdits:
    """The edits of all the parts, cut into editgroups of these sizes."""
    changed = concatenated(part.changed for part in parts)
    cuts = pairwise(accumulate(sizes, initial=0))
    tally: Counter[tuple[int, str | None]] = Counter()
    for part in parts:
        tally.update(part.tally)
    return EncodedEdits(
        [part.rows for part in parts],
        [(end - start, reduce(or_, set(changed[start:end]))) for start, end in cuts],
        sum(part.new_files for part in parts),
        any(part.has_redirects for part in parts),
        tally,
        mark,
    )


def encode(edits: EditBatch) -> EncodedPart:
    before = Table(Revision, len(edits), edits.before.columns)
    after, changed, encoded = edits.after, edits.changed, EditRows()
    files, previous = before["position"], before["edit"]
    if before.has("state"):
        numbers = count(-1, -1)
        encoded.idents = list(compress(after["ident"], map(not_, files)))
        files = [position or next(numbers) for position in files]
        previous = [None if state == "wip" else id for id, state in zip(previous, before["state"])]
    gaps: Column = gaps_by_row(after)
    if after.has("state"):
        gaps = [bits if state == "active" else None for bits, state in zip(gaps, after["state"])]
    columns = {
        "file": files,
        "prev": previous,
        "changed": changed,
        "gaps": gaps,
        **{name: edits.details[name] for name in ("origin", "revision")},
        "position": edits.details["line"],
        **{name: after[name] for name in ("size", "mimetype", "type_source", "redirect")},
        **{name: after[name] for name in BINARY_DIGESTS},
        **_contents(encoded, before, edits),
    }
    encoded.locations = encode_locations(edits, files)
    _add_keys(encoded, after, columns)
    for name, column in columns.items():
        if holds_values(column):
            encoded.columns[name] = _stored(encoded, name, column)
    tally = _tally(before, columns)
    return EncodedPart(
        msgpack.encode(encoded), changed, len(encoded.idents), after.has("redirect"), tally
    )


def _stored(encoded: EditRows, name: str, column: Column) -> Column:
    if name in BINARY_DIGESTS:
        return [digest and unhexlify(digest) for digest in column]
    if name == "type_source":
        return list(map(_SOURCE_NUMBERS.__getitem__, column))
    if name in _NAMED_COLUMNS:
        encoded.names[name] = names = list(set(column))
        return list(map(dict(zip(names, count())).__getitem__, column))
    return column


def _contents(encoded: EditRows, before: Table[Revision], edits: EditBatch) -> dict[str, Column]:
    """The content that each edit refers to, which of its URLs it drops, and the SHA-1 it adds."""
    contents, dropped = list(before["content"]), list(before["dropped"])
    after, changed = edits.after, edits.changed
    stored, wanted, states = before["content_urls"], list(after["urls"]), after["state"]
    held = before["content_sha1"]
    owners = []
    for row in rows_where(with_bits(changed, _UNSHARED | _URLS | (_SHA1 if any(held) else 0))):
        if not changed[row] & (_STATE | _URLS):
            wanted[row] = without_dropped(stored[row], dropped[row])
        elif row in edits.stored_urls:
            wanted[row] = edits.stored_urls[row]
        is_unshared = changed[row] & _UNSHARED or (changed[row] & _SHA1 and held[row])
        bits = None if is_unshared else _dropped(stored[row], wanted[row])
        dropped[row] = bits or None
        if states[row] != "active":
            contents[row] = None
        elif bits is None:
            contents[row] = NEW_CONTENT
            owners.append(row)
    sha1s = [
        None if other or content == NEW_CONTENT else sha1
        for sha1, other, content in (() if all(held) else zip(after["sha1"], held, contents))
    ]
    if owners:
        files = after.replace(urls=wanted).take(owners)
        fields = records_in(Content, len(files), files.columns)
        for at, text in enumerate(picker(owners)(before["stored_content"])):
            if text:
                brief = {name: getattr(fields[at], name) for name in BriefContent.__struct_fields__}
                fields[at] = replace(_decode(text), **brief)
        texts = list(map(bytes.decode, map(_encode, fields)))
        encoded.contents = {"sha1": list(files["sha1"]), "fields": texts}
        relinked = [row for row in owners if changed[row] & (_STATE | _URLS) and wanted[row]]
        encoded.keys = url_keys(picker(relinked)(wanted), relinked) if relinked else {}
    return {"content": contents, "dropped": dropped, "sha1": sha1s}


def _dropped(stored: tuple[Url, ...], wanted: tuple[Url, ...]) -> int | None:
    """The bits of the stored URLs to drop, if that is all it takes to get the wanted ones."""
    if len(stored) > DROPPABLE_URLS:
        return None
    bits = kept = 0
    for position, url in enumerate(stored):
        if kept < len(wanted) and (url is wanted[kept] or url == wanted[kept]):
            kept += 1
        else:
            bits |= 1 << position
    return bits if kept == len(wanted) else None


def _tally(before: Table[Revision], columns: dict[str, Column]) -> Counter[tuple[int, str | None]]:
    old_gaps = before["gaps"]
    if before.has("state"):
        old_gaps = [bits if prev else None for bits, prev in zip(old_gaps, columns["prev"])]
    tally = counted_pairs(columns["gaps"], columns["mimetype"])
    tally.subtract(counted_pairs(old_gaps, before["mimetype"]))
    return Counter({key: files for key, files in tally.items() if key[0] is not None})


def _add_keys(encoded: EditRows, after: Table[File], columns: dict[str, Column]) -> None:
    """Adds a look-up key for each value that an edit brings."""
    files, changed = columns["file"], columns["changed"]

    def add(kind: str, values: Column, are_brought: Column) -> None:
        rows: Column = range(len(files))
        if not (all(values) and all(are_brought)):
            rows = rows_where(
                value and is_brought for value, is_brought in zip(values, are_brought)
            )
            values = picker(rows)(values)
        if values:
            encoded.keys[kind] = encoded.keys.get(kind, b"") + keys_of(values, rows)

    any_changed = reduce(or_, set(changed), 0)
    for name in ALGORITHMS:
        if any_changed & (bit := field_bit(name)):
            add(name, after[name], with_bits(changed, bit))
        if name != "sha1" and after.has(name) and not all(after["sha1"]):
            add("bare", after[name], list(map(not_, after["sha1"])))
    if encoded.idents:
        add("ident", after["ident"], [id < 0 for id in files])
    if any(columns["revision"]):
        # A revision that a file returns to can be found already, through its first holder.
        add("revision", columns["revision"], list(map(not_, columns["prev"])))
