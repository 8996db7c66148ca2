"""The language of `--where`, with its lists of keys. See docs/reference/selection.md."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from msgspec.structs import replace

from filemend._formats.charsets import open_text
from filemend._formats.chunks import OVERLONG, Malformed, line_chunks, split_lines
from filemend._formats.compression import input_label
from filemend._formats.csv_syntax import DELIMITERS, column_key
from filemend._formats.value_parsers import quote_value, read_digest, read_object, read_size
from filemend._model.digests import ALGORITHM_NAMES, ALGORITHMS, parse_digest
from filemend._model.errors import InputError, UsageError
from filemend._model.file import CONTENT_FIELDS
from filemend._model.history import timestamp
from filemend._model.idents import parse_prefixed_ident
from filemend._model.limits import MAX_KEYS
from filemend._model.location import Fate, Result
from filemend._model.search_terms import words_in
from filemend._model.selection import (
    COMPARISONS,
    ExtraCondition,
    LocationCondition,
    Selection,
    has_wildcards,
    is_number,
)
from filemend._query.quantities import parse_moment, parse_size
from filemend._rules.location_rules import path_named
from filemend._rules.type_correction import names_of, plain_type
from filemend._system.filesystem import check_output

_SYNTAX = (
    "Write FIELD=VALUE, FIELD!=VALUE, missing:FIELD, size=MIN..MAX, size>N, url~TEXT, path~TEXT, "
    "name=*.tif, word=minutes, volume=NAME, checked<30d, extra.KEY=VALUE, keys:FILE or "
    "not:CONDITION."
)
_OF_LOCATIONS = ("path", "folder", "name", "id", "result", "checked", "volume")
_COMPARABLE = ("ident", *(name for name in CONTENT_FIELDS if name != "extra"))
_FIELDS = (*_COMPARABLE, *_OF_LOCATIONS, "copies", "duplicates", "fate", "job", "word")
_CONDITION = re.compile(r"\s*([\w-]+)\s*(>=|<=|!=|!~|==|[=<>~:])(.*)", re.DOTALL)
_OF_EXTRA = re.compile(r"\s*(?i:extra)\.([^=<>~]+?)\s*(>=|<=|!=|!~|==|[=<>~])(.*)", re.DOTALL)
_JOINED = re.compile(
    r"\s(?:and|or|&&|\|\|)\s+(?:not[:\s])?(?:(?:missing:|keys:|extra\.)\S|([\w-]+)\s*(?:[=<>~]|![=~]))",
    re.IGNORECASE,
)
_OTHER_NAMES = {"url": "urls", "words": "word", "release_id": "release_ids", "type": "mimetype"}
_NOT = re.compile(r"\s*(?:not[:\s]|!)", re.IGNORECASE)

_CELL = re.compile(r"""[^\s,;|"'=\\\u200b]+""")
# What is left of a key that was cut, mistyped, or rounded by a spreadsheet.
_DAMAGED_KEY = re.compile(r"[0-9A-Za-z]{20}|[0-9a-fA-F]{12}|[0-9][eE]\+[0-9]")
_COLUMN_NAME = re.compile(r"ident|\bids?\b|key|md5|sha|digest|hash|checksum", re.IGNORECASE)
_JSON_KEYS = ("ident", *(name + end for name in ALGORITHMS for end in ("", "hex")))
_KEY_COLUMNS = frozenset({*_JSON_KEYS, "id", "key", "digest", "hash", "checksum"})
_DELIMITER = re.compile(f"[{DELIMITERS}]")
_MOST_HEADINGS = 10


def parse_selection(
    conditions: Sequence[str], output: str | None = None, *, reads_files: bool = True
) -> Selection:
    """What meets all the conditions. Files of keys are read here, standard input included.

    `output`, a file that the caller is going to write, must not be one of them.
    """
    if isinstance(conditions, str):
        raise UsageError(f"`where` takes a list of conditions: [{conditions!r}].")
    if sum(condition.endswith("keys:-") for condition in conditions) > 1:
        raise UsageError("Standard input can be read only once: give keys:- once.")
    selection = Selection()
    for condition in conditions:
        try:
            selection = replace(selection, **_parse(condition, selection, output, reads_files))
        except Malformed as error:
            raise UsageError(
                f"Cannot read the condition {quote_value(condition)}: {error}.\n{_SYNTAX}"
            ) from None
    return selection


