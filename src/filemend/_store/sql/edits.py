"""Writes edits and editgroups, and makes them take effect."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, chain, islice, repeat
from typing import Any

from msgspec.structs import replace

from filemend._model.errors import CatalogError
from filemend._model.history import Edit, EditBatch
from filemend._model.location import Location
from filemend._model.table import picker
from filemend._store.interface import Authorship, Commit, Edits, StaleError
from filemend._store.records import ChainError
from filemend._store.sql.database import Database, last_id, next_id, next_ids, statements
from filemend._store.sql.derived_ids import Ids
from filemend._store.sql.edit_encoding import (
    NEW_CONTENT,
    EditRows,
    EncodedEdits,
    EncodedPart,
    encode,
    in_editgroups,
)
from filemend._store.sql.editgroups import SqlEditgroups
from filemend._store.sql.files import SqlFiles
from filemend._store.sql.jobs import SqlJobs
from filemend._store.sql.location_rows import LocatedEdits
from filemend._store.sql.locations import SqlLocations
from filemend._store.sql.lookup_index import MAX_FILE_ID, Lookup, renumbered
from filemend._store.sql.revisions import Revisions

_SQL = statements(__file__)

_REMEMBERED_ORIGINS = 200_000


class SqlEdits(Edits):
    def __init__(
        self,
        db: Database,
        ids: Ids,
        lookup: Lookup,
        revisions: Revisions,
        files: SqlFiles,
        editgroups: SqlEditgroups,
        jobs: SqlJobs,
        locations: SqlLocations,
    ) -> None:
        self._db = db
        self._ids = ids
        self._lookup = lookup
        self._revisions = revisions
        self._files = files
        self._editgroups = editgroups
        self._jobs = jobs
        self._locations = locations
        self._origins: dict[str | None, int | None] = {None: None}

    def mark(self) -> int:
        return last_id(self._db, "editgroup")

    def located(self, edits: EditBatch) -> EditBatch:
        return self._locations.sync_locations(edits)

    def encode(self, edits: EditBatch) -> EncodedPart:
        return encode(edits)

    def prepare(
        self, encoded: Sequence[EncodedPart], sizes: Sequence[int], mark: int
    ) -> EncodedEdits:
        return in_editgroups(encoded, sizes, mark)

    def growth(self, batch: EncodedEdits) -> int:
        return batch.growth(self._db.footprint)

    def settle(self) -> None:
        self._lookup.settle()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """The transaction in which edits are written."""
        try:
            with self._db.writing():
                yield
        except BaseException:
            # What was numbered in the transaction has gone with it.
            self._origins = {None: None}
            self._revisions.forget_types()
            raise

    def commit(self, commit: Commit) -> None:
        with self.transaction():
            self._jobs.save(commit.job, commit.checkpoint)
            self._jobs.keep(commit.job, commit.rejects, commit.warnings)
            if commit.batch.spans:
                self._write_editgroups(commit.batch, commit.authorship)
            if commit.attempts:
                self._note_attempts(commit)
            self._locations.note_read(commit.read)

    def add(self, editgroup: str, edits: Sequence[Edit]) -> list[str]:
        """Adds edits to an open editgroup, within `writing`, and gives their ids."""
        # A server would otherwise hold on to every client's evidence, however large.
        self._origins = {None: None}
        batch = in_editgroups(
            [encode(self.located(EditBatch.of(edits)))], [len(edits)], self.mark()
        )
        rows = self._write(batch, [self._editgroups.number(editgroup)], job=None, live=False)
        return list(map(self._ids.edits.uuid, rows))

    def accept(self, number: int) -> None:
        """Makes the open editgroup in a row take effect, or raises StaleError."""
        moved = self._db.rows(_SQL["moved_on"], editgroup=number)
        if moved:
            raise StaleError(f"file {moved[0][0]} has changed since its edit was made")
        with self._db.savepoint():
            for first, last in self._db.rows(_SQL["spans"], editgroup=number):
                self._db.run(_SQL["advance_editgroup"], first=first, last=last, editgroup=number)
                self._locations.apply(first, last)
            self._refuse_chains([number])
            self._pass_on_locations(number)
        self._add_to_tally(self._db.rows(_SQL["tally_of_editgroup"], editgroup=number))
        self._editgroups.log_as_accepted(number)

    def _pass_on_locations(self, editgroup: int) -> None:
        """Gives each survivor the locations of the files that an editgroup has merged into it.

        A job's merge has done that when it was planned. An editor adds edits one by one, and may
        have made none of the survivor, which then gets one here.
        """
        merges = self._db.rows(_SQL["merges_by_hand"], editgroup=editgroup)
        lost = self._locations.of_edits([edit for edit, _, _ in merges])
        gains: dict[tuple[int, bool], list[Location]] = {}
        for edit, head, is_edited in merges:
            if (edit, False) in lost:
                # A redirect changes no field of its target, and so adds no URL.
                passed = (replace(one, has_url=False) for one in lost[edit, False])
                gains.setdefault((head, bool(is_edited)), []).extend(passed)
        for (head, is_edited), locations in gains.items():
            survivor = self._revisions.made_by([head]).record(0)
            batch = self.located(
                EditBatch.of([Edit(survivor, survivor, added_locations=tuple(locations))])
            )
            if is_edited:
                # One edit cannot both add a location and put one with an id in its place.
                details = batch.details.replace(removed_locations=[()])
                self._locations.add_to_stored(replace(batch, details=details), [head], live=True)
            elif any(batch.changed):
                encoded = in_editgroups([encode(batch)], [1], self.mark())
                (edit,) = self._write(encoded, [editgroup], job=None, live=True)
                self._db.run(_SQL["advance"], first=edit, last=edit)

    def _write_editgroups(self, batch: EncodedEdits, authorship: Authorship) -> None:
        # A file that is missing has no head to compare, so any other writer may have added it.
        if batch.new_files and self._db.rows(
            _SQL["written_by_others"], mark=batch.mark, job=authorship.job
        ):
            raise StaleError("files may have been added since the edits were planned")
        editgroups = self._editgroups.create_for_job(authorship, len(batch.spans))
        edits = self._write(batch, editgroups, authorship.job, live=not authorship.submit)
        if authorship.submit:
            return
        if batch.new_files < len(edits):
            advanced = self._db.run(_SQL["advance"], first=edits[0], last=edits[-1])
            if advanced != len(edits) - batch.new_files:
                raise StaleError("a file has changed since its edit was planned")
        if batch.has_redirects:
            self._refuse_chains(list(editgroups))
        types = self._number_types({mimetype for _, mimetype in batch.tally})
        self._add_to_tally(
            (gaps, types[mimetype] or 0, files) for (gaps, mimetype), files in batch.tally.items()
        )

    def _write(
        self, batch: EncodedEdits, editgroups: Sequence[int], job: int | None, live: bool
    ) -> range:
        """Appends the batch's rows. New files start out `live`, or as drafts."""
        first = last = next_id(self._db, "edit")
        sizes = [size for size, _ in batch.spans]
        groups = chain.from_iterable(map(repeat, editgroups, sizes))
        keys: list[tuple[str, bytes]] = []
        located = []
        for rows in batch.rows():
            edits = range(last, last := last + len(rows))
            files = self._write_rows(rows, edits, islice(groups, len(rows)), live)
            keys += renumbered(rows.keys, files)
            if rows.locations:
                located.append(LocatedEdits(rows.locations, edits, files))
        keys += self._locations.write(located, live)
        starts = accumulate(sizes, initial=first)
        self._db.insert(
            "span",
            ("first_edit", "last_edit", "editgroup", "changed"),
            [
                (start, start + size - 1, editgroup, changed)
                for start, editgroup, (size, changed) in zip(
                    starts, editgroups, batch.spans, strict=False
                )
            ],
        )
        self._lookup.add(keys, job)
        return range(first, last)

    def _write_rows(
        self, rows: EditRows, edits: range, editgroups: Iterable[int], live: bool
    ) -> Sequence[int]:
        """Gives the id of each one's file."""
        files = rows.columns["file"]
        if rows.idents:
            first = self._create_files(rows, edits, live)
            files = [file if file > 0 else first - 1 - file for file in files]
        columns = {**rows.columns, **self._numbered(rows), "file": files}
        if rows.contents:
            columns["content"] = self._create_contents(rows, edits)
        self._db.append("edit", edits, {**columns, "editgroup": editgroups})
        return files

    def _create_files(self, rows: EditRows, edits: range, live: bool) -> int:
        """Gives the id of the first."""
        first = next_id(self._db, "file")
        if first + len(rows.idents) > MAX_FILE_ID:
            raise CatalogError(f"A catalog holds at most {MAX_FILE_ID:,} files.")
        creations = [edit for edit, file in zip(edits, rows.columns["file"]) if file < 0]
        self._db.append(
            "file",
            range(first, first + len(creations)),
            {"head" if live else "draft": creations, "ident": rows.idents},
        )
        return first

    def _create_contents(self, rows: EditRows, edits: range) -> Sequence[int | None]:
        contents = rows.columns["content"]
        if len(rows.contents["fields"]) == len(edits):
            self._db.append("content", edits, rows.contents)
            return edits
        owners = [edit for edit, content in zip(edits, contents) if content == NEW_CONTENT]
        self._db.append("content", owners, rows.contents)
        return [
            edit if content == NEW_CONTENT else content for edit, content in zip(edits, contents)
        ]

    def _numbered(self, rows: EditRows) -> dict[str, Sequence[Any]]:
        numberings: dict[str, Callable[[set[Any]], dict[str | None, int | None]]] = {
            "mimetype": self._number_types,
            "origin": partial(self._number_origins, may_recur=rows.share_origins()),
            "redirect": self._number_files,
        }
        columns: dict[str, Sequence[Any]] = {}
        for column, names in rows.names.items():
            numbers = list(map(numberings[column](set(names)).__getitem__, names))
            columns[column] = picker(rows.columns[column])(numbers)
        return columns

    def _number_types(self, names: set[Any]) -> dict[str | None, int | None]:
        numbers: dict[str | None, int | None] = {None: None}
        for name in sorted(names - {None}):
            rows = self._db.rows(_SQL["type"], name=name)
            numbers[name] = (rows or self._db.rows(_SQL["add_type"], name=name))[0][0]
        return numbers

    def _number_origins(self, origins: set[Any], may_recur: bool) -> dict[str | None, int | None]:
        if len(self._origins) > _REMEMBERED_ORIGINS:
            self._origins = {None: None}
        numbers = {origin: self._origins[origin] for origin in origins & self._origins.keys()}
        if new := sorted(origins.difference(numbers)):
            ids = next_ids(self._db, "origin", len(new))
            self._db.append("origin", ids, {"evidence": new})
            numbers.update(zip(new, ids))
        if may_recur:
            self._origins |= numbers
        return numbers

    def _number_files(self, idents: set[Any]) -> dict[str | None, int | None]:
        rows = self._files.rows_of(idents - {None})
        return {None: None, **{ident: row[0] for ident, row in rows.items()}}

    def _refuse_chains(self, editgroups: list[int]) -> None:
        for (ident,) in self._db.rows(_SQL["chained"], editgroups=editgroups):
            raise ChainError(f"the redirect of file {ident} would be part of a chain")

    def _add_to_tally(self, changes: Iterable[tuple[int, int, int]]) -> None:
        for gaps, mimetype, files in changes:
            if files:
                self._db.run(_SQL["add_to_tally"], gaps=gaps, mimetype=mimetype, files=files)

    def _note_attempts(self, commit: Commit) -> None:
        files = self._number_files({ident for ident, _, _ in commit.attempts})
        by_result: dict[tuple[str, str], set[int | None]] = {}
        for ident, source, outcome in commit.attempts:
            by_result.setdefault((source, outcome), set()).add(files[ident])
        for (source, outcome), ids in by_result.items():
            self._db.run(
                _SQL["note_attempts"],
                ids=list(ids),
                source=source,
                outcome=outcome,
                job=commit.job.id,
            )
