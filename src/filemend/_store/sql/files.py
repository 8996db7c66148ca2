"""Reads files: by ident, by digest, or all that a selection matches."""

import os
import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, compress, islice
from operator import attrgetter, not_
from typing import Any

from msgspec import json
from msgspec.structs import replace

from filemend._model.digests import (
    ALGORITHMS,
    Algorithm,
    Digests,
    possible_digests,
    sort_hash,
    sort_hashes,
)
from filemend._model.file import VALUE_FIELDS, File, field_bit
from filemend._model.idents import parse_ident
from filemend._model.search_terms import loose_url
from filemend._model.selection import EVERYTHING, Selection, caseless, searchable
from filemend._model.table import Column, Table, in_parts, transposed
from filemend._rules.location_urls import path_of
from filemend._store.interface import Files
from filemend._store.records import ScanStep, StoredFile
from filemend._store.sql.database import Database, last_id, statements
from filemend._store.sql.derived_ids import Ids
from filemend._store.sql.held_paths import has_locations
from filemend._store.sql.locations import SqlLocations
from filemend._store.sql.lookup_index import MAX_FILE_ID, Lookup, stem_of
from filemend._store.sql.revisions import Revision, Revisions

_SQL = statements(__file__)

_KEY_FIELDS = ("ident", *ALGORITHMS)
_SETTLED = {name: _SQL["settled"].format(kind=name) for name in _KEY_FIELDS}
_KEYS_AT_A_TIME = 50_000
_MOST_LISTED = 500_000
# So few files are read as quickly as the search index is.
_FEWER_THAN_A_SEARCH = 2000
# SQLite refuses a long LIKE pattern, and the start of a text narrows as well as all of it.
_LONGEST_PATTERN = 1000