def fault_in(condition: str) -> str | None:
    """Why one condition cannot be read, without the grammar. It may not read a file."""
    try:
        _parse(condition, Selection(), None, reads_files=False)
    except Malformed as error:
        return str(error)
    return None


def lists_keys(condition: str) -> bool:
    negation = _NOT.match(condition)
    parts = _CONDITION.fullmatch(condition, negation.end() if negation else 0)
    return parts is not None and parts[1].lower() == "keys"


def _parse(
    condition: str, so_far: Selection, output: str | None, reads_files: bool
) -> dict[str, Any]:
    """The fields of the selection that one more condition changes."""
    if not reads_files and lists_keys(condition):
        raise Malformed("a list of keys cannot be read here")
    if negation := _NOT.match(condition):
        return _excluding(_compare(condition[negation.end() :], Selection(), output), so_far)
    return _compare(condition, so_far, output)


def _compare(condition: str, so_far: Selection, output: str | None) -> dict[str, Any]:
    if parts := _OF_EXTRA.fullmatch(condition):
        return _of_extra(require_text(parts[1]), parts[2], require_text(parts[3]), so_far)
    parts = _CONDITION.fullmatch(condition)
    if parts is None:
        raise Malformed("it has no field and operator")
    word, operator, value = parts[1].lower(), parts[2].replace("==", "="), parts[3]
    if not value.strip():
        hint = f"; missing:{word} selects the files that have none" if operator == "=" else ""
        raise Malformed(f"it has no value{hint}")
    if (word, operator) == ("keys", ":") and "\0" not in value:
        if output:
            check_output(output, [value])
        return _listed(read_keys(value), so_far)
    value = require_text(value).strip()
    # Crawled URLs hold any text, such as `?id=1 and id=2`.
    if _usual_name(word) != "urls":
        _refuse_a_second_condition(value)
    if (word, operator) == ("missing", ":"):
        if value.lower() == "any":
            return {"incomplete": True}
        if value.lower().startswith("extra.") and (key := value.partition(".")[2]):
            return {"extras": (*so_far.extras, ExtraCondition(key))}
        return {"missing": (*so_far.missing, field_named(value, CONTENT_FIELDS))}
    field = field_named(word, _FIELDS)
    if field in _OF_LOCATIONS:
        return {"located": (*so_far.located, _of_a_location(field, operator, value))}
    if operator.startswith("!"):
        return _excluding(_compare(f"{word}{operator[1]}{value}", Selection(), output), so_far)
    if (field, operator) == ("urls", "~"):
        return {"url_parts": (*so_far.url_parts, value)}
    if field == "size" and (operator[0] in "<>" or (operator == "=" and ".." in value)):
        return _bounded(*_size_range(operator, value), so_far)
    if field in ("copies", "duplicates") and operator in COMPARISONS:
        comparison = operator, _number(value, f"a number of {field}")
        return {field: (*getattr(so_far, field), comparison)}
    if operator != "=":
        raise Malformed(f"{word} cannot be compared with {operator}")
    if field == "job":
        return {"jobs": (*so_far.jobs, _number(value, "a job's number"))}
    if field == "word":
        if not (words := words_in(value)):
            raise Malformed(f"{quote_value(value)} has no letter or digit")
        return {"words": (*so_far.words, tuple(words))}
    if field == "fate":
        if value.lower() not in get_args(Fate):
            raise Malformed(f"a fate is one of {', '.join(get_args(Fate))}")
        return {"fates": (*so_far.fates, value.lower())}
    if field == "mimetype":
        return _typed(value, so_far)
    return {"equals": (*so_far.equals, (field, _value_of(field, value)))}


def _of_extra(key: str, operator: str, text: str, so_far: Selection) -> dict[str, Any]:
    sign, value = operator.replace("==", "="), text.strip()
    if not value:
        raise Malformed(f"it has no value; missing:extra.{key} selects the files that have none")
    _refuse_a_second_condition(value)
    if sign == "!=":
        return _excluding(_of_extra(key, "=", value, Selection()), so_far)
    if sign not in COMPARISONS:
        raise Malformed(f"extra.{key} cannot be compared with {sign}")
    if sign != "=" and not is_number(value):
        raise Malformed(f"{quote_value(value)} is not a number")
    return {"extras": (*so_far.extras, ExtraCondition(key, sign, value))}


