"""S3 Inventory reports: a `manifest.json`, and the data files that it names."""

import csv
import hashlib
import io
import os
import posixpath
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO, Literal, cast
from urllib.parse import quote, unquote_plus

from msgspec import DecodeError, Struct, field, json

from filemend._formats.chunks import (
    Chunk,
    Malformed,
    Parser,
    Row,
    UnclearError,
    count_byte,
    line_chunks,
    read_lines,
)
from filemend._formats.compression import open_blocks, stream_of
from filemend._formats.csv_syntax import column_key, split_record
from filemend._formats.listing_input import CERTAIN, Guess, Input
from filemend._formats.value_parsers import quote_value, read_size
from filemend._model.errors import missing_extra
from filemend._model.file import Url
from filemend._model.history import timestamp
from filemend._model.limits import MAX_LINE_BYTES
from filemend._model.messages import printable
from filemend._model.observation import Observation, Place
from filemend._model.repair import SET_ASIDE, UNFINISHED
from filemend._rules.object_urls import is_object_url

_OF_OBJECT = ("bucket", "key", "size", "lastmodifieddate", "etag")
_USED = (*_OF_OBJECT, "islatest", "isdeletemarker", "ismultipartuploaded", "encryptionstatus")
_MD5 = re.compile(r'"?([0-9a-fA-F]{32})"?')
_BUCKET = re.compile(r"[\w.-]{1,255}", re.ASCII)
# Under any other encryption, and in a directory bucket, an ETag only looks like an MD5.
_KEEPS_MD5 = ("", "NOT-SSE", "SSE-S3")
_DIRECTORY_BUCKET = "--x-s3"
_BATCH_ROWS = 8000


class _DataFile(Struct):
    key: str
    md5: str = field(name="MD5checksum")


class _Manifest(Struct, rename="camel"):
    file_format: Literal["CSV", "Parquet", "ORC"]
    file_schema: str
    files: list[_DataFile]


def is_manifest(start: bytes) -> bool:
    """It may lack one of its keys, which the reader then names."""
    keys = b'"destinationBucket"', b'"fileSchema"', b'"MD5checksum"'
    return start.lstrip()[:1] == b"{" and sum(key in start for key in keys) >= len(keys) - 1


def recognise(input: Input) -> Guess | None:
    return Guess(2 * CERTAIN, "s3-inventory") if is_manifest(input.start) else None


def reader(input: Input, format: str) -> tuple[Parser, Iterator[Chunk]]:
    """Lines are numbered on through the data files."""
    try:
        manifest = json.decode(stream_of(input.blocks).read(MAX_LINE_BYTES), type=_Manifest)
    except (DecodeError, UnicodeError, RecursionError) as error:
        raise UnclearError(
            f"it is no sound manifest of an S3 Inventory ({error}). Get a whole copy."
        ) from None
    return _InventoryParser(), _chunks(input, manifest)


class _InventoryParser(Parser, frozen=True):
    """A chunk is CSV as S3 writes it, and its legend names the columns."""

    def rows(self, chunk: Chunk) -> list[Row]:
        return read_lines(chunk, partial(_read, chunk.legend.decode().split(",")))


def _read(columns: list[str], line: bytes) -> Observation | None:
    cells = split_record(line.decode(errors="surrogateescape"), ",")
    if not cells:
        raise Malformed("the row is not CSV as S3 writes it, with commas between quoted cells")
    if len(cells) != len(columns):
        raise Malformed(f"the row has {len(cells)} cells, but fileSchema has {len(columns)}")
    row = dict(zip(columns, cells, strict=True))
    if _says(row, "isdeletemarker", "true") or _says(row, "islatest", "false"):
        return None
    try:
        key = unquote_plus(row["key"].encode().decode(), errors="strict")
    except UnicodeError:
        raise Malformed(f"the key is not UTF-8: {quote_value(row['key'])}") from None
    if not _BUCKET.fullmatch(row["bucket"]):
        raise Malformed(f"Bucket is no bucket's name: {quote_value(row['bucket'])}")
    if not key:
        raise Malformed("the row lacks its key")
    size = read_size("Size", row.get("size"))
    # As in a walk of the bucket: a console's mark of a folder, and what `repair` keeps.
    if (key.endswith("/") and not size) or key.endswith((SET_ASIDE, UNFINISHED)):
        return None
    address = f"s3://{row['bucket']}/{key}"
    url, name = quote(address, safe=":/"), printable(address)
    modified = _time(row.get("lastmodifieddate"))
    return Observation(
        md5=_md5(row),
        size=size,
        basis="claimed",
        urls=(Url(url=url, rel="repository"),),
        place=Place(source=name, modified=modified, address=None if name == address else url),
    )


def _says(row: dict[str, str], column: str, word: str) -> bool:
    """Any other word would pass an old version off as the object."""
    if (said := row.get(column, "").lower()) not in ("", "true", "false"):
        raise Malformed(f"a cell that must be true or false is {quote_value(row[column])}")
    return said == word


