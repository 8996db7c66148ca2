"""CSV and TSV of any origin."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import repeat
from typing import Any, ClassVar

from msgspec.structs import replace

from filemend._formats.algorithm_names import (
    Labels,
    is_algorithm_name,
    kept_algorithm,
    labels_in,
    labels_of_file,
    labels_of_heading,
    require_kept,
)
from filemend._formats.charsets import STRAY_BYTE, not_utf8
from filemend._formats.chunks import UNDECODED, Chunk, Malformed, Parser, Row, Unusable, Writer
from filemend._formats.csv_syntax import (
    ANY_DIGEST,
    DELIMITERS,
    DIGEST_LIKE,
    FIELDS,
    FRACTION_MARK,
    Header,
    Records,
    assign_columns,
    cell_size,
    cell_text,
    column_key,
    escape_formula,
    find_header,
    listed,
    numbered_header,
    record_chunks,
    split_record,
    split_records,
)
from filemend._formats.digest_join import joined_by_path
from filemend._formats.listing_input import Folder, Guess, Input
from filemend._formats.split_paths import settled, whole_path
from filemend._formats.value_parsers import (
    NO_DIGEST,
    all_hex,
    by_algorithm,
    convert_each,
    failing,
    is_plain_type,
    quote_value,
    read_any_digest,
    read_id,
    read_size,
    read_type,
    require_decoded,
    true_size,
    with_digest,
)
from filemend._model.claim import CLAIMED_FIELDS
from filemend._model.digests import ALGORITHM_BY_LENGTH, HEX_DIGITS, Algorithm, Digest
from filemend._model.fields import TEXT_FIELDS
from filemend._model.file import OPTIONAL_FIELDS, File, Url
from filemend._model.limits import MAX_URLS
from filemend._model.observation import Observation
from filemend._model.table import Table
from filemend._rules.urls import labelled

_EXPORTED = "ident,sha1,md5,sha256,size,mimetype,content_scope,urls,release_ids"
_PLACES = ("url", "path", "folder", "name")
_BETWEEN_URLS = re.compile(r"(?<!\s)\s++(?=[a-zA-Z][a-zA-Z0-9+.-]{1,30}://)")
_SPLIT_NUMBER = re.compile(r"[0-9]{1,3},[0-9]{3}")
# Any number of this many digits is below MAX_SIZE.
_SAFE_DIGITS = 18


def recognise(input: Input) -> Guess | None:
    if (header := header_of(input)) is None:
        return None
    rows = [text for line, text in input.texts.items() if line >= header.line]
    fitting = sum(header.delimiter in text and not text.lstrip().startswith("{") for text in rows)
    score = fitting if len(header.names) > 1 else 0.3
    return Guess(score, "tsv" if header.delimiter == "\t" else "csv")


def reader(input: Input, format: str) -> tuple[Parser, Iterator[Chunk]]:
    if (header := header_of(input)) is None:
        raise input.unknown_format()
    parser = TableParser(input.folder, header, *table_columns(input, header))
    used = parser.columns.values()
    if unused := [name for at, name in enumerate(header.names) if name and at not in used]:
        input.notes.append(
            f"These columns of {input.name} were not used: {listed(unused)}. "
            "--map FIELD=COLUMN reads one as a field."
        )
    chunks = record_chunks(input.chunks())
    is_joined = ANY_DIGEST in parser.columns or _has_a_row_per_digest(input, parser)
    return joined_by_path(parser, chunks) if is_joined else (parser, chunks)


def writer(format: str) -> Writer:
    return _CsvWriter()


def header_of(input: Input) -> Header | None:
    delimiters = "\t" if input.format == "tsv" else DELIMITERS
    header = find_header(input.texts, input.columns, delimiters)
    if input.columns and all(map(str.isdecimal, input.columns.values())):
        return header or numbered_header(input.texts, delimiters)
    return header


def table_columns(
    input: Input, header: Header, without: Collection[str] = ()
) -> tuple[dict[str, int], dict[str, Labels]]:
    """The position of each field, and for those of digests, any other algorithms they are of.

    A column's own name counts most, then a title, the sheet's name, and the file's name.
    """
    names = tuple("" if key in without else name for name, key in zip(header.names, header.keys))
    is_stated = input.columns.keys() & HEX_DIGITS
    labels = {} if is_stated else labels_of_file(input.name) | labels_of_heading(input.sheet_name)
    first_row: list[str] = []
    for line, text in input.texts.items():
        if line > header.line and DIGEST_LIKE.search(text):
            first_row = split_record(text, header.delimiter)
            break
        labels |= labels_of_heading(text) if line != header.line else {}
    columns, others = columns_of(replace(header, names=names), input.columns, labels)
    # Without the letters that cannot be read, "URL of the cover" may pass for "URL".
    if any(STRAY_BYTE.search(names[at]) for one, at in columns.items() if one not in input.columns):
        raise not_utf8(header.line, input.lines[header.line])
    if "name" in columns:
        texts = (text for line, text in input.texts.items() if line > header.line)
        rows = [list(map(cell_text, split_record(text, header.delimiter))) for text in texts]
        columns = settled(input.folder, columns, rows)
    if ANY_DIGEST in columns:
        # Whatever it is called, a column that holds the names of algorithms labels the digests.
        for at, cell in enumerate(first_row[: len(names)]):
            if at not in columns.values() and is_algorithm_name(cell_text(cell)):
                columns.setdefault("algorithm", at)
    return columns, others


def columns_of(
    header: Header, mapping: Mapping[str, str], labels: Labels
) -> tuple[dict[str, int], dict[str, Labels]]:
    """As `table_columns`, given what the table's name and title say."""
    columns = assign_columns(header, mapping)
    others: dict[str, Labels] = {}
    for field in columns.keys() & {ANY_DIGEST, *HEX_DIGITS}:
        name = header.names[columns[field]]
        named = labels_in(name) or ({} if _names_its_algorithm(name) else labels)
        found = {
            length: one
            for length, one in named.items()
            if kept_algorithm(one) not in (field, ALGORITHM_BY_LENGTH[length])
        }
        if found:
            others[field] = found
    return columns, others


