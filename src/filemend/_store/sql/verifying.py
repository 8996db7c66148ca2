"""Checks a catalog's invariants, as of one moment, and says where each is broken."""

from collections import Counter
from collections.abc import Generator, Iterator

from msgspec import DecodeError, json

from filemend._model.errors import CatalogError
from filemend._model.file import File, absent, differences, gaps
from filemend._model.idents import parse_ident
from filemend._model.job import Checkpoint, Job
from filemend._model.progress import Progress, Watcher
from filemend._store.sql.database import last_id, statements
from filemend._store.sql.revisions import StoredFile
from filemend._store.sql.store import SqlStore

_SQL = statements(__file__)

_AT_A_TIME = 20_000


def faults(store: SqlStore, watch: Watcher) -> Generator[str]:
    """Each check relies on those before it, so the first to find anything is the last to run."""
    checks = _storage, _references, _jobs, _files_and_edits
    with store.db.reading():
        for check in checks:
            found = False
            try:
                for fault in check(store, watch):
                    found = True
                    yield fault
            except CatalogError as error:
                found = True
                yield str(error).removesuffix(" Run `filemend verify`.")
            if found:
                return


def _storage(store: SqlStore, watch: Watcher) -> Iterator[str]:
    watch(Progress("checking the storage", 0))
    yield from store.db.storage_faults()


def _references(store: SqlStore, watch: Watcher) -> Iterator[str]:
    """Each statement named `fault: …` selects what is wrong, and its name is the message."""
    checks = {name: sql for name, sql in _SQL.items() if name.startswith("fault: ")}
    for done, (name, sql) in enumerate(checks.items()):
        watch(Progress("checking references", done, len(checks)))
        for row in store.db.rows(f"{sql} LIMIT 100"):
            yield name.removeprefix("fault: ").format(*row)


def _jobs(store: SqlStore, watch: Watcher) -> Iterator[str]:
    for job_id, report, checkpoint, editgroups, edits in store.db.rows(_SQL["jobs"]):
        try:
            job = json.decode(report, type=Job)
            json.decode(checkpoint, type=Checkpoint)
        except DecodeError:
            yield f"job {job_id} is unreadable"
            continue
        if (job.editgroups, job.edits) != (editgroups, edits):
            yield (
                f"job {job_id} counts {job.edits} edits in {job.editgroups} editgroups, "
                f"but has {edits} in {editgroups}"
            )
        if sum(job.counts.values()) != 2 * job.counts.get("total", 0):
            yield f"the outcomes of job {job_id} do not add up to its total"


def _files_and_edits(store: SqlStore, watch: Watcher) -> Iterator[str]:
    db = store.db
    last_file, last_edit = last_id(db, "file"), last_id(db, "edit")
    in_history = bytearray(last_edit + 1)
    tally: Counter[tuple[int, str | None]] = Counter()
    for start in range(0, last_file, _AT_A_TIME):
        watch(Progress("checking files", start, last_file))
        end = start + _AT_A_TIME
        rows = db.rows(_SQL["histories"], start=start, end=end)
        edits = {file.edit: file for file in store.revisions.made_by(sorted(r[0] for r in rows))}
        for edit, prev, changed, stored_gaps, _ in rows:
            in_history[edit] = 1
            file = edits[edit]
            expected_gaps = gaps(file) if file.state == "active" else None
            if (changed, stored_gaps) != (
                differences(edits.get(prev) or absent(""), file),
                expected_gaps,
            ):
                yield f"edit row {edit} of file {file.ident} does not hold what it says it changed"
        heads = [edits[edit] for edit, *_, is_head in rows if is_head]
        tally.update((gaps(file), file.mimetype) for file in heads if file.state == "active")
        yield from _look_ups(store, heads)
    for rows in db.stream(_SQL["accepted_edits"], _AT_A_TIME):
        for edit, ident in rows:
            if not in_history[edit]:
                yield f"edit row {edit} is accepted, but not in the history of file {ident}"
    stored = {(bits, mimetype): files for bits, mimetype, files in store.tallies()}
    for key in sorted(stored.keys() | tally.keys(), key=str):
        if stored.get(key, 0) != tally[key]:
            yield (
                f"the tally of files of type {key[1]} with gaps {key[0]:05b} "
                f"is {stored.get(key, 0)}, but there are {tally[key]}"
            )


def _look_ups(store: SqlStore, files: list[StoredFile]) -> Iterator[str]:
    wanted: dict[str, list[tuple[str, StoredFile]]] = {}
    for file in files:
        if parse_ident(file.ident) != file.ident:
            yield f"file row {file.file_id} has the malformed ident {file.ident!r}"
        for kind, value in _keys_of(file):
            wanted.setdefault(kind, []).append((value, file))
    for kind, pairs in wanted.items():
        ids = store.lookup.candidates(kind, [value for value, _ in pairs])
        found = set(ids)
        for value, file in pairs:
            if file.file_id not in found:
                yield f"file {file.ident} cannot be looked up by {value}"
        if kind == "ident" and len(ids) > len(pairs):
            idents = Counter(ident for (ident,) in store.db.rows(_SQL["idents"], ids=ids))
            yield from (f"two files have the ident {one}" for one, _ in pairs if idents[one] > 1)


def _keys_of(file: File) -> Iterator[tuple[str, str]]:
    yield "ident", file.ident
    for kind, digest in ("sha1", file.sha1), ("md5", file.md5), ("sha256", file.sha256):
        if digest:
            yield kind, digest
            if not file.sha1:
                yield "bare", digest
