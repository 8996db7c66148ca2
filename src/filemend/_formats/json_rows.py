"""One row of JSON: a file-meta row, a result of sandcrawler, a row of `scan` or a reject.

Each row is told by its keys, so that one input may mix the kinds. The key `sniffer` tells a row of
`scan`, which holds a whole observation, from a file-meta row, whose other keys mean nothing.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Annotated, Any, get_args

from msgspec import Meta, Struct, ValidationError, convert, json
from msgspec.structs import asdict, replace

from filemend._formats.chunks import Malformed, UnclearError, Unusable
from filemend._formats.csv_syntax import Header, column_key
from filemend._formats.csv_tables import TableParser, columns_of
from filemend._formats.dump import read_file, read_urls
from filemend._formats.listing_input import MAPPED_FIELDS, Folder
from filemend._formats.value_parsers import (
    Md5,
    Sha1,
    Sha256,
    quote_value,
    read_digest,
    read_id,
    read_list,
    read_object,
    read_optional_digests,
    read_optional_values,
    read_size,
    read_text,
    read_type,
    with_digest,
)
from filemend._model.claim import CLAIMED_FIELDS
from filemend._model.digests import ALGORITHMS, OPTIONAL_ALGORITHMS
from filemend._model.fields import TEXT_FIELDS
from filemend._model.file import File
from filemend._model.history import timestamp
from filemend._model.limits import MAX_SIZE
from filemend._model.observation import Basis, Flaw, Form, FormName, Observation, Place
from filemend._model.outcomes import INVALID, MISSING_FIELD
from filemend._rules.urls import labelled

Number = Annotated[int, Meta(ge=0, le=MAX_SIZE)]
Time = Annotated[datetime, Meta(tz=True)]
OwnerNumber = Annotated[int, Meta(ge=0, lt=2**32)]
Mode = Annotated[int, Meta(ge=0, le=0o7777)]
_SURROGATE = re.compile("[\ud800-\udfff]")


class MappedKeys(Struct, frozen=True):
    """Reads a row's keys as the columns of a table, as `--map` names them."""

    folder: Folder
    # Each field that is mapped, with its key.
    pairs: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, folder: Folder, columns: Mapping[str, str]) -> "MappedKeys":
        return cls(folder, tuple(columns.items()))

    def read(
        self, row: dict[str, Any], read_unmapped: Callable[[dict[str, Any]], object]
    ) -> Observation | Unusable | None:
        """A row of a known kind keeps its meaning if only its id is mapped. Raises Malformed."""
        if len(self.pairs) == 1 and self.pairs[0][0] == "id":
            key, known = self.pairs[0][1], None
            with suppress(Malformed):
                if (known := read_unmapped(row)) is None:
                    return None
            if isinstance(known, Observation) and key in row:
                return replace(known, id=read_id(key, _cell(row[key])))
        cells = {key: _cell(value) for key, value in row.items()}
        return _table_with(self, tuple(cells)).read_cells(list(cells.values()))


def _read_fields(folder: Folder, row: dict[str, Any]) -> Observation | Unusable:
    """A row whose keys are MAPPED_FIELDS themselves. Raises Malformed."""
    cells = {key: _cell(row[key]) for key in MAPPED_FIELDS if key in row}
    if "folder" not in cells and "path" not in cells:
        # By itself, a name may be a title.
        cells.pop("name", None)
    table = _table_with(MappedKeys(folder, tuple(zip(cells, cells))), tuple(cells))
    value = table.read_cells(list(cells.values()))
    assert value is not None
    if isinstance(value, Observation) and (listed := read_list("urls", row.get("urls"))):
        spelled = [asdict(labelled(one)) if one and type(one) is str else one for one in listed]
        return replace(value, urls=tuple(dict.fromkeys(value.urls + read_urls(spelled))))
    return value


def _cell(value: object) -> str:
    return "" if isinstance(value, dict | list | None) else str(value)