class TableParser(Parser, frozen=True):
    """Reads the clean records of a chunk by column, and then each of the others with care."""

    # Whether a record may have more cells than the header.
    may_overflow: ClassVar[bool] = False

    folder: Folder
    header: Header
    # The position of each field that the table has.
    columns: dict[str, int]
    other_algorithms: dict[str, Labels]

    def rows(self, chunk: Chunk) -> list[Row]:
        records = split_records(chunk, self.header.delimiter)
        doubtful = set(range(min(len(records.cells), self.header.line + 1 - chunk.first_line)))
        values = self._read_clean(records.cells, doubtful)
        rows: list[Row | None] = list(map(Row, records.lines, values, records.texts))
        for position in doubtful:
            rows[position] = self.read_row(records, position)
        return list(filter(None, rows))

    def read_row(self, records: Records, position: int) -> Row | None:
        """None for a record that is no row: a title, a header, a comment or empty cells."""
        line, text = records.lines[position], records.texts[position]
        cells = records.cells[position]
        if line <= self.header.line or (cells and self._is_no_row(cells)):
            return None
        try:
            value = self.read_cells(self._fitted(cells, text))
        except Malformed as error:
            value = error.unusable()
        if isinstance(value, Unusable) and value != UNDECODED and text.startswith(b"#"):
            return None
        return None if value is None else Row(line, value, text)

    def read_cells(self, cells: list[str]) -> Observation | Unusable | None:
        """The value of a record that has a cell for every column. Raises Malformed."""
        texts = {field: cell_text(cells[position]) for field, position in self.columns.items()}
        digests = by_algorithm(self._digest(ANY_DIGEST, texts, None))
        for algorithm in HEX_DIGITS:
            digests |= by_algorithm(self._digest(algorithm, texts, algorithm))
        if STRAY_BYTE.search("".join(texts.values())):
            return UNDECODED if digests else NO_DIGEST
        if "size" in texts and cells[self.columns["size"]].endswith(FRACTION_MARK):
            texts["size"] = texts["size"].rstrip("0").removesuffix(".")
            read_size(self._name("size"), texts["size"])
        observation = Observation(
            **digests,
            size=cell_size(self._name("size"), texts.get("size", ""), self.header.delimiter),
            mimetype=self._type(texts.get("mimetype", "")),
            urls=self._urls(*(texts.get(field, "") for field in _PLACES)),
            id=self._id(texts.get("id", "")),
            columns=self._claimed_columns() if "id" in texts else (),
            **{name: _text(name, texts[name]) for name in TEXT_FIELDS if name in texts},
        )
        return with_digest(observation)

    def _is_no_row(self, cells: list[str]) -> bool:
        if not "".join(cells).strip():
            return True
        names = self.header.names
        return all(
            position < len(cells)
            and column_key(cells[position][:100]) == column_key(names[position])
            for position in self.columns.values()
        )

    def _fitted(self, cells: list[str], text: bytes) -> list[str]:
        width = len(self.header.names)
        if not cells:
            raise Malformed("a quote is not closed, or stands within a quoted cell")
        # Writers drop empty cells at the end of a line, but a line with no end may be cut.
        if len(cells) < width and text.endswith(b"\n"):
            return cells + [""] * (width - len(cells))
        if len(cells) == width or (len(cells) > width and self.may_overflow):
            return cells
        size_at = self.columns.get("size", len(cells))
        split_size = _SPLIT_NUMBER.fullmatch(",".join(cells[size_at : size_at + 2]).strip())
        if len(cells) > width and not "".join(cells[width:]).strip() and not split_size:
            return cells
        cause = (
            "a cell that holds the delimiter needs quotes" if len(cells) > width else "is it cut?"
        )
        raise Malformed(f"the row has {len(cells)} cells, but the header has {width}; {cause}")

    def _name(self, field: str) -> str:
        """What a reason calls a field: by the column's own name where that is safe to show."""
        name = self.header.names[self.columns[field]] if field in self.columns else field
        return name if name.isprintable() and 0 < len(name) < 40 and self.header.line else field

    def _digest(
        self, field: str, texts: dict[str, str], algorithm: Algorithm | None
    ) -> Digest | None:
        if not texts.get(field):
            return None
        label = texts.get("algorithm")
        if label and not _names_its_algorithm(self.header.names[self.columns[field]]):
            algorithm = require_kept(label, f"the column {self._name('algorithm')}")
        digest = read_any_digest(self._name(field), texts[field], algorithm)
        others = {} if label else self.other_algorithms.get(field, {})
        if digest and (other := others.get(len(digest.hex))):
            return Digest(require_kept(other, "the name of its column or table"), digest.hex)
        return digest

    def _type(self, text: str) -> str | None:
        # A dump may have brought in any type, and a file must load again from its export.
        is_odd = text.isdigit() or not is_plain_type(require_decoded(text))
        if is_odd and ",".join(self.header.names) == _EXPORTED:
            return None
        if text.isdigit():
            raise Malformed(f"{self._name('mimetype')} is a number: {quote_value(text)}")
        return read_type(self._name("mimetype"), text)

    def _claimed_columns(self) -> tuple[str, ...]:
        return tuple(filter(self.columns.__contains__, CLAIMED_FIELDS))

    def _id(self, text: str) -> str | None:
        return read_id(self._name("id"), text) if text else None

    def _urls(self, addresses: str, path: str, folder: str, name: str) -> tuple[Url, ...]:
        require_decoded(addresses + path + folder + name)
        if name:
            path = whole_path(self.folder, path or folder, name, is_folder="folder" in self.columns)
        if path.endswith("/"):
            raise Malformed(
                f"the path {quote_value(path)} is a folder; name the columns with "
                "--map folder=COLUMN --map name=COLUMN"
            )
        if not addresses:
            return (self.folder.url(path.encode()),) if path else ()
        urls = [
            self.folder.url(address.encode()) if address.startswith("/") else labelled(address)
            for address in _BETWEEN_URLS.split(addresses, MAX_URLS)
        ]
        if path and (url := self.folder.url(path.encode())) not in urls:
            urls.append(url)
        if len(urls) > MAX_URLS:
            raise Malformed(f"the row has more URLs than the limit of {MAX_URLS:,}")
        return tuple(urls)

    def _read_clean(self, records: list[list[str]], doubtful: set[int]) -> list[Observation]:
        """An observation for each record, which means nothing at the `doubtful` positions."""
        width, nothing = len(self.header.names), Observation()
        if self.columns.keys() & {ANY_DIGEST, "algorithm"} or self.other_algorithms or not records:
            doubtful.update(range(len(records)))
            return [nothing] * len(records)
        if set(map(len, records)) != {width}:
            doubtful.update(at for at, cells in enumerate(records) if len(cells) != width)
            filler = [""] * width
            records = [cells if len(cells) == width else filler for cells in records]
        table = {field: [cells[at] for cells in records] for field, at in self.columns.items()}
        values: dict[str, Sequence[Any]] = {
            name: _clean_digests(table[name], digits, doubtful)
            for name, digits in HEX_DIGITS.items()
            if name in table
        }
        if not any(map(all, values.values())):
            rows = zip(*values.values(), strict=True)
            doubtful.update(at for at, digests in enumerate(rows) if not any(digests))
        if "size" in table:
            values["size"] = _clean_sizes(table["size"], doubtful)
        if "mimetype" in table:
            values["mimetype"] = self._clean_types(table["mimetype"], doubtful)
        if "id" in table:
            values["id"] = convert_each(self._id, map(cell_text, table["id"]), None, doubtful)
            values["columns"] = [self._claimed_columns()] * len(records)
        for name in table.keys() & TEXT_FIELDS:
            values[name] = [_text(name, cell_text(cell)) for cell in table[name]]
        if table.keys() & _PLACES:
            places = zip(*(map(cell_text, table.get(field, repeat(""))) for field in _PLACES))
            values["urls"] = convert_each(lambda cells: self._urls(*cells), places, (), doubtful)
        return Table(Observation, len(records), values).records()

    def _clean_types(self, cells: list[str], doubtful: set[int]) -> list[str | None]:
        types = {}
        for cell in set(cells):
            with suppress(Malformed):
                types[cell] = self._type(cell_text(cell))
        if not all(map(types.__contains__, cells)):
            doubtful.update(at for at, cell in enumerate(cells) if cell not in types)
        return list(map(types.get, cells))