class SqlFiles(Files):
    def __init__(
        self, db: Database, ids: Ids, lookup: Lookup, revisions: Revisions, locations: SqlLocations
    ) -> None:
        self._locations = locations
        self._db = db
        self._ids = ids
        self._lookup = lookup
        self._revisions = revisions

    def get(self, idents: Collection[str]) -> dict[str, File]:
        rows = self.rows_of(idents)
        files = self._revisions.made_by([head or draft for _, head, draft in rows.values()])
        return {
            file.ident: file if rows[file.ident][1] else replace(file, state="wip")
            for file in files.records()
        }

    def look_up(self, field: str, value: str) -> File | None:
        """The file with an `ident`, in any state, or the first active one with a digest."""
        # A server is asked for nothing so often, so one statement tries the settled keys first.
        settled = self._revisions.read_few(_SETTLED[field], stem=stem_of(value), last=MAX_FILE_ID)
        if files := [file for file in settled if getattr(file, field) == value]:
            return min(files, key=attrgetter("ident"))
        if field == "ident":
            return self.get([value]).get(value)
        return next(iter(self.find(value)), None)

    def revision(self, revision: str) -> File | None:
        """Some file as it is at that revision, which need not have been accepted."""
        holders = self._lookup.candidates("revision", [revision])
        edits = [edit for (edit,) in self._db.rows(_SQL["naming_a_revision"], files=holders)]
        files = self._revisions.made_by([self._ids.revisions.number_of_uuid(revision), *edits])
        return next((file for file in files.records() if file.revision == revision), None)

    def perhaps_once_with(self, digest: str) -> list[str]:
        """The idents of all files, in any state, that ever had a digest, and of a few more."""
        kinds = {name for name, some in possible_digests([digest]).items() if some}
        ids = [id for kind in kinds for id in self._lookup.candidates(kind, [digest])]
        return [row[0] for row in self._db.rows(_SQL["rows"], ids=ids)]

    def perhaps_with_url(self, url: str, limit: int | None = None) -> list[int]:
        """The positions of the files, in any state, that have had a URL like it, or its capture."""
        steps = self._lookup.with_all("url", [sort_hash(loose_url(url))])
        stored = islice(chain.from_iterable(ids for ids, _ in steps), limit)
        located = self._locations.at(path) if (path := path_of(url)) else []
        return sorted({*stored, *(one.file for one in located)})

    def existing(self, idents: Collection[str], *, except_job: int | None) -> dict[str, bool]:
        """Whether each file that exists was ever accepted. That job's files may be left out."""
        rows = self.rows_of(idents, except_job=except_job)
        return {ident: head is not None for ident, (_, head, _) in rows.items()}

    def rows_of(
        self, idents: Collection[str], *, except_job: int | None = None
    ) -> dict[str, tuple[int, int | None, int]]:
        """The id, head and draft of each file that exists. `except_job` may hide that job's."""
        ids = self._lookup.candidates("ident", idents, except_job=except_job)
        wanted = set(idents) if ids else set()
        return {row[0]: row[1:] for row in self._db.rows(_SQL["rows"], ids=ids) if row[0] in wanted}

    def with_digests(self, digests: Digests, *, brief: bool = False) -> Table[Revision]:
        found = [self._lookup.candidates(name, some) for name, some in digests.items() if some]
        positions = found[0] if len(found) == 1 else sorted(set().union(*found))
        return self._revisions.active(positions, brief=brief)

    def lacking_sha1(self, digests: Iterable[str]) -> Table[Revision]:
        positions = (
            [] if self._lookup.is_empty("bare") else self._lookup.candidates("bare", digests)
        )
        files = self._revisions.active(positions, brief=True)
        return files.where(map(not_, files["sha1"]))

    def may_hold(self, algorithm: Algorithm) -> bool:
        return not self._lookup.is_empty(algorithm)

    def redirects_to(self, idents: Collection[str]) -> dict[str, list[File]]:
        if not self._db.rows(_SQL["any_redirect"]):
            return {}
        targets = [id for id, _, _ in self.rows_of(idents).values()]
        edits = [edit for (edit,) in self._db.rows(_SQL["redirects"], ids=targets)]
        found: dict[str, list[File]] = {}
        for file in sorted(self._revisions.made_by(edits).records(), key=attrgetter("ident")):
            found.setdefault(str(file.redirect), []).append(file)
        return found

    def scan(
        self,
        selection: Selection,
        *,
        size: int = 20_000,
        after: int = 0,
        most_listed: int = _MOST_LISTED,
    ) -> Iterator[ScanStep]:
        """Walks the active files that may be selected; `Selection.matches` has the last word.

        Steps may be empty. Within `reading`, all show one moment. It starts `after` a position,
        and uses an index of locations or jobs unless that has more than `most_listed` entries.
        """
        conditions, values = _narrowing(self._db, selection)
        search = _search_for(selection)
        ids = self._listed(
            selection, min(most_listed, _FEWER_THAN_A_SEARCH) if search else most_listed
        )
        last = last_id(self._db, "file")

        def step(source: str, reached: int, **bounds: Any) -> ScanStep:
            heads: dict[int, int] = dict(
                self._db.rows(f"{_SQL[source]} {conditions}", **bounds, **values)
            )
            positions = self._admitted(selection, sorted(heads))
            return ScanStep(positions, list(map(heads.__getitem__, positions)), reached, last)

        if ids is None and search:
            for some, reached in self._lookup.with_all(*search, after):
                parts = list(in_parts([id for id in some if id <= last], size))
                for part in parts[:-1]:
                    yield step("in_list", part[-1], ids=part)
                yield step("in_list", min(reached, last), ids=parts[-1] if parts else [])
                if reached >= last:
                    break
        elif ids is None:
            for start in range(after, last, size):
                end = min(start + size, last)
                yield step("in_range", end, start=start, end=end)
        else:
            for start in range(bisect_right(ids, after), len(ids), size):
                some = ids[start : start + size]
                yield step("in_list", some[-1] if start + size < len(ids) else last, ids=some)

    def tallied(self, selection: Selection) -> int | None:
        """How many match, if the selection asks for no more than gaps and types."""
        others = tuple(name for name in selection.missing if name not in VALUE_FIELDS)
        rest = replace(selection, missing=others, incomplete=False, types=None, type_patterns=())
        if rest != EVERYTHING:
            return None
        required = selection.required_gaps
        return sum(
            files
            for gaps, mimetype, files in self._revisions.tallies()
            if gaps & required == required and (gaps or not selection.incomplete)
            if selection.admits_type(mimetype)
        )

    def last_position(self) -> int:
        return last_id(self._db, "file")

    def matching(self, selection: Selection, positions: list[int]) -> Table[Revision]:
        """Those of the files at some positions that now meet every condition but `keys`."""
        return selection.among(self.at(self._admitted(selection, positions)))

    def mentioning(self, positions: list[int], part: str) -> list[int]:
        """Those that may have the text in the `searchable` form of a path, an id or a URL."""
        if part in "file:":
            return positions  # The URL of a location has that, and is stored nowhere.
        # URLs are looked at in their JSON, which escapes these characters.
        unescaped = max(re.split(r'["\\\0-\x1f]', part), key=len)
        ids, contents = transposed(self._db.each(_SQL["contents"], ids=positions), 2)
        found = _containing(unescaped, searchable, ids, list(map(str.encode, contents)))
        return sorted(found | _containing(part, searchable, *self._locations.names_of(positions)))

    def in_any_state(self, positions: list[int]) -> list[StoredFile]:
        """Those that were ever accepted, as they are now."""
        heads = [head for _, _, head, _ in self._db.rows(_SQL["rows"], ids=positions) if head]
        return list(self._revisions.made_by(heads).records())

    def deleted(self, after: int, last: int) -> list[StoredFile]:
        """Those in a range of positions, in order, each with the URLs that it last had."""
        earlier = self._revisions.made_by(self._ids_from("deleted", start=after, end=last))
        files = (replace(file, state="deleted") for file in earlier.records())
        return sorted(files, key=attrgetter("position"))

    def possible_duplicates(self) -> Iterator[list[int]]:
        """In steps, the positions of all files that share a SHA-1, and of a few more."""
        return self._lookup.sharing_a_hash("sha1")

    def retyped(self) -> Iterator[list[int]]:
        """In steps, the positions of all files whose type a job has ever replaced."""
        for rows in self._db.stream(_SQL["retyped"], _KEYS_AT_A_TIME, bit=field_bit("mimetype")):
            yield [id for (id,) in rows]

    def at(self, positions: list[int]) -> Table[Revision]:
        """Those of the files at some positions that are active now."""
        return self._revisions.active(positions)

    def sizes(self, positions: list[int]) -> dict[int, int | None]:
        return dict(self._db.rows(_SQL["sizes"], ids=positions))

    def attempts(self, source: str, positions: list[int]) -> dict[int, str]:
        """The last outcome that `Commit.attempts` has noted at a source, for those with one."""
        return dict(self._db.rows(_SQL["attempts"], ids=positions, source=source))

    def as_of(self, versions: list[int]) -> Table[Revision]:
        return self._revisions.made_by(versions)

    def tried(self, source: str, positions: list[int]) -> set[int]:
        """Those with an attempt whose job was not rejected, and that no later job has edited."""
        return {id for (id,) in self._db.rows(_SQL["tried"], ids=positions, source=source)}

    def unmatched(self, keys: Sequence[str]) -> Iterator[str]:
        """Those of some idents and digests that no active file has."""
        for some, files in self._with_keys(keys):
            known = {key for name in _KEY_FIELDS for key in files[name]}
            yield from (key for key in some if key not in known)

    def _listed(self, selection: Selection, most: int) -> list[int] | None:
        """In order, the positions that an index gives for one of the conditions, if any does."""
        if (keys := _keys(selection)) is not None:
            return self._positions_with(keys)
        for name, value in selection.equals:
            if name == "urls" and path_of(str(value)):
                return self.perhaps_with_url(str(value))
        found = chain(
            (self._locations.files_meeting(one, most + 1) for one in selection.located),
            (self._ids_from("of_job", job=job, limit=most + 1) for job in selection.jobs),
        )
        lists = [ids for ids in found if ids is not None and len(ids) <= most]
        shortest = min(lists, key=len, default=None)
        return None if shortest is None else sorted(set(shortest))

    def _admitted(self, selection: Selection, positions: list[int]) -> list[int]:
        """Those that meet the conditions on locations and jobs."""
        if part := max((one.literal for one in selection.located), key=len, default=""):
            found = _containing(part, caseless, *self._locations.names_of(positions))
            positions = [id for id in positions if id in found]
        if selection.located or selection.copies or selection.duplicates:
            held = self._locations.of_files(positions)
            positions = [id for id in positions if selection.admits_locations(held.get(id, ()))]
        if selection.words:
            held, files = self._locations.of_files(positions), self.at(positions).records()
            named = (
                one for one in files if selection.admits_names(one, held.get(one.position, ()))
            )
            positions = [file.position for file in named]
        if selection.fates:
            fates = self._locations.fates(positions, self._locations.of_files(positions))
            positions = [id for id in positions if {fates[id]} == set(selection.fates)]
        for job in selection.jobs:
            changed = set(self._ids_from("changed_by", job=job, files=positions))
            positions = [id for id in positions if id in changed]
        for excluded in selection.excluded:
            if excluded.needs_store:
                unwanted = set(self._admitted(excluded, positions))
                positions = [id for id in positions if id not in unwanted]
        return positions

    def _ids_from(self, statement: str, **parameters: Any) -> list[int]:
        return [id for (id,) in self._db.each(_SQL[statement], **parameters)]

    def _positions_with(self, keys: Sequence[str]) -> list[int]:
        positions: set[int] = set()
        for some, files in self._with_keys(keys):
            for name in _KEY_FIELDS:
                positions.update(
                    compress(files["position"], map(set(some).__contains__, files[name]))
                )
        return sorted(positions)

    def _with_keys(self, keys: Sequence[str]) -> Iterator[tuple[Sequence[str], Table[Revision]]]:
        """Some idents and digests at a time, with the active files that may have them."""
        for start in range(0, len(keys), _KEYS_AT_A_TIME):
            some = keys[start : start + _KEYS_AT_A_TIME]
            named = self.at(self._lookup.candidates("ident", filter(parse_ident, some)))
            found = self.with_digests(possible_digests(some))
            yield some, Table.joined(Revision, [named, found])


