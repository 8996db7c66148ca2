"""How WARC and ARC files are named, start a record, and say what it holds."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from filemend._model.digests import Digest, digest_from
from filemend._model.limits import MAX_HEADER_BYTES
from filemend._sources.damage import CutError, DamageError
from filemend._sources.warc.byte_stream import Stream

# A record's start is told within this many bytes.
START_BYTES = 16 * 1024

# A name counts only where the content says nothing.
# A bare .arc is left out, as other formats use it too.
WARC_OR_ARC_NAME = re.compile(r"\.(?:warc(?:\.gz|\.zst)?|(?P<arc>arc)\.gz)$", re.IGNORECASE)

Kind = Literal["response", "resource", "revisit", "other"]


class RecordHeader(NamedTuple):
    kind: Kind
    # None where the block runs up to the next record, whatever length it claims.
    length: int | None
    url: str | None = None
    timestamp: str | None = None
    payload_digest: Digest | None = None
    block_digest: Digest | None = None
    # The crawler stopped early, or put the rest in continuation records, which are never joined.
    partial: bool = False


class Layout(NamedTuple):
    name: str
    # Matches where a record starts.
    start: re.Pattern[bytes]
    # Finds a record among other bytes; its group 1 starts where the record does.
    search: re.Pattern[bytes]
    read_header: Callable[[Stream], RecordHeader]
    # What follows a block, where that is distinct enough to show that its length was right.
    trailers: tuple[bytes, ...]


_KINDS: dict[bytes, Kind] = {
    b"response": "response",
    b"resource": "resource",
    b"revisit": "revisit",
}
_WARC_START = rb"(WARC/\d\.\d{1,2}\r?\n)[\w-]{1,100}:"
_WARC_DATE = re.compile(rb"(\d{4})(?:-(\d\d)(?:-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d))?)?)?)?")
_EARLIEST = (b"", b"01", b"01", b"00", b"00", b"00")
_LENGTH = re.compile(rb"\d{1,19}")
# Both versions: the URL, which may hold spaces, the address, the date, and the length comes last.
_ARC_START = (
    rb"(?>([a-zA-Z][\w+.-]{0,30}:[^\n]{0,15000}?) (?:[0-9a-fA-F.:]{1,45}|-) (\d{8,20}) )"
    rb"(?:[^\n]{0,1200} )?(\S{1,20})\r?\n"
)
# Spaces, control characters, and the bytes that are not UTF-8.
_NOT_IN_URLS = re.compile(r"[\0- \x7f\udc80-\udcff]")


def is_wacz_name(name: str) -> bool:
    return name.lower().endswith(".wacz")


def is_archive_name(name: str) -> bool:
    return is_wacz_name(name) or WARC_OR_ARC_NAME.search(name) is not None


def _read_warc_header(stream: Stream) -> RecordHeader:
    fields = _read_fields(stream)
    length = fields.get(b"content-length", b"")
    if not _LENGTH.fullmatch(length) or b"warc-type" not in fields:
        raise DamageError("the record's header lacks a valid Content-Length or WARC-Type")
    kind = _KINDS.get(fields[b"warc-type"].lower(), "other")
    if kind == "other":
        return RecordHeader(kind, int(length))
    return RecordHeader(
        kind,
        int(length),
        url=_url(fields.get(b"warc-target-uri", b"").removeprefix(b"<").removesuffix(b">")),
        timestamp=_warc_timestamp(fields.get(b"warc-date", b"")),
        payload_digest=_digest(fields.get(b"warc-payload-digest")),
        block_digest=_digest(fields.get(b"warc-block-digest")),
        partial=b"warc-truncated" in fields or b"warc-segment-number" in fields,
    )


def _read_fields(stream: Stream) -> dict[bytes, bytes]:
    room = MAX_HEADER_BYTES
    if not stream.read_line(room).upper().startswith(b"WARC/"):
        raise DamageError("no WARC record starts here")
    fields: dict[bytes, bytes] = {}
    name = b""
    while (line := stream.read_line(room)) not in (b"\r\n", b"\n"):
        room -= len(line)
        if not line.endswith(b"\n"):
            if room:
                raise CutError("the record's header is cut short")
            raise DamageError(f"the record's header passes the limit of {MAX_HEADER_BYTES:,} bytes")
        if name and line[0] in b" \t":
            fields[name] = (fields[name] + b" " + line.strip()).strip()
            continue
        name, colon, value = line.partition(b":")
        name = name.rstrip().lower()
        # A second type means that a cut header has run into the next record's.
        if not colon or (name == b"warc-type" and name in fields):
            raise DamageError("the record's header is malformed")
        fields[name] = value.strip()
    return fields


def _read_arc_header(stream: Stream) -> RecordHeader:
    line = ARC.start.fullmatch(stream.read_line(START_BYTES))
    if line is None:
        raise DamageError("no ARC record starts here")
    url, date, length = line.groups()
    # Writers disagree on what the length of the file's description covers.
    if url.startswith(b"filedesc:"):
        return RecordHeader("other", None)
    if not _LENGTH.fullmatch(length):
        raise DamageError("the record's length is not a number of bytes")
    timestamp = date[:14].ljust(14, b"0").decode()
    return RecordHeader("response", int(length), _url(url), timestamp)


def _url(raw: bytes) -> str | None:
    """The URL as text, with whatever cannot stand in one percent-encoded."""
    text = raw.decode(errors="surrogateescape")
    return _NOT_IN_URLS.sub(lambda match: f"%{ord(match[0]) & 0xFF:02X}", text) or None


def _warc_timestamp(date: bytes) -> str | None:
    parts = _WARC_DATE.match(date)
    if parts is None:
        return None
    return b"".join(a or b for a, b in zip(parts.groups(), _EARLIEST, strict=True)).decode()


def _digest(value: bytes | None) -> Digest | None:
    return digest_from(value.decode(errors="replace")) if value else None


WARC = Layout(
    "WARC",
    start=re.compile(_WARC_START, re.IGNORECASE),
    search=re.compile(_WARC_START),
    read_header=_read_warc_header,
    trailers=(b"\r\n\r\n", b"\n\n"),
)
ARC = Layout(
    "ARC",
    start=re.compile(_ARC_START),
    search=re.compile(rb"\n" + _ARC_START),
    read_header=_read_arc_header,
    trailers=(),
)
