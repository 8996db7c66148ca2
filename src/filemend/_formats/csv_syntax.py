"""Delimited text as spreadsheets save it: its records, its header, and the values in its cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, repeat
from typing import TYPE_CHECKING

from msgspec import Struct

from filemend._formats.chunks import Chunk, Malformed, UnclearError, count_byte, split_lines
from filemend._formats.value_parsers import quote_value, read_size
from filemend._model.digests import ALGORITHM_NAMES, HEX_DIGITS
from filemend._model.fields import TEXT_FIELDS
from filemend._model.file import VALUE_FIELDS
from filemend._model.limits import MAX_LINE_BYTES

if TYPE_CHECKING:
    import _csv

DELIMITERS = ",\t;|"
# The field of a column that holds digests of whichever algorithm their length tells.
ANY_DIGEST = "digest"
# White space that ends a cell which a workbook holds as a fraction: its point groups no digits.
FRACTION_MARK = "\x1f"


def column_key(name: str) -> str:
    """A column's name without its case, spaces and punctuation."""
    return "".join(filter(str.isalnum, name.casefold()))


_DIGEST_NAMES = "# #hex #hash #sum #digest #checksum #base32 hash# checksum# digest# file#"
_SPELLINGS: dict[str, str] = {
    **{str(name): _DIGEST_NAMES.replace("#", column_key(name)) for name in HEX_DIGITS},
    ANY_DIGEST: "digest hash checksum filehash",
    "algorithm": "algorithm algo alg hashalgorithm hashalgo hashalg hashtype hashfunction "
    "hashmethod checksumalgorithm checksumalgo checksumtype checksummethod digestalgorithm "
    "digesttype fixityalgorithm fixitytype messagedigestalgorithm",
    "size": "size sizebytes sizeinbytes bytes bytesize filesize filesizebytes contentlength",
    "mimetype": "mimetype mime mediatype contenttype",
    **{name: f"{column_key(name)} {column_key(one.label)}" for name, one in TEXT_FIELDS.items()},
    "url": "url urls uri link",
    "path": "path filepath fullpath relativepath pathname",
    "name": "filename filenames file",
}
# Names that count only where a table has none of those above. Of several, the first counts.
_LESSER_DIGEST_NAMES = "content# #base64 #b64 base64# xamzchecksum# #hashvalue stored#hash"
_LESSER_SPELLINGS = {
    **{str(name): _LESSER_DIGEST_NAMES.replace("#", column_key(name)) for name in HEX_DIGITS},
    ANY_DIGEST: "hashvalue checksumvalue digestvalue filechecksum sri integrity",
    "folder": "folderpath directorypath dirpath containingpath containingfolder parentpath "
    "directoryname dirname directory dir folder parentfolder parentdirectory parentdir foldername "
    "filefolder filedirectory filelocation location",
    "name": "name itemname",
}
FIELDS = {name: field for field, names in _SPELLINGS.items() for name in names.split()}
DIGEST_LIKE = re.compile(r"[0-9a-fA-F]{32}|[A-Z2-7]{32}|=(?<=[\w+/-]{22}=)")
_DIGEST_FIELDS = (*HEX_DIGITS, ANY_DIGEST)
_LONGEST_HEADER = 1 << 16
_NOTHING = frozenset({"-", "\\n", "n/a", "#n/a", "na", "nan", "none", "null"})
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_FORCED_TEXT = re.compile(r'="([^"]*)"|\'(\w+)')
_GROUPED = re.compile(
    r"(?P<whole>[1-9][0-9]{0,2}(?P<mark>[,.'\u2019_\s])(?:[0-9]{2,3}(?P=mark)){0,8}[0-9]{3})"
    r"(?:(?!(?P=mark))[.,]0+)?"
)
_DECIMAL = re.compile(r"([0-9]+)[.,]0+")
_SPACE_AFTER_QUOTE = re.compile(r'(?<=") +(?=[,;|\t\r\n]|$)')


class Records(Struct):
    """The first line, the text and the cells of each record. Broken quotes give no cells."""

    lines: Sequence[int]
    texts: list[bytes]
    cells: list[list[str]]


