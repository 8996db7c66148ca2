"""The `FIELD=VALUE` of `set`. docs/reference/cleaning.md describes it."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict

from filemend._formats.chunks import Malformed
from filemend._formats.csv_syntax import column_key
from filemend._formats.value_parsers import quote_value, read_object, read_text_field
from filemend._model.digests import ALGORITHMS
from filemend._model.errors import UsageError
from filemend._model.fields import TEXT_FIELDS
from filemend._model.file import Url
from filemend._model.limits import MAX_SCOPE_LENGTH, MAX_TYPE_LENGTH
from filemend._query.conditions import field_named, read_ident, require_text
from filemend._rules.urls import labelled

_MEASURED = {
    "size",
    "sizebytes",
    *(column_key(one) + end for one in ALGORITHMS for end in ("", "hex")),
}
_TYPE = re.compile(r"[a-z0-9][\w!#$&^.+-]*/[a-z0-9][\w!#$&^.+-]*", re.ASCII)
_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:\S+")
_ITEM = re.compile(r"""[^\s,;"'\[\]]+""")


class Assignment(Struct, frozen=True):
    """New values. What is UNSET stays as it is; None and the empty tuple clear a field."""

    mimetype: str | UnsetType | None = UNSET
    content_scope: str | UnsetType | None = UNSET
    urls: tuple[Url, ...] | UnsetType = UNSET
    release_ids: tuple[str, ...] | UnsetType = UNSET
    extra: dict[str, Any] | UnsetType | None = UNSET
    # Some of TEXT_FIELDS.
    texts: dict[str, str | None] = {}
    # Single keys of `extra`. None removes one.
    extra_keys: dict[str, str | None] = {}

    def fields(self) -> dict[str, Any]:
        """The whole fields that it names."""
        values = asdict(self)
        return {
            name: values[name] for name in _READERS if values.get(name, UNSET) is not UNSET
        } | self.texts


def parse_assignments(assignments: Sequence[str]) -> Assignment:
    if not assignments:
        raise UsageError("Say what to set, as in content_scope=truncated.")
    values: dict[str, Any] = {}
    for text in assignments:
        try:
            name, value = _parse(text)
            if name in values:
                raise Malformed(f"{name} is set twice")
        except Malformed as error:
            raise UsageError(
                f"Cannot set {quote_value(text)}: {error}.\n"
                "Write FIELD=VALUE or extra.KEY=TEXT, or leave the value out to clear it."
            ) from None
        values[name] = value
    keys = {name.partition(".")[2]: values.pop(name) for name in list(values) if "." in name}
    if keys and "extra" in values:
        raise UsageError("Set either the whole of extra, or single keys of it.")
    texts = {name: values.pop(name) for name in TEXT_FIELDS if name in values}
    return Assignment(**values, texts=texts, extra_keys=keys)


def _parse(text: str) -> tuple[str, Any]:
    word, equals, value = (part.strip() for part in require_text(text).partition("="))
    if not equals:
        raise Malformed("it has no =")
    if column_key(word) in _MEASURED:
        raise Malformed("a size or a digest comes only from the bytes, by `backfill` or `import`")
    if word.startswith("extra.") and word != "extra.":
        return word, value or None
    field = field_named(word, list(_READERS))
    if value.lower() in ("null", "none"):
        raise Malformed(f"{value} might be a value or the lack of one; {field}= clears the field")
    return field, _READERS[field](value)


def _mimetype(text: str) -> str | None:
    if text and not (_TYPE.fullmatch(text.lower()) and len(text) <= MAX_TYPE_LENGTH):
        raise Malformed("a type is written like application/pdf, without parameters")
    return text.lower() or None


def _content_scope(text: str) -> str | None:
    if not text.isprintable() or len(text) > MAX_SCOPE_LENGTH:
        raise Malformed(f"a scope is one line of at most {MAX_SCOPE_LENGTH:,} characters")
    return text or None


def _urls(text: str) -> tuple[Url, ...]:
    for url in text.split():
        if not _URL.fullmatch(url) or not url.isprintable():
            raise Malformed(f"{quote_value(url)} is not a URL; spaces separate several")
    return tuple(map(labelled, dict.fromkeys(text.split())))


def _release_ids(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(read_ident, _ITEM.findall(text))))


def _extra(text: str) -> dict[str, Any] | None:
    try:
        return (read_object(text.encode()) or None) if text else None
    except Malformed as error:
        raise Malformed(str(error).replace("the line", "the value")) from None


_READERS: dict[str, Callable[[str], Any]] = {
    "mimetype": _mimetype,
    "content_scope": _content_scope,
    "urls": _urls,
    "release_ids": _release_ids,
    "extra": _extra,
    **{name: partial(read_text_field, name) for name in TEXT_FIELDS},
}