@lru_cache(maxsize=64)
def _table_with(mapped: MappedKeys, keys: tuple[str, ...]) -> TableParser:
    header = Header(1, ",", keys)
    for _, key in mapped.pairs:
        if column_key(key) not in header.keys:
            raise Malformed(f"the row lacks the key {key!r}, which --map names")
    try:
        return TableParser(mapped.folder, header, *columns_of(header, dict(mapped.pairs), {}))
    except UnclearError as error:
        raise Malformed(str(error).removesuffix(".")) from None


class FileMeta(Struct, gc=False, forbid_unknown_fields=True):
    """A row with exactly the five values."""

    sha1hex: Sha1
    md5hex: Md5
    sha256hex: Sha256
    size_bytes: Number
    mimetype: str


_KEYS = FileMeta.__struct_fields__
# A dump line has a mimetype too.
_FILE_META_KEYS = frozenset(_KEYS) - {"mimetype"}
_DUMP_KEYS = frozenset({"ident", "revision", "release_ids"})
_INGEST_KEYS = frozenset({"file_meta", "hit", "request"})
_KNOWN_KEYS = _FILE_META_KEYS | _DUMP_KEYS | _INGEST_KEYS | {"sniffer"}
# sandcrawler's dump of its table has the SHA-1 and a tab before each row.
SHA1_COLUMN = re.compile(rb'\A([0-9a-fA-F]{40})\t(?=\{\s*")')


def read_line(line: bytes, folder: Folder | None = None) -> Observation | File | Unusable:
    column = SHA1_COLUMN.match(line)
    try:
        value = read_row(read_object(line[column.end() :] if column else line), folder)
        if column and not isinstance(value, Unusable):
            _check_key(column[1].decode(), value)
    except Malformed as error:
        return error.unusable()
    return value


def read_row(row: dict[str, Any], folder: Folder | None = None) -> Observation | File | Unusable:
    """Raises Malformed."""
    if folder and _KNOWN_KEYS.isdisjoint(row) and not row.keys().isdisjoint(ALGORITHMS):
        return _read_fields(folder, row)
    if "sniffer" in row and "urls" in row:
        return _read_scan_row(row)
    # sandcrawler's pdftext rows have only the SHA-1 beside their `file_meta`.
    own_keys = _FILE_META_KEYS.intersection(row)
    if own_keys and not (own_keys == {"sha1hex"} and "file_meta" in row):
        return _read_file_meta(row)
    if not _INGEST_KEYS.isdisjoint(row):
        return _read_result(row)
    if not _DUMP_KEYS.isdisjoint(row):
        return read_file(row)
    return _read_rejected_text(row) if _holds_only_text(row) else _read_file_meta(row)


def scan_line(observation: Observation) -> bytes:
    """The line, with its newline. Bytes of a name that are not UTF-8 are shown as U+FFFD."""
    return _json_line(_scan_row(observation))


def reject_line(
    text: bytes, value: Observation | None, *, outcome: str, reason: str, input: str, line: int
) -> bytes:
    """One line of JSON that `import` reads as it read the original row.

    `text` is the row as it was read, and may be empty if there is a `value`.
    """
    reject: dict[str, Any] = {"outcome": outcome, "reason": reason, "input": input, "line": line}
    try:
        row = read_object(text)
    except Malformed:
        row = _scan_row(value) if value else {}
        if not value:
            reject["text"] = text.rstrip(b"\r\n").decode(errors="backslashreplace")
    else:
        if _holds_only_text(row):
            reject["text"] = row["reject"]["text"]
        elif value and _KNOWN_KEYS.isdisjoint(row):
            # What a table's row means depends on its listing's folder, and on --map.
            row = _scan_row(value)
    return _json_line(row | {"reject": reject})


def _read_file_meta(row: dict[str, Any]) -> Observation | Unusable:
    values = _read_values(row)
    return _lacking(values) or Observation(**values, **read_optional_values(row, "hex"))


