"""Finds the files that a person means by what they have typed or pasted into a search."""

import re
import time
from collections.abc import Iterable, Sequence
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from filemend._catalog.file_search import (
    FilePage,
    ListedFile,
    has_in_a_url,
    listed,
    page_of_files,
    shown,
)
from filemend._model.credentials import without_credentials
from filemend._model.digests import ALGORITHMS, parse_digest
from filemend._model.file import File, plain
from filemend._model.idents import parse_ident
from filemend._model.location import Location, LocationFilter
from filemend._model.search_terms import name_at, name_in, words_in
from filemend._model.selection import EVERYTHING, Selection, searchable
from filemend._rules.location_urls import path_of
from filemend._rules.urls import stands_for
from filemend._store.records import StoredFile, StoredLocation
from filemend._store.sql.sql_store import SqlStore

_MOST_WORDS = 20
_EDITS_SEARCHED = 25
# Files that only share a hash with what is looked for, or no longer have it, are passed over.
_CANDIDATES_FOR_A_MATCH = 10
_BETWEEN_WORDS = re.compile(r"""[\s/\\=:,;"'<>()[\]{}?#_`*|&.]+""")
_LABEL = re.compile(r"\A[\w -]*?(?:md|sha)[\w -]*?[:=]", re.IGNORECASE)
# Digests are printed in groups, and broken across lines. What is invisible comes spelled out.
_WITHIN_A_DIGEST = re.compile(r"[\s:-]|\\x(?:a0|ad)|\\u200b")
_WITHOUT_A_SCHEME = re.compile(r"[\w-]+(?:\.[\w-]+)+(?::\d+)?/")


class Matches(Struct, frozen=True):
    # Files that the text names as a whole: by a path, name, URL, owner's id, ident or digest.
    exact: list[ListedFile]
    # A limit was reached, so there may be more of those.
    is_cut: bool
    # The `--where` condition that lists them all, if there is one.
    condition: str | None
    # Files that had it once, each with any such location.
    former: list[ListedFile]
    # Only if none is named exactly: those that have all its words in a name, and unless they fill
    # a page, the others that have it anywhere in a path, id or URL.
    by_words: FilePage | None = None
    in_part: FilePage | None = None


def find_pasted(store: SqlStore, text: str, limit: int, seconds: float) -> Matches:
    """Indexes answer all but `in_part`, for which the catalog is read as far as the time allows."""
    deadline = time.monotonic() + seconds

    def page(selection: Selection, part: str = "") -> FilePage:
        return page_of_files(store, selection, part, 0, limit, deadline - time.monotonic())

    with store.reading():
        located, lost = _locations_named(store, text, limit)
        idents, digests = ([], []) if located else _keys_in(text)
        idents += (file.ident for digest in digests for file in store.files.find(digest))
        former: dict[str, list[Location]] = {one: [] for one in _once_with(store, digests, limit)}
        former |= {one.ident: [one] for one in lost}
        url = f"http://{text}" if _WITHOUT_A_SCHEME.match(text) else text
        if "://" in url:
            linked, unlinked = _with_url(store, url, limit)
            idents += linked
            former |= {ident: [] for ident in unlinked if ident not in former}
        present = store.files.get([*idents, *(one.ident for one in located)])
        exact = _with_locations(store, present.values(), located)[:limit]
        is_cut = max(len(located), len(present), len(former)) >= limit
        # Of a URL that holds a credential, only the name leads to what is shown.
        name = name_in(url) if "://" in url and not present else text
        if "/" not in name and not (is_cut or digests) and (words := words_in(name)):
            others = page(Selection(words=(tuple(words),)), f"/{name}")
            exact += [
                one
                for one in others.files
                if one.file.ident not in present and _is_called(one, text if name == text else url)
            ]
            is_cut = bool(exact) and others.after is not None
        gone = store.files.get(former.keys() - {one.file.ident for one in exact})
        once = [ListedFile(plain(gone[ident]), former[ident]) for ident in sorted(gone)]
        if exact or once:
            return Matches(exact, is_cut, _condition(text, digests, exact), once)

        words = [] if "/" in text else words_in(text)
        by_words = page(Selection(words=(tuple(words),))) if words else None
        if by_words and len(by_words.files) == limit:
            return Matches([], False, None, [], by_words)
        in_part = page(EVERYTHING, text)
        deleted = store.files.deleted(0, in_part.after or store.files.last_position())
        once = [
            ListedFile(plain(file), ())
            for file in map(shown, deleted)
            if has_in_a_url(file, searchable(text))
        ]
        known = {one.file.ident for one in by_words.files} if by_words else set()
        rest = [one for one in in_part.files if one.file.ident not in known]
        return Matches([], False, None, once[:limit], by_words, replace(in_part, files=rest))