def _refuse_a_second_condition(value: str) -> None:
    """A joined `missing:`, `keys:` or `extra.` has no field. A comparison must name a known one."""
    if any(not field or _usual_name(field) in _FIELDS for field in _JOINED.findall(value)):
        raise Malformed("it holds a second condition. Give each on its own, and all must hold")


def _excluding(fields: dict[str, Any], so_far: Selection) -> dict[str, Any]:
    unwanted = Selection(**fields)
    if unwanted.excluded:
        raise Malformed("it is negated twice")
    return {"excluded": (*so_far.excluded, unwanted.checking_keys())}


def _of_a_location(field: str, operator: str, value: str) -> LocationCondition:
    is_negated = operator.startswith(("!", ">"))
    match field, operator.removeprefix("!"):
        case "path", "=" if not has_wildcards(value):
            return LocationCondition("under", require_text(path_named(value)), is_negated)
        case "path", "=":
            raise Malformed("path= names one file or folder; path~ takes wildcards")
        case "folder", "=" if name := value.strip("/"):
            return LocationCondition("folder", unicodedata.normalize("NFC", name), is_negated)
        case "folder", "=":
            raise Malformed("it names no folder")
        case "name", "=" if "/" in value:
            raise Malformed("a name has no slash; path~ looks at the whole path")
        case "path", "~":
            return LocationCondition("path", unicodedata.normalize("NFC", value), is_negated)
        case "name", "=":
            return LocationCondition("name", unicodedata.normalize("NFC", value), is_negated)
        case "id", "=":
            return LocationCondition("id", value, is_negated)
        case "volume", "=":
            return LocationCondition("volume", value, is_negated)
        case "result", "=" if value.lower() in get_args(Result):
            return LocationCondition("result", value.lower(), is_negated)
        case "result", "=":
            raise Malformed(f"a result is one of {', '.join(get_args(Result))}")
        case "checked", "<" | ">":
            return LocationCondition("checked_before", _moment(value), is_negated)
    raise Malformed(f"{field} cannot be compared with {operator}")


def _moment(text: str) -> str:
    if moment := parse_moment(text):
        return timestamp(moment)
    raise Malformed(
        f"{quote_value(text)} is neither a date, such as 2026-01-31, nor an age, such as 30d"
    )


