"""Checks a catalog's invariants, as of one moment, and says where each is broken."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from json import loads
from typing import Any

from msgspec import convert, json

from filemend._model.digests import ALGORITHMS, parse_digest
from filemend._model.errors import CatalogError
from filemend._model.file import LOCATIONS_BIT, File, absent, differences, field_bit, gaps
from filemend._model.fixity import Audit, Finding
from filemend._model.idents import parse_ident
from filemend._model.job import Checkpoint, Job
from filemend._model.location import Root
from filemend._model.messages import Progress, Watcher
from filemend._store.records import StoredVolume
from filemend._store.sql import schema
from filemend._store.sql.database import Database, Row, last_id, statements
from filemend._store.sql.derived_ids import Ids
from filemend._store.sql.key_blocks import KeyBlocks
from filemend._store.sql.lookup_index import SEARCH_KINDS, Lookup, holds_keys_of
from filemend._store.sql.revisions import Content, Revision, Revisions
from filemend._store.sql.search_keys import url_keys
from filemend._store.sql.verify_places import place_faults

_SQL = statements(__file__)

_AT_A_TIME = 5000
# Their rows are named by their first column.
_OF_A_JOB = "job", "recipe", "volume_change"
# What the JSON in each column must be. Unlike msgspec, the standard library takes the escapes
# that spell a path which is not UTF-8.
_ANY_JSON = json.Decoder().decode
_JSON: dict[tuple[str, str], Callable[[str], Any]] = {
    ("job", "report"): json.Decoder(Job).decode,
    ("job", "checkpoint"): json.Decoder(Checkpoint).decode,
    ("recipe", "recipe"): loads,
    ("warning", "evidence"): _ANY_JSON,
    ("editgroup", "extra"): _ANY_JSON,
    ("annotation", "extra"): _ANY_JSON,
    ("volume", "volume"): lambda text: convert(loads(text) | {"id": 0, "name": ""}, StoredVolume),
    ("volume_change", "before_change"): loads,
    ("volume_change", "after_change"): loads,
    ("root", "root"): lambda text: convert(loads(text), Root),
    ("comparison", "counts"): json.Decoder(dict[str, int]).decode,
    ("audit", "report"): json.Decoder(Audit).decode,
    ("finding", "finding"): json.Decoder(Finding).decode,
    ("origin", "evidence"): _ANY_JSON,
    ("content", "fields"): json.Decoder(Content).decode,
}


class Verifier:
    def __init__(
        self, db: Database, ids: Ids, lookup: Lookup, revisions: Revisions, watch: Watcher
    ) -> None:
        self._db = db
        self._ids = ids
        self._lookup = lookup
        self._revisions = revisions
        self._watch = watch

    def faults(self) -> Generator[str]:
        """Each check relies on those before it, so the first to find anything is the last."""
        checks = (
            self._storage,
            self._text,
            self._references,
            self._unsettled_keys,
            self._blocks_of_keys,
            self._places,
            self._contents,
            self._jobs,
            self._files_and_edits,
        )
        with self._db.reading():
            for check in checks:
                found = False
                try:
                    for fault in check():
                        found = True
                        yield fault
                except CatalogError as error:
                    found = True
                    yield str(error).removesuffix(" Run `filemend verify`.")
                if found:
                    return

    def _storage(self) -> Iterator[str]:
        self._watch(Progress(phase="checking the storage", done=0))
        yield from self._db.storage_faults()

    def _text(self) -> Iterator[str]:
        self._watch(Progress(phase="checking text", done=0))
        return unreadable_rows(self._db)

    def _references(self) -> Iterator[str]:
        """Each statement named `fault: …` selects what is wrong, and its name is the message."""
        checks = _statements("fault: ")
        for done, (name, sql) in enumerate(checks.items()):
            self._watch(Progress(phase="checking references", done=done, total=len(checks)))
            with self._db.scanning():
                rows = self._db.rows(f"{sql} LIMIT 100".replace(":locations", str(LOCATIONS_BIT)))
            yield from (name.format(*row) for row in rows)

    def _places(self) -> Iterator[str]:
        self._watch(Progress(phase="checking locations", done=0))
        return place_faults(self._db, self._lookup)

    def _contents(self) -> Iterator[str]:
        for done, (number, sha1) in enumerate(_rows(self._db, _SQL["contents"])):
            if not done % _AT_A_TIME:
                self._watch(Progress(phase="checking contents", done=done))
            if parse_digest(sha1, "sha1") != sha1:
                yield f"content row {number} has the malformed SHA-1 {sha1!r}"

    def _unsettled_keys(self) -> Iterator[str]:
        tables = schema.columns()
        for number, kind, bucket, packed in _rows(self._db, _SQL["unsettled"], size=100):
            is_known = f"lookup_{kind}" in tables or kind in SEARCH_KINDS
            if not (is_known and holds_keys_of(bucket, packed)):
                yield f"unsettled row {number} does not hold look-up keys of its kind and bucket"

    def _blocks_of_keys(self) -> Iterator[str]:
        for kind in SEARCH_KINDS:
            for first in KeyBlocks(self._db, kind).malformed():
                yield f"search_{kind} row {first} does not hold look-up keys in their order"

    def _jobs(self) -> Iterator[str]:
        for job_id, report, checkpoint, *columns, editgroups, edits in self._db.rows(_SQL["jobs"]):
            job, step = json.decode(report, type=Job), json.decode(checkpoint, type=Checkpoint).step
            if columns != [job.kind, job.state, job.undoes and str(job.undoes), step]:
                yield f"job {job_id} is inconsistent on its kind, state, target or step"
            if (job.editgroups, job.edits) != (editgroups, edits):
                yield (
                    f"job {job_id} counts {job.edits} edits in {job.editgroups} editgroups, "
                    f"but has {edits} in {editgroups}"
                )
            if sum(job.counts.values()) != 2 * job.counts.get("total", 0):
                yield f"the outcomes of job {job_id} do not add up to its total"

    def _files_and_edits(self) -> Iterator[str]:
        db = self._db
        last_file, last_edit = last_id(db, "file"), last_id(db, "edit")
        in_history = bytearray(last_edit + 1)
        tally: Counter[tuple[int, str | None]] = Counter()
        for start in range(0, last_file, _AT_A_TIME):
            self._watch(Progress(phase="checking files", done=start, total=last_file))
            for rows in db.stream(
                _SQL["histories"], _AT_A_TIME, start=start, end=start + _AT_A_TIME
            ):
                edits = self._made_by(rows)
                yield from self._edits(rows, edits)
                for row in rows:
                    in_history[row[0]] = 1
                heads = [edits[edit] for edit, *_, is_head in rows if is_head]
                tally.update((gaps(one), one.mimetype) for one in heads if one.state == "active")
                yield from self._look_ups(heads, _keys_of)
                yield from self._searches(heads)
        for rows in db.stream(_SQL["proposals"], _AT_A_TIME):
            edits = self._made_by(rows)
            yield from self._edits(rows, edits)
            proposed = [edits[row[0]] for row in rows]
            yield from self._look_ups(proposed, _keys_of)
            yield from self._searches(proposed)
        for rows in db.stream(_SQL["accepted_edits"], _AT_A_TIME):
            for edit, ident in rows:
                if not in_history[edit]:
                    yield f"edit row {edit} is accepted, but not in the history of file {ident}"
        stored = {(bits, mimetype): files for bits, mimetype, files in self._revisions.tallies()}
        for key in sorted(stored.keys() | tally.keys(), key=str):
            if stored.get(key, 0) != tally[key]:
                yield (
                    f"the tally of files of type {key[1]} with gaps {key[0]:05b} "
                    f"is {stored.get(key, 0)}, but there are {tally[key]}"
                )

    def _made_by(self, rows: list[Row]) -> dict[int, Revision]:
        """The file after each edit, and after the one that it follows."""
        edits = sorted({edit for row in rows for edit in row[:2] if edit})
        return {file.edit: file for file in self._revisions.made_by(edits).records()}

    def _edits(self, rows: list[Row], files: dict[int, Revision]) -> Iterator[str]:
        """Of rows that start with an edit, the one before it, its changed fields and its gaps."""
        for edit, prev, changed, stored_gaps, *_ in rows:
            file = files[edit]
            expected_gaps = gaps(file) if file.state == "active" else None
            before = files[prev] if prev else absent("")
            # A file's URLs may change with its locations, or only be stored in another way.
            unchecked = LOCATIONS_BIT | (field_bit("urls") if changed & LOCATIONS_BIT else 0)
            if (changed ^ differences(before, file)) & ~unchecked or stored_gaps != expected_gaps:
                yield f"edit row {edit} of file {file.ident} does not hold what it says it changed"
        firsts = (files[row[0]] for row in rows if not row[1])
        derived = self._ids.revisions.uuid
        yield from self._look_ups(
            [f for f in firsts if f.revision != derived(f.edit)], _revision_key
        )

    def _searches(self, files: list[Revision]) -> Iterator[str]:
        idents = {file.position: file.ident for file in files}
        keys = url_keys([file.urls for file in files], [file.position for file in files])
        for kind, packed in keys.items():
            for position in self._lookup.lacking(kind, packed):
                yield f"file {idents[position]} cannot be searched for by each {kind}"

    def _look_ups(
        self, files: list[Revision], keys_of: Callable[[File], Iterator[tuple[str, str]]]
    ) -> Iterator[str]:
        # Digests of two lengths are looked up apart, or finding one would hide the other's loss.
        wanted: dict[tuple[str, int], list[tuple[str, Revision]]] = {}
        for file in files:
            for kind, value in keys_of(file):
                if kind == "ident" and parse_ident(value) != value:
                    yield f"file row {file.position} has the malformed ident {value!r}"
                wanted.setdefault((kind, len(value)), []).append((value, file))
        for (kind, _), pairs in wanted.items():
            values = {value for value, _ in pairs}
            ids = self._lookup.candidates(kind, values)
            found = set(ids)
            for value, file in pairs:
                if file.position not in found:
                    yield f"file {file.ident} cannot be looked up by {value}"
            if kind == "ident" and len(ids) > len(values):
                idents = Counter(ident for (ident,) in self._db.rows(_SQL["idents"], ids=ids))
                yield from (
                    f"two files have the ident {one}" for one, _ in pairs if idents[one] > 1
                )


def unreadable_rows(db: Database) -> Generator[str]:
    """Names each row whose text is not UTF-8, or else each whose JSON is broken."""
    found, tables = False, db.tables()
    # PostgreSQL takes in only valid text.
    for table in sorted(tables & schema.columns().keys()) if db.is_embedded else ():
        columns = [name for (name,) in db.rows(_SQL["text_columns"], name=table)]
        key = schema.columns()[table][0] if table in _OF_A_JOB else "rowid"
        sql = _SQL["text_as_bytes"].format(table=table, key=key, columns=", ".join(columns))
        for number, text in _rows(db, sql) if columns else ():
            try:
                text.decode()
            except UnicodeDecodeError:
                found = True
                yield f"{_row_name(db, table, number)} holds text that is not UTF-8"
    for (table, column), decode in _JSON.items() if not found else ():
        sql = _SQL["json"].format(table=table, key=schema.columns()[table][0], column=column)
        for number, text in _rows(db, sql) if table in tables else ():
            try:
                decode(text)
            except (ValueError, TypeError, RecursionError):
                yield f"{_row_name(db, table, number)} has unreadable JSON in its {column}"


def _row_name(db: Database, table: str, number: int) -> str:
    if table in _OF_A_JOB:
        return f"the {table} row of job {number}"
    if table in ("content", "edit"):
        with suppress(CatalogError):
            for (ident,) in db.rows(_SQL["file_of_edit"], id=number):
                return f"{table} row {number}, of file {ident},"
    return f"{table} row {number}"


def _rows(db: Database, sql: str, size: int = _AT_A_TIME) -> Iterator[Row]:
    for rows in db.stream(sql, size):
        yield from rows


def _keys_of(file: File) -> Iterator[tuple[str, str]]:
    yield "ident", file.ident
    for kind in ALGORITHMS:
        if digest := getattr(file, kind):
            yield kind, digest
            if not file.sha1:
                yield "bare", digest


def _revision_key(file: File) -> Iterator[tuple[str, str]]:
    if file.revision:
        yield "revision", file.revision


def _statements(prefix: str) -> dict[str, str]:
    return {name.removeprefix(prefix): sql for name, sql in _SQL.items() if name.startswith(prefix)}