def _locations_named(
    store: SqlStore, text: str, limit: int
) -> tuple[list[StoredLocation], list[StoredLocation]]:
    """Those that files have, and those that they have lost."""
    path = path_of(text) or text
    by_path = LocationFilter(under=path) if "/" in path else LocationFilter(name=text)
    located = [
        location
        for where in (LocationFilter(id=text), by_path)
        for step in store.locations.select(where, limit=limit)
        for location in step
    ]
    lost = store.locations.once_named(path, limit=limit)
    if "/" in path:
        lost = [one for one in lost if searchable(one.path or "") == searchable(path)]
    return located, lost


def _with_url(store: SqlStore, url: str, limit: int) -> tuple[list[str], list[str]]:
    """The idents of the files that have it, and of those that had it once."""

    def has_it(file: File) -> bool:
        return any(stands_for(without_credentials(one.url), url) for one in file.urls)

    files = store.files.in_any_state(
        store.files.perhaps_with_url(url, limit * _CANDIDATES_FOR_A_MATCH)
    )
    others = [file.ident for file in files if not has_it(file)][:limit]
    histories = store.history.of_files(others, _EDITS_SEARCHED).items()
    return (
        [file.ident for file in files if has_it(file)][:limit],
        [ident for ident, changes in histories if any(has_it(one.after) for one in changes)],
    )


def _is_called(one: ListedFile, text: str) -> bool:
    """By a whole URL, or else by a whole name."""
    urls = [url.url for url in one.file.urls]
    if "://" in text:
        return any(stands_for(url, text) for url in urls)
    names = *map(name_at, one.locations), *map(name_in, urls)
    return searchable(text) in map(searchable, names)


def _with_locations(
    store: SqlStore, files: Iterable[File], first: Sequence[Location]
) -> list[ListedFile]:
    stored = sorted((one for one in files if isinstance(one, StoredFile)), key=attrgetter("ident"))
    held = store.locations.of_files([file.position for file in stored])
    return [listed(file, held.get(file.position, []), first) for file in stored]


def _condition(text: str, digests: list[str], found: list[ListedFile]) -> str | None:
    for name in ALGORITHMS:
        if any(digests == [getattr(one.file, name)] for one in found):
            return f"{name}={digests[0]}"
    return f"word={text}" if "/" not in text and not digests and words_in(text) else None


def _keys_in(text: str) -> tuple[list[str], list[str]]:
    """Its idents and its digests. An MD5 in base32 may be both."""
    words = _BETWEEN_WORDS.split(text)[:_MOST_WORDS]
    joined = (_WITHIN_A_DIGEST.sub("", one) for one in (text, _LABEL.sub("", text)))
    digests = [parse_digest(word) for word in (text, *words, *joined)]
    return list(filter(None, map(parse_ident, words))), list(set(filter(None, digests)))


def _once_with(store: SqlStore, digests: list[str], limit: int) -> Iterable[str]:
    for digest in digests:
        idents = store.files.perhaps_once_with(digest)[:limit]
        for ident, changes in store.history.of_files(idents, _EDITS_SEARCHED).items():
            if any(getattr(one.after, name) == digest for one in changes for name in ALGORITHMS):
                yield ident
