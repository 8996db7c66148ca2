"""Which active files a command is about. All conditions must hold."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from fnmatch import fnmatchcase
from operator import eq, ge, gt, le, lt
from typing import Any, Literal, TypeVar
from urllib.parse import unquote

from msgspec import Struct
from msgspec.structs import replace

from filemend._model.digests import ALGORITHMS
from filemend._model.file import VALUE_FIELDS, File, bare_type, field_bit, gaps, known_size
from filemend._model.location import Location, count_copies, count_duplicates, is_under, normal_form
from filemend._model.messages import printable
from filemend._model.search_terms import name_at, name_in, words_in
from filemend._model.table import Table

F = TypeVar("F", bound=File)
L = TypeVar("L", bound=Location)

COMPARISONS = {"=": eq, "<": lt, ">": gt, "<=": le, ">=": ge}
_NUMBER = re.compile(r"[-+]?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,4})?")


class LocationCondition(Struct, frozen=True):
    kind: Literal["under", "folder", "path", "name", "id", "result", "checked_before", "volume"]
    # A volume's is its id in digits, once a catalog has read the condition: names may change.
    value: str
    is_negated: bool = False

    def admits(self, location: Location) -> bool:
        return self._is_met(location) != self.is_negated

    @property
    def literal(self) -> str:
        """Text that the `caseless` form of every path that meets it contains."""
        is_plain = not (self.is_negated or "\\" in self.value)
        if is_plain and self.kind in ("folder", "path", "name"):
            return max(re.split("[*?]", self.value.casefold()), key=len)
        return ""

    def _is_met(self, location: Location) -> bool:
        if self.kind == "checked_before":
            return (location.checked or "") < self.value
        if self.kind == "volume":
            return str(getattr(location, "volume_id", 0)) == self.value
        if self.kind == "result":
            return location.result == self.value
        if self.kind == "id":
            return location.id is not None and _fits(location.id, self.value)
        if location.path is None:
            return False
        if self.kind == "under":
            return is_under(location.path, self.value)
        # A backslash lets people paste a name as it was shown to them.
        path = normal_form(printable(location.path) if "\\" in self.value else location.path)
        if self.kind == "path":
            return _fits(path, f"*{self.value}*")
        if self.kind == "folder":
            return _fits(path.casefold(), f"*/{self.value.casefold()}/*")
        name = path.rpartition("/")[2].casefold()
        return location.offset is None and _fits(name, self.value.casefold())


class ExtraCondition(Struct, frozen=True):
    # Its dots may be part of one key, or lead into objects.
    key: str
    # One of COMPARISONS. None asks that there is no value.
    sign: str | None = None
    value: str = ""

    def admits(self, extra: Any) -> bool:
        values = list(_values_at(extra, self.key))
        if self.sign is None:
            return not values
        items = (item for one in values for item in (one if isinstance(one, list) else [one]))
        return any(self._is_met(item, self.sign) for item in items)

    def _is_met(self, item: Any, sign: str) -> bool:
        if isinstance(item, bool):
            return sign == "=" and self.value.lower() == str(item).lower()
        if isinstance(item, str) and sign == "=":
            return item == self.value
        # `set` writes even a number as text.
        text = "" if isinstance(item, dict | list) else str(item)
        are_numbers = is_number(text) and is_number(self.value)
        return are_numbers and COMPARISONS[sign](Decimal(text), Decimal(self.value))


class Selection(Struct, frozen=True):
    # Pairs of a field and the value that it must have, or hold if it is a list.
    equals: tuple[tuple[str, str | int], ...] = ()
    missing: tuple[str, ...] = ()
    # Any one of the five values is missing.
    incomplete: bool = False
    min_size: int | None = None
    max_size: int | None = None
    url_parts: tuple[str, ...] = ()
    # Idents or digests, of which a file must have one. The store looks them up.
    keys: tuple[str, ...] | None = None
    # Further lists, in each of which a file must have a key too.
    more_keys: tuple[frozenset[str], ...] = ()
    # The names that its type may have, in lower case and without parameters.
    types: frozenset[str] | None = None
    # Patterns with wildcards, all of which its type must fit.
    type_patterns: tuple[str, ...] = ()
    # One and the same location must meet all of these.
    located: tuple[LocationCondition, ...] = ()
    # One of COMPARISONS, and what its number of copies, or of duplicates, is compared with.
    copies: tuple[tuple[str, int], ...] = ()
    duplicates: tuple[tuple[str, int], ...] = ()
    # Its fate must be each of these.
    fates: tuple[str, ...] = ()
    # Each of these jobs has changed the file.
    jobs: tuple[int, ...] = ()
    # Single conditions that a file must not meet.
    excluded: tuple["Selection", ...] = ()
    extras: tuple[ExtraCondition, ...] = ()
    # For each of these, one of its names must have all the words.
    words: tuple[tuple[str, ...], ...] = ()

    @property
    def needs_store(self) -> bool:
        """Whether it asks about locations or jobs, of which a `File` tells nothing."""
        own = self.located, self.copies, self.duplicates, self.fates, self.jobs, self.words
        return any(own) or any(one.needs_store for one in self.excluded)

    @property
    def required_gaps(self) -> int:
        return sum(field_bit(name) for name in set(self.missing) if name in VALUE_FIELDS)

    def listed_keys(self) -> list[str]:
        return [*(self.keys or ()), *(key for keys in self.more_keys for key in sorted(keys))]

    def admits_type(self, mimetype: str | None) -> bool:
        if self.types is None and not self.type_patterns:
            return True
        name = bare_type(mimetype)
        return (
            mimetype is not None
            and (self.types is None or name in self.types)
            and all(_fits(name, pattern) for pattern in self.type_patterns)
        )

    def locations_among(self, locations: Sequence[L]) -> list[L]:
        return [one for one in locations if all(each.admits(one) for each in self.located)]

    def admits_locations(self, locations: Sequence[Location]) -> bool:
        """Given all of a file's."""
        return (
            (not self.located or bool(self.locations_among(locations)))
            and all(COMPARISONS[sign](count_copies(locations), n) for sign, n in self.copies)
            and all(
                COMPARISONS[sign](count_duplicates(locations), n) for sign, n in self.duplicates
            )
        )

    def admits_names(self, file: File, locations: Sequence[Location]) -> bool:
        """Given all of the file's locations."""
        names = {*map(name_at, locations), *(name_in(url.url) for url in file.urls)}
        found = [set(words_in(name)) for name in names]
        return all(any(some.issuperset(words) for some in found) for words in self.words)

    def matches(self, file: File) -> bool:
        """Whether a file meets every condition but `keys` and those that need the store."""
        return (
            file.state == "active"
            and all(_holds(file, name, value) for name, value in self.equals)
            and all(_lacks(file, name) for name in self.missing)
            and (not self.incomplete or gaps(file) != 0)
            and self.admits_type(file.mimetype)
            and self._admits_size(known_size(file))
            and all(any(part in url.url for url in file.urls) for part in self.url_parts)
            and all(one.admits(file.extra) for one in self.extras)
            and all(_has_key(file, keys) for keys in self.more_keys)
            and not any(one.matches(file) for one in self.excluded if not one.needs_store)
        )

    def among(self, files: Table[F]) -> Table[F]:
        """The files that match, of some that are all active."""
        return files if self == EVERYTHING else files.where(map(self.matches, files.records()))

    def without_keys(self) -> "Selection":
        """For files that the store has found by `keys`, which are then of no further use."""
        return replace(self, keys=None)

    def checking_keys(self) -> "Selection":
        """For files that have come some other way: `matches` then checks `keys` too."""
        if self.keys is None:
            return self
        return replace(self, keys=None, more_keys=(*self.more_keys, frozenset(self.keys)))

    def _admits_size(self, size: int | None) -> bool:
        return (self.min_size is None or (size is not None and size >= self.min_size)) and (
            self.max_size is None or (size is not None and size <= self.max_size)
        )