class _CsvWriter(Writer, frozen=True):
    lacking_fields = OPTIONAL_FIELDS

    def header(self) -> bytes:
        return f"{_EXPORTED}\r\n".encode()

    def lines(self, files: Sequence[File]) -> tuple[bytes, int]:
        text = io.StringIO()
        csv.writer(text).writerows(
            (
                file.ident,
                file.sha1,
                file.md5,
                file.sha256,
                true_size(file),
                escape_formula(file.mimetype or ""),
                escape_formula(file.content_scope or ""),
                escape_formula(" ".join([url.url for url in file.urls])),
                " ".join(file.release_ids),
            )
            for file in files
        )
        return text.getvalue().encode(), 0


def _has_a_row_per_digest(input: Input, parser: TableParser) -> bool:
    """Whether the table has paths and several digest columns, and no first row fills two."""
    header, places = parser.header, [at for one, at in parser.columns.items() if one in HEX_DIGITS]
    texts = (text for line, text in input.texts.items() if line > header.line)
    rows = (split_record(text, header.delimiter) for text in texts)
    filled = (sum(bool(cell_text(row[at])) for at in places if at < len(row)) for row in rows)
    has_paths = "path" in parser.columns or "folder" in parser.columns
    return has_paths and len(places) > 1 and all(count < 2 for count in filled)