def _containing(part: str, form: Callable[[str], str], ids: Column, texts: Column) -> set[int]:
    """The ids beside the texts whose form has the part. Mostly one look at all finds none."""
    if part not in form(os.fsdecode(b"\n".join(texts))):
        return set()
    return {id for id, text in zip(ids, texts) if part in form(os.fsdecode(text))}


def _keys(selection: Selection) -> list[str] | None:
    """What to look up, if the selection names its files."""
    if selection.keys is not None:
        return list(selection.keys)
    for name, value in selection.equals:
        if name in _KEY_FIELDS:
            return [str(value)]
    return None


def _search_for(selection: Selection) -> tuple[str, list[int]] | None:
    """The kind and the hashes of the keys that every selected file has, if there are such."""
    for name, value in selection.equals:
        if name == "urls":
            return "url", [sort_hash(loose_url(str(value)))]
    words = set(chain.from_iterable(selection.words))
    return ("word", list(sort_hashes(words))) if words else None


def _narrowing(db: Database, selection: Selection) -> tuple[str, dict[str, Any]]:
    """Conditions that spare reading most files that do not match, and their bound values."""
    conditions: list[str] = []
    values: dict[str, Any] = {}

    def require(name: str, value: Any) -> None:
        parameter = f"value{len(values)}"
        conditions.append(_SQL[name].replace(":value", f":{parameter}"))
        values[parameter] = value

    def require_text(text: str, *, in_url: bool) -> None:
        spelled = json.encode(text[:_LONGEST_PATTERN])[1:-1].decode()
        escaped = spelled.replace("!", "!!").replace("%", "!%").replace("_", "!_")
        require("url_like" if in_url and has_locations(db) else "content_like", f"%{escaped}%")

    for name, value in selection.equals:
        if name == "size":
            require("size_is", value)
        elif name in ("content_scope", "release_ids", "urls"):
            require_text(str(value), in_url=name == "urls")
    if selection.types is not None or selection.type_patterns:
        types = db.rows(_SQL["types"])
        require("mimetype_in", [id for id, name in types if selection.admits_type(name)])
    for part in selection.url_parts:
        require_text(part, in_url=True)
    if selection.required_gaps:
        require("has_gaps", selection.required_gaps)
    if selection.incomplete:
        require("gaps_above", 0)
    if selection.min_size is not None:
        require("size_from", selection.min_size)
    if selection.max_size is not None:
        require("size_to", selection.max_size)
    return " ".join(conditions), values
