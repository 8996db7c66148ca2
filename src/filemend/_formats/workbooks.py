"""Workbooks of Excel and LibreOffice. Each sheet is read as the table that it would be saved as."""

import csv
import io
import os
import resource
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec import msgpack
from msgspec.structs import replace

from filemend._formats.charsets import ZIP_MAGIC
from filemend._formats.chunks import Chunk, Parser, Row, UnclearError
from filemend._formats.compression import BLOCK_BYTES
from filemend._formats.csv_syntax import FRACTION_MARK
from filemend._formats.digest_join import joined_by_path
from filemend._formats.listing_input import CERTAIN, Guess, Input
from filemend._formats.padded_numbers import Padding, Paddings, paddings_in
from filemend._formats.registry import reader_for
from filemend._formats.value_parsers import EXACT_FLOATS, quote_value
from filemend._model.limits import MAX_WORKBOOK_BYTES, MAX_WORKBOOK_MEMORY
from filemend._system.processes import WorkerDiedError, Workers

_TOO_LARGE = (
    f"the workbook passes the limit of {MAX_WORKBOOK_BYTES:,} bytes unpacked, or of "
    f"{MAX_WORKBOOK_MEMORY:,} in memory. Save the sheet as CSV."
)
# So that a row is one line, and keeps its number.
_ONE_LINE = str.maketrans("\t\r\n", "   ")


def recognise(input: Input) -> Guess | None:
    is_open_document = b"opendocument" in input.start[:100]
    format = "ods" if is_open_document else "xlsx"
    return Guess(2 * CERTAIN, format) if input.start.startswith(ZIP_MAGIC) else None


def reader(input: Input, format: str) -> tuple[Parser, Iterator[Chunk]]:
    """Lines are numbered on through the sheets that are read."""
    tables: list[tuple[Parser, Iterator[Chunk]]] = []
    lines_before, refusals, notes = [0], [], []
    for name, text in _sheets(input.blocks).items():
        blocks = (text[at : at + BLOCK_BYTES] for at in range(0, len(text), BLOCK_BYTES))
        sheet = Input(input.name, blocks, input.notes, "tsv", input.columns, "utf-8", input.base)
        sheet.sheet_name = name
        try:
            tables.append(reader_for(sheet)[1:])
        except UnclearError as error:
            refusals.append(f"in the sheet {quote_value(name)}, {error}")
            notes.append(f"The sheet {quote_value(name)} of {input.name} was left out: {error}")
            continue
        if lines_before[-1]:
            start = lines_before[-1] + 1
            notes.append(f"Row 1 of the sheet {quote_value(name)} is line {start} of {input.name}.")
        lines_before.append(lines_before[-1] + text.count(b"\n"))
    if refusals and not tables:
        raise UnclearError(refusals[0])
    input.notes += notes
    chunks = (
        replace(
            chunk,
            first_line=before + chunk.first_line,
            legend=msgpack.encode((number, before, chunk.legend)),
        )
        for number, ((_, own), before) in enumerate(zip(tables, lines_before))
        for chunk in own
    )
    whole = _WorkbookParser([parser for parser, _ in tables])
    return joined_by_path(whole, chunks) if len(tables) > 1 else (whole, chunks)


class _WorkbookParser(Parser, frozen=True):
    sheets: list[Parser]

    def rows(self, chunk: Chunk) -> list[Row]:
        number, before, legend = msgpack.decode(chunk.legend)
        rows = self.sheets[number].rows(Chunk(chunk.first_line - before, chunk.data, legend))
        return [replace(row, line=before + row.line) for row in rows] if before else rows


def _sheets(blocks: Iterator[bytes]) -> dict[str, bytes]:
    """The sheets that are not empty, as TSV.

    The library keeps every cell up to the last that is filled, and aborts when memory runs out. So
    it gets a process of its own.
    """
    data = bytearray()
    for block in blocks:
        data += block
        if len(data) > MAX_WORKBOOK_BYTES:
            raise UnclearError(_TOO_LARGE)
    try:
        with Workers(1) as worker:
            return worker.submit(_convert, data).result()
    except WorkerDiedError as error:
        raise UnclearError(_TOO_LARGE) from error


def _convert(data: bytearray) -> dict[str, bytes]:
    from python_calamine import CalamineWorkbook

    # The library prints its panic message.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    for limit, most in (resource.RLIMIT_CORE, 0), (resource.RLIMIT_DATA, MAX_WORKBOOK_MEMORY):
        # A lower limit may be in force.
        with suppress(ValueError, OSError):
            resource.setrlimit(limit, (most, most))
    try:
        file = io.BytesIO(data)
        members = zipfile.ZipFile(file)
        if sum(entry.file_size for entry in members.infolist()) > MAX_WORKBOOK_BYTES:
            raise MemoryError
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        paddings = paddings_in(members)
        sheets = (book.get_sheet_by_name(name) for name in book.sheet_names)
        return {
            one.name: _tsv(one.to_python(skip_empty_area=False), paddings.get(one.name, {}))
            for one in sheets
            if one.start
        }
    # A panic in the library is no Exception.
    except BaseException as error:
        if isinstance(error, MemoryError) or "limit exceeded" in str(error):
            raise UnclearError(_TOO_LARGE) from None
        raise UnclearError(
            f"it is no sound .xlsx or .ods workbook ({quote_value(str(error))}). Get a whole copy."
        ) from None


def _tsv(rows: Sequence[Sequence[object]], paddings: Paddings) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(
        [_cell(value, paddings.get((row, column))) for column, value in enumerate(values)]
        for row, values in enumerate(rows)
    )
    return text.getvalue().encode()


def _cell(value: object, padding: Padding | None) -> str:
    if not isinstance(value, float):
        return str(value).translate(_ONE_LINE)
    if abs(value) >= EXACT_FLOATS:
        # As a spreadsheet shows a digest that it took for a number.
        return f"{value:.5E}"
    # A spreadsheet shows at most 15 digits.
    plain = f"{value:.0f}" if value.is_integer() else f"{value:.15g}"
    text = (padding and padding.spelled(float(plain))) or plain
    return text + FRACTION_MARK if "." in text else text