def _md5(row: dict[str, str]) -> str | None:
    is_opaque = (
        _says(row, "ismultipartuploaded", "true")
        or row.get("encryptionstatus", "") not in _KEEPS_MD5
        or row["bucket"].endswith(_DIRECTORY_BUCKET)
    )
    etag = _MD5.fullmatch(row.get("etag", ""))
    return etag[1].lower() if etag and not is_opaque else None


def _time(text: str | None) -> str | None:
    """In whole seconds, as S3 gives it when it is asked about the object."""
    if not text:
        return None
    try:
        moment = datetime.fromisoformat(text)
        return timestamp(moment.replace(microsecond=0, tzinfo=moment.tzinfo or UTC))
    except (ValueError, OverflowError):
        raise Malformed(f"LastModifiedDate is no time: {quote_value(text)}") from None


def _chunks(input: Input, manifest: _Manifest) -> Iterator[Chunk]:
    line = 1
    for data_file in manifest.files:
        with _verified_copy(input, data_file) as file:
            if manifest.file_format == "CSV":
                pieces = _csv_pieces(file, manifest.file_schema)
            else:
                pieces = _arrow_pieces(file, manifest.file_format, data_file.key)
            for columns, chunk in pieces:
                if not {"bucket", "key"} <= set(columns):
                    raise UnclearError("its schema lacks the bucket or the key.")
                yield Chunk(line, chunk.data, ",".join(columns).encode(), chunk.overlong)
                line += count_byte(chunk.data, b"\n") + (not chunk.data.endswith(b"\n"))


@contextmanager
def _verified_copy(input: Input, data_file: _DataFile) -> Iterator[BinaryIO]:
    """A copy, so that no row is read before the checksum is known to be right."""
    name, places = quote_value(posixpath.basename(data_file.key)), []
    with TemporaryFile() as copy:
        for place in _places(input, data_file.key):
            places.append(place)
            try:
                with input.open_file(place) as file:
                    shutil.copyfileobj(file, copy, 1 << 20)
                break
            except FileNotFoundError:
                continue
            except (OSError, ValueError) as error:
                raise UnclearError(
                    f"{printable(place)} cannot be copied to the temporary folder: {error}."
                ) from error
        else:
            raise UnclearError(
                f"its data file {name} is missing. Put it at {printable(places[0])}."
            )
        copy.seek(0)
        md5 = hashlib.file_digest(copy, partial(hashlib.md5, usedforsecurity=False)).hexdigest()
        if md5 != data_file.md5.lower():
            raise UnclearError(
                f"{printable(place)} does not have the MD5 that the manifest gives it. "
                "Get a sound copy."
            )
        copy.seek(0)
        yield cast(BinaryIO, copy)


def _places(input: Input, key: str) -> Iterator[str]:
    """Where a data file may be. S3 puts `data` beside the folder of the manifest.

    It is never in a bucket that only the manifest names, which the user may not want to ask.
    """
    name = posixpath.basename(key)
    if is_object_url(input.name):
        yield f"s3://{input.name.split('/')[2]}/{key}"
        yield f"{input.name.rsplit('/', 2)[0]}/data/{name}"
        return
    folder = Path(os.fsdecode(input.folder.path))
    yield str(folder.parent / "data" / name)
    nearby = [folder / "data" / name, folder / name]
    if not key.startswith("/") and ".." not in key:
        nearby.append(folder / key)
    yield from map(str, nearby)


def _csv_pieces(file: BinaryIO, schema: str) -> Iterator[tuple[list[str], Chunk]]:
    columns = list(map(column_key, schema.split(",")))
    with open_blocks(file) as blocks:
        yield from ((columns, chunk) for chunk in line_chunks(blocks))


def _arrow_pieces(file: BinaryIO, format: str, key: str) -> Iterator[tuple[list[str], Chunk]]:
    try:
        from pyarrow import ArrowException, orc, parquet
    except ImportError:
        raise missing_extra("parquet", f"Reading an S3 Inventory in {format}") from None
    try:
        if format == "ORC":
            table = orc.ORCFile(file)
            names = [name for name in table.schema.names if column_key(name) in _USED]
            batches = (table.read_stripe(at, names) for at in range(table.nstripes))
        else:
            table = parquet.ParquetFile(file)
            names = [name for name in table.schema_arrow.names if column_key(name) in _USED]
            batches = table.iter_batches(_BATCH_ROWS, columns=names)
        for batch in batches:
            for start in range(0, len(batch), _BATCH_ROWS):
                yield _as_csv(batch.slice(start, _BATCH_ROWS).to_pydict())
    except (ArrowException, OSError, ValueError, OverflowError) as error:
        raise UnclearError(f"{quote_value(key)} is no sound {format} file ({error}).") from None


def _as_csv(table: dict[str, list[Any]]) -> tuple[list[str], Chunk]:
    """Only CSV has its keys encoded."""
    columns = {column_key(name): values for name, values in table.items()}
    if "key" in columns:
        columns["key"] = [quote(key or "") for key in columns["key"]]
    text = io.StringIO()
    csv.writer(text).writerows(zip(*columns.values(), strict=True))
    return list(columns), Chunk(1, text.getvalue().encode())