def _names_its_algorithm(column: str) -> bool:
    return FIELDS.get(column_key(column)) in HEX_DIGITS


def _text(name: str, text: str) -> Any:
    """Tables have words such as UNKNOWN for a file without one."""
    return text if text and TEXT_FIELDS[name].accepts(text) else None


def _clean_digests(cells: list[str], digits: int, doubtful: set[int]) -> Sequence[str | None]:
    if not _all_digests(digits, cells):
        cells = list(map(str.lower, cells))
        doubtful.update(failing(cells, partial(_all_digests, digits)))
    return cells if all(cells) else [cell or None for cell in cells]


def _clean_sizes(cells: list[str], doubtful: set[int]) -> list[int | None]:
    odd = set(failing(cells, _all_sizes))
    doubtful |= odd
    if not odd and all(cells):
        return list(map(int, cells))
    return [int(cell) if cell and at not in odd else None for at, cell in enumerate(cells)]


def _all_digests(digits: int, cells: Sequence[str]) -> bool:
    return set(map(len, cells)) <= {0, digits} and all_hex(cells)


def _all_sizes(cells: Sequence[str]) -> bool:
    joined = "".join(cells).encode(errors="replace")
    return not joined or (joined.isdigit() and max(map(len, cells)) <= _SAFE_DIGITS)