def _read_result(row: dict[str, Any]) -> Observation | Unusable:
    meta = row.get("file_meta")
    if meta in (None, ""):
        status = quote_value(row.get("status"))
        return Unusable(MISSING_FIELD, f"file_meta is missing: the ingest's status is {status}")
    if not isinstance(meta, dict):
        raise Malformed(f"file_meta is not an object: {quote_value(meta)}")
    value = _read_file_meta(meta)
    if isinstance(value, Observation):
        _check_key(row.get("sha1hex"), value)
    return value


def _check_key(key: object, value: Observation | File) -> None:
    if (sha1 := read_digest("sha1hex", key, "sha1")) and sha1 != value.sha1:
        raise Malformed(f"the row has two SHA-1s: {sha1} and {value.sha1}")


def _read_values(row: dict[str, Any]) -> dict[str, Any]:
    """The values under _KEYS, in their order, by field."""
    return {
        "sha1": read_digest("sha1hex", row.get("sha1hex"), "sha1"),
        "md5": read_digest("md5hex", row.get("md5hex"), "md5"),
        "sha256": read_digest("sha256hex", row.get("sha256hex"), "sha256"),
        "size": read_size("size_bytes", row.get("size_bytes")),
        "mimetype": read_type("mimetype", row.get("mimetype")),
    }


def _lacking(values: dict[str, Any]) -> Unusable | None:
    """The verdict on a row that lacks some of the five values."""
    if None not in values.values():
        return None
    missing = [key for key, value in zip(_KEYS, values.values(), strict=True) if value is None]
    verb = "is" if len(missing) == 1 else "are"
    return Unusable(MISSING_FIELD, f"{', '.join(missing)} {verb} missing")


def _json_line(row: dict[str, Any]) -> bytes:
    try:
        return json.encode(row) + b"\n"
    except UnicodeEncodeError:
        import json as lenient

        text = lenient.dumps(row, ensure_ascii=False, separators=(",", ":"))
        return "".join("\ufffd" if "\ud800" <= c <= "\udfff" else c for c in text).encode() + b"\n"


def _scan_row(observation: Observation) -> dict[str, Any]:
    values = _values(observation)
    place = observation.place
    row = values | (_location(place) if place else {})
    row["urls"] = [{"url": url.url, "rel": url.rel} for url in observation.urls]
    row["sniffer"] = place.sniffer if place else None
    if observation.basis == "claimed":
        row["claimed"] = True
    occasional = {
        "forms": [{"form": form.name, **_values(form)} for form in observation.forms],
        "other_types": observation.other_types,
        "flaw": observation.flaw,
        "revisit": observation.revisit,
        "id": observation.id,
        "columns": observation.columns,
        **{name: getattr(observation, name) for name in TEXT_FIELDS},
        "captured": observation.captured,
        "basis": observation.basis != _implied_basis(row) and observation.basis,
        "partial": not values.keys() >= set(_KEYS) and not observation.revisit,
    }
    return row | {key: value for key, value in occasional.items() if value}


def _read_scan_row(row: dict[str, Any]) -> Observation | Unusable:
    """The reverse of `_scan_row`. Raises Malformed."""
    values = _read_values(row)
    flaw, other_types = row.get("flaw"), read_list("other_types", row.get("other_types"))
    if flaw is not None and flaw not in get_args(Flaw):
        raise Malformed(f"flaw is none of {', '.join(get_args(Flaw))}: {quote_value(flaw)}")
    observation = Observation(
        **values,
        basis=_read_basis(row),
        urls=read_urls(row.get("urls")),
        place=_read_place(row),
        forms=tuple(map(_read_form, read_list("forms", row.get("forms")))),
        flaw=flaw,
        revisit=read_digest("revisit", row.get("revisit"), None),
        other_types=tuple(filter(None, (read_type("other_types", one) for one in other_types))),
        id=read_text("id", row.get("id")),
        columns=tuple(
            filter(read_list("columns", row.get("columns")).__contains__, CLAIMED_FIELDS)
        ),
        **read_optional_values(row, "hex"),
        captured=read_text("captured", row.get("captured")),
    )
    if observation.revisit:
        return observation
    if row.get("partial") is True:
        return with_digest(observation)
    return _lacking(values) or observation