def _number(text: str, meaning: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", text):
        raise Malformed(f"{quote_value(text)} is not {meaning}")
    return int(text)


def _listed(keys: tuple[str, ...], so_far: Selection) -> dict[str, Any]:
    if so_far.keys is None:
        return {"keys": keys}
    return {"more_keys": (*so_far.more_keys, frozenset(keys))}


def _typed(mimetype: str, so_far: Selection) -> dict[str, Any]:
    if has_wildcards(mimetype):
        return {"type_patterns": (*so_far.type_patterns, mimetype.lower())}
    name = plain_type(mimetype)
    # A placeholder such as `unk` is no type, but old catalogs hold them, and they must be found.
    names = names_of(name) if name else frozenset({mimetype.lower()})
    return {"types": names if so_far.types is None else names & so_far.types}


def _bounded(least: int | None, most: int | None, so_far: Selection) -> dict[str, Any]:
    lower = [bound for bound in (least, so_far.min_size) if bound is not None]
    upper = [bound for bound in (most, so_far.max_size) if bound is not None]
    return {"min_size": max(lower, default=None), "max_size": min(upper, default=None)}


def _size_range(operator: str, value: str) -> tuple[int | None, int | None]:
    if operator.startswith("<"):
        return None, _size(value) - (operator == "<")
    if operator.startswith(">"):
        return read_size("size", _size(value) + (operator == ">")), None
    least, most = (_size(end) if end.strip() else None for end in value.split("..", 1))
    if least is None and most is None:
        raise Malformed("a range needs at least one end")
    if least is not None and most is not None and least > most:
        raise Malformed("the range ends before it starts")
    return least, most


def _size(text: str) -> int:
    size = parse_size(text)
    if size is None:
        raise Malformed(f"{quote_value(text)} is not a size, such as 130775, 10kB or 2GiB")
    return read_size("size", size) or 0


def _value_of(field: str, text: str) -> str | int:
    if field == "size":
        return _size(text)
    if field in ("ident", "release_ids"):
        return read_ident(text)
    for algorithm in ALGORITHMS:
        if field == algorithm:
            return read_digest(field, text, algorithm) or text
    return text


def field_named(word: str, fields: Sequence[str]) -> str:
    """The one of `fields` that a word means."""
    if (name := _usual_name(word)) not in fields:
        raise Malformed(f"{quote_value(word)} is none of the fields {', '.join(fields)}")
    return name


def _usual_name(word: str) -> str:
    name = word.strip().lower().replace("-", "_").replace("sha_", "sha")
    return _OTHER_NAMES.get(name, name)


def require_text(value: str) -> str:
    """The value, if every back end can hold it."""
    if "\0" in value:
        raise Malformed("it holds a NUL character")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise Malformed("it is not valid UTF-8") from None
    return value


def read_ident(text: str) -> str:
    """An ident, which may say what it is of, as in `release_…`."""
    ident = parse_prefixed_ident(text, "file", "release")
    if ident is None:
        raise Malformed(f"{quote_value(text)} is not an ident (26 letters and digits of base32)")
    return ident


def _parse_key(text: str) -> str | None:
    """An ident, which may be the end of a file's page URL, or a digest as lower-case hex."""
    ident = text.rstrip("/").rpartition("/file/")[2]
    return parse_prefixed_ident(ident, "file") or parse_digest(text)


def read_keys(name: str) -> tuple[str, ...]:
    """The distinct keys in a path or `-`: of each line, the first cell that is one.

    A title and a header may come first. Any other line without a key raises InputError, since
    passing over it would change fewer files than were meant.
    """
    keys: dict[str, None] = {}
    headings: list[tuple[int, str]] = []
    for number, line in _lines(name):
        cells = _json_cells(line) if line.startswith("{") else _CELL.findall(line)
        if not cells or cells[0].startswith("#"):
            continue
        if key := next(filter(None, map(_parse_key, cells)), None):
            keys[key] = None
        elif not keys and _may_follow([heading for _, heading in headings], line):
            headings.append((number, line))
        elif not headings or line != headings[-1][1]:
            raise _no_key(name, number, line)
        if len(keys) > MAX_KEYS:
            raise InputError(
                f"{input_label(name)} has more than the limit of {MAX_KEYS:,} keys. Split it."
            )
    if headings and not keys and not _COLUMN_NAME.search(headings[-1][1]):
        raise _no_key(name, *headings[0])
    return tuple(keys)


def _may_follow(headings: list[str], line: str) -> bool:
    """Whether a line is one more heading. Below a header, it is a row whose key is spoiled."""
    if len(headings) >= _MOST_HEADINGS or _DAMAGED_KEY.search(line):
        return False
    is_rule = not any(map(str.isalnum, line))
    return is_rule or _is_header(line) or not any(map(_is_header, headings))


def _is_header(line: str) -> bool:
    return any(column_key(cell) in _KEY_COLUMNS for cell in _DELIMITER.split(line))


def _json_cells(line: str) -> list[str]:
    """A line of a dump starts with release ids, which look like keys and are none."""
    try:
        row = read_object(line.encode())
    except Malformed:
        row = {}
    return [row[name] for name in _JSON_KEYS if isinstance(row.get(name), str)] or ["{"]


def _lines(name: str) -> Iterator[tuple[int, str]]:
    with open_text(name) as blocks:
        for chunk in line_chunks(blocks):
            if chunk.overlong:
                raise InputError(
                    f"{input_label(name)}, line {chunk.first_line}: {OVERLONG.reason}."
                )
            for number, line in enumerate(split_lines(chunk.data), chunk.first_line):
                yield number, line.decode(errors="replace").strip().strip("\x1a")


def _no_key(name: str, number: int, line: str) -> InputError:
    is_undecoded = "\N{REPLACEMENT CHARACTER}" in line
    advice = "Save the list as UTF-8, correct" if is_undecoded else "Correct"
    return InputError(
        f"{input_label(name)}, line {number}: {quote_value(line)} holds no ident, and no "
        f"{ALGORITHM_NAMES}. {advice} the line, or start it with #."
    )