EVERYTHING = Selection()


def caseless(path: str) -> str:
    return normal_form(path).casefold()


def searchable(text: str) -> str:
    """A path, an id or a URL as a search compares it."""
    return caseless(unquote(text))


def has_wildcards(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def _values_at(extra: Any, key: str) -> Iterator[Any]:
    """A null is no value."""
    for name, value in extra.items() if isinstance(extra, dict) else ():
        if name == key and value is not None:
            yield value
        elif key.startswith(f"{name}."):
            yield from _values_at(value, key[len(name) + 1 :])


def _fits(text: str, pattern: str) -> bool:
    """Brackets are too common in names to be wildcards."""
    return fnmatchcase(text, pattern.replace("[", "[[]"))


def _has_key(file: File, keys: frozenset[str]) -> bool:
    return not keys.isdisjoint(getattr(file, name) for name in ("ident", *ALGORITHMS))


def _holds(file: File, name: str, value: str | int) -> bool:
    if name == "urls":
        return any(url.url == value for url in file.urls)
    stored = getattr(file, name)
    return value in stored if isinstance(stored, tuple) else bool(stored == value)


def _lacks(file: File, name: str) -> bool:
    return bool(gaps(file) & field_bit(name)) if name in VALUE_FIELDS else not getattr(file, name)