def _values(seen: Observation | Form) -> dict[str, Any]:
    values = (seen.sha1, seen.md5, seen.sha256, seen.size, seen.mimetype)
    optional = ((f"{name}hex", getattr(seen, name)) for name in OPTIONAL_ALGORITHMS)
    pairs = *zip(_KEYS, values, strict=True), *optional
    return {key: value for key, value in pairs if value is not None}


def _location(place: Place) -> dict[str, Any]:
    location = {
        "path" if place.offset is None else "archive": place.source,
        "offset": place.offset,
        "member": place.member,
        "url": place.url,
        "timestamp": place.timestamp,
        "status": place.status,
        "modified": place.modified,
        "inode": place.inode,
        "address": place.address,
        "uid": place.uid,
        "gid": place.gid,
        "mode": place.mode,
        # JSON has no spelling for a name that is not UTF-8.
        "link": None if _SURROGATE.search(place.link or "") else place.link,
    }
    return {key: value for key, value in location.items() if value is not None}


def _implied_basis(row: dict[str, Any]) -> Basis:
    if row.get("claimed") is True:
        return "claimed"
    return "sniffed" if row.get("sniffer") else "stated"


def _read_basis(row: dict[str, Any]) -> Basis:
    basis: Basis = row.get("basis") or _implied_basis(row)
    if basis not in get_args(Basis):
        raise Malformed(f"basis is none of {', '.join(get_args(Basis))}: {quote_value(basis)}")
    return basis


def _read_place(row: dict[str, Any]) -> Place | None:
    source = read_text("archive", row.get("archive")) or read_text("path", row.get("path"))
    if source is None:
        return None
    return Place(
        source=source,
        offset=read_size("offset", row.get("offset")),
        member=read_text("member", row.get("member")),
        url=read_text("url", row.get("url")),
        timestamp=read_text("timestamp", row.get("timestamp")),
        status=read_size("status", row.get("status")),
        sniffer=read_text("sniffer", row.get("sniffer")),
        modified=_read_time("modified", row.get("modified")),
        inode=read_size("inode", row.get("inode")),
        address=read_text("address", row.get("address")),
        uid=_read_number("uid", row.get("uid"), OwnerNumber),
        gid=_read_number("gid", row.get("gid"), OwnerNumber),
        mode=_read_number("mode", row.get("mode"), Mode),
        link=read_text("link", row.get("link")),
    )


def _read_number(key: str, value: object, kind: Any) -> int | None:
    try:
        return None if value is None else int(convert(value, kind))
    except ValidationError:
        raise Malformed(f"{key} is no number in its range: {quote_value(value)}") from None


def _read_time(key: str, value: object) -> str | None:
    try:
        return None if value is None else time_text(convert(value, Time))
    except ValidationError:
        raise Malformed(f"{key} is no time in RFC 3339: {quote_value(value)}") from None


def time_text(moment: datetime | None) -> str | None:
    """None too for a time that UTC takes out of the calendar."""
    try:
        return timestamp(moment) if moment else None
    except OverflowError:
        return None


def _read_form(entry: object) -> Form:
    if not isinstance(entry, dict) or entry.get("form") not in get_args(FormName):
        raise Malformed(f"an entry of forms names none of {', '.join(get_args(FormName))}")
    values = _read_values(entry)
    if any(value is None for name, value in values.items() if name != "mimetype"):
        raise Malformed("an entry of forms lacks a digest or its size")
    return Form(name=entry["form"], **values, **read_optional_digests(entry, "hex"))


def _holds_only_text(row: dict[str, Any]) -> bool:
    """Whether the row is the reject of something that had no values to keep."""
    return len(row) == 1 and isinstance(row.get("reject"), dict) and "text" in row["reject"]


def _read_rejected_text(row: dict[str, Any]) -> Unusable:
    """The earlier verdict on a row that `_holds_only_text`."""
    reject = row["reject"]
    reason = reject.get("reason")
    return Unusable(
        MISSING_FIELD if reject.get("outcome") == MISSING_FIELD else INVALID,
        reason if isinstance(reason, str) and reason else "the line was unreadable",
    )