def record_chunks(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Moves each cut that falls within a quoted cell to the end of its record.

    It looks one chunk ahead, so the lines of a longer cell may be read as rows of their own.
    """
    held = None
    for chunk in chunks:
        if held is not None:
            if not chunk.overlong and (end := _closing_line_end(chunk.data)):
                moved, rest = chunk.data[:end], chunk.data[end:]
                held = Chunk(held.first_line, held.data + moved)
                chunk = Chunk(chunk.first_line + moved.count(b"\n"), rest)
            yield held
            held = None
        if b'"' in chunk.data and not chunk.overlong and count_byte(chunk.data, b'"') % 2:
            held = chunk
        elif chunk.data:
            yield chunk
    if held is not None:
        yield held


def split_records(chunk: Chunk, delimiter: str) -> Records:
    texts = split_lines(chunk.data)
    lines = list(map(bytes.decode, texts, repeat("utf-8"), repeat("surrogateescape")))
    numbers = range(chunk.first_line, chunk.first_line + len(lines))
    if b'"' not in chunk.data:
        return Records(numbers, texts, [line.rstrip("\r\n").split(delimiter) for line in lines])
    starts, cells = zip(*_quoted_records(lines, delimiter), strict=True)
    if len(starts) < len(lines):
        ends = (*starts[1:], len(lines))
        texts = [b"".join(texts[start:end]) for start, end in zip(starts, ends, strict=True)]
    return Records([numbers[start] for start in starts], texts, list(cells))


def split_record(line: str, delimiter: str) -> list[str]:
    """The cells of a record that is on one line, or none if its quotes are broken."""
    try:
        return next(_reader([_SPACE_AFTER_QUOTE.sub("", line)], delimiter)) or [""]
    except csv.Error:
        # Many writers of TSV never quote, so that a quote is a character like any other.
        return line.rstrip("\r\n").split(delimiter) if delimiter == "\t" else []


class Header(Struct, frozen=True):
    """The line that names the columns. Line 0 is that of a table whose columns go by number."""

    line: int
    delimiter: str
    names: tuple[str, ...]

    @property
    def keys(self) -> list[str]:
        return list(map(column_key, self.names))


def find_header(
    lines: Mapping[int, str], mapping: Mapping[str, str], delimiters: str = DELIMITERS
) -> Header | None:
    """Of the numbered lines above the first digest, the one that names the most known columns."""
    known = FIELDS.keys() | set(map(column_key, mapping.values()))
    known.update(*(_LESSER_SPELLINGS[one].split() for one in _DIGEST_FIELDS))
    known.update(("folder", "directory", "dir"))
    best, best_score = None, (1, 0)
    for number, line in lines.items():
        has_digest = DIGEST_LIKE.search(line)
        if has_digest and best:
            break
        if has_digest or len(line) > _LONGEST_HEADER:
            continue
        for delimiter in reversed(delimiters):
            names = tuple(name.strip() for name in split_record(line, delimiter))
            score = (len(known.intersection(map(column_key, names))), len(names))
            if score >= best_score:
                best, best_score = Header(number, delimiter, names), score
    return best


def numbered_header(lines: Mapping[int, str], delimiters: str) -> Header | None:
    """A header for a table that has none, made from the first line that has a digest."""
    for line in lines.values():
        if DIGEST_LIKE.search(line):
            width, delimiter = max((len(split_record(line, mark)), mark) for mark in delimiters)
            return Header(0, delimiter, tuple(str(number + 1) for number in range(width)))
    return None


def assign_columns(header: Header, mapping: Mapping[str, str]) -> dict[str, int]:
    """The position of each field that the table has. Raises UnclearError."""
    mapped = {field: _mapped_position(header, name) for field, name in mapping.items()}
    found: dict[str, list[int]] = {}
    for position, key in enumerate(header.keys):
        if key in FIELDS and FIELDS[key] not in mapped and position not in mapped.values():
            found.setdefault(FIELDS[key], []).append(position)
    found |= {field: [position] for field, position in mapped.items()}
    has_file_name, has_digest = "name" in found, not found.keys().isdisjoint(_DIGEST_FIELDS)
    for field, names in _lesser_spellings(header).items():
        is_needed = field not in found and not (has_digest and field in _DIGEST_FIELDS)
        places = (header.keys.index(name) for name in names.split() if name in header.keys)
        if is_needed and (free := [at for at in places if at not in mapped.values()]):
            found[field] = free[:1]
    _choose_places(found, mapped, has_file_name)
    if named := found.keys() & HEX_DIGITS:
        # Beside only a SHA-512, a column of any digest has one that more files are known by.
        if not named.isdisjoint(VALUE_FIELDS):
            found.pop(ANY_DIGEST, None)
        # A column that is named for its algorithm needs no other to say so.
        are_plain = all(FIELDS.get(header.keys[found[one][0]]) == one for one in named)
        if are_plain and ANY_DIGEST not in found:
            found.pop("algorithm", None)
    elif ANY_DIGEST not in found:
        raise UnclearError(
            f"none of its columns ({listed(header.names)}) is named for an {ALGORITHM_NAMES}. "
            "If one holds such digests, name it with --map, as in --map sha1=COLUMN."
        )
    for field, positions in found.items():
        if len(positions) > 1:
            rivals = " and ".join(
                f"{quote_value(header.names[at])} (column {at + 1})" for at in positions
            )
            option = "sha1" if field == ANY_DIGEST else field
            advice = "Rename one" if field == "algorithm" else f"Choose with --map {option}=COLUMN"
            raise UnclearError(f"its {field} is ambiguous between {rivals}. {advice}.")
    return {field: positions[0] for field, positions in found.items()}


def _lesser_spellings(header: Header) -> dict[str, str]:
    """Only in PowerShell's tables is a full name no person's, and a length no duration."""
    is_powershell = not {"FullName", "DirectoryName", "PSPath"}.isdisjoint(header.names)
    return _LESSER_SPELLINGS | ({"path": "fullname", "size": "length"} if is_powershell else {})


def _choose_places(
    found: dict[str, list[int]], mapped: Mapping[str, int], has_file_name: bool
) -> None:
    """Leaves a `path`, a `path` or a `folder` with a `name`, or none of them."""
    names, folders = found.pop("name", None), found.pop("folder", None)
    if "folder" in mapped and "path" not in mapped and not names:
        raise UnclearError("--map names its folder, but no column has the name. Add name=COLUMN.")
    if not names or ("path" in mapped and "name" not in mapped):
        return
    if "path" in found and ("path" in mapped or "folder" not in mapped):
        found["name"] = names[:1]
    # A name beside a URL does not say that the file is on a disk.
    elif "url" not in found or mapped.keys() & {"folder", "name"}:
        found.pop("path", None)
        if folders:
            found |= {"folder": folders, "name": names[:1]}
        elif has_file_name:
            found["path"] = names


def listed(names: Sequence[str], most: int = 20) -> str:
    return ", ".join(map(quote_value, names[:most])) + (", …" if len(names) > most else "")


def escape_formula(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would take it for a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def cell_text(cell: str) -> str:
    """What a cell says: empty for `NULL` and its like. It undoes `escape_formula`."""
    text = cell.strip()
    if text.startswith(("'", "=")):
        if forced := _FORCED_TEXT.fullmatch(text):
            return forced[1] or forced[2] or ""
        if text.startswith("'") and _FORMULA.match(text):
            return text[1:]
    return "" if len(text) < 5 and text.lower() in _NOTHING else text


def cell_size(field: str, text: str, delimiter: str) -> int | None:
    """A size, which may have its digits in groups. Being whole, it has no decimals but zeros."""
    if grouped := _GROUPED.fullmatch(text):
        # Semicolons come from locales in which a point groups the digits.
        if text.endswith(".000") and text.count(".") == 1 and "," not in text and delimiter != ";":
            raise Malformed(
                f"{field} is ambiguous: {quote_value(text)} may be {text[:-4]} or {text[:-4]}000; "
                "save the column without separators"
            )
        text = grouped["whole"].replace(grouped["mark"], "")
    elif decimal := _DECIMAL.fullmatch(text):
        text = decimal[1]
    return read_size(field, text)


def _quoted_records(lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each record, with the position of its first line."""
    reader = _reader(lines, delimiter)
    start = 0
    while start < len(lines):
        try:
            for cells in reader:
                yield start, cells or [""]
                start = reader.line_num
        except csv.Error:
            # A quote that never closes must cost one row, not every line that it swallowed.
            for position, line in zip(count(start), lines[start : reader.line_num]):
                yield position, split_record(line, delimiter)
            start = reader.line_num


def _reader(lines: list[str], delimiter: str) -> "_csv.Reader":
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)


def _closing_line_end(data: bytes) -> int:
    """Where the first line with an odd number of quotes ends, or 0."""
    end = 0
    while (quote := data.find(b'"', end)) >= 0:
        end = data.find(b"\n", quote) + 1 or len(data)
        if data.count(b'"', quote, end) % 2:
            return end
    return 0


def _mapped_position(header: Header, name: str) -> int:
    for names, wanted in ((header.names, name.strip()), (header.keys, column_key(name))):
        if names.count(wanted) == 1:
            return names.index(wanted)
        if wanted in names:
            raise UnclearError(
                f"several columns are named {quote_value(name)}. Give --map a number."
            )
    if name.isdecimal() and 1 <= int(name) <= len(header.names):
        return int(name) - 1
    raise UnclearError(
        f"--map names the column {quote_value(name)}, but its columns are {listed(header.names)}."
    )
