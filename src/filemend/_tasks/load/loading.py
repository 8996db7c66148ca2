"""`load`: creates files from a dump, exactly as they are, or one per digest of other inputs."""

import re
from collections.abc import Iterator
from itertools import compress
from operator import not_
from pathlib import Path
from typing import Any, ClassVar, cast

from msgspec import Struct
from msgspec.structs import replace

from filemend._engine.plans import Plan
from filemend._engine.spool import EncodedRows, SpoolWriter, encode_rows
from filemend._engine.task import Planner, Run, Window, WorkSize
from filemend._formats.chunks import Row, Rows, Unusable
from filemend._formats.plain_files import is_plain_file
from filemend._model import outcomes
from filemend._model.credentials import without_credentials, without_user
from filemend._model.digests import sort_hashes
from filemend._model.errors import UsageError
from filemend._model.file import File, Url
from filemend._model.observation import Observation
from filemend._model.table import Table, recast
from filemend._rules.object_urls import is_object_url
from filemend._rules.observation_rules import (
    digests_of,
    flaw_against_loading,
)
from filemend._rules.urls import MAX_LISTED_URLS, WAYBACK_PREFIX
from filemend._sources.scan.pronom_identification import require_siegfried
from filemend._sources.storage.addresses import address_of
from filemend._sources.storage.stored_listings import is_inventory
from filemend._store.interface import Store
from filemend._store.sql.sql_store import SqlStore
from filemend._system.filesystem import STANDARD_INPUT
from filemend._tasks.load.folder_rows import FolderOptions, FolderReader
from filemend._tasks.load.load_planner import URL_LIMIT_REASON, LoadPlanner
from filemend._tasks.load.row_grouping import Links, add_aliases_late, resolve_links
from filemend._tasks.load.single_files import SingleFiles
from filemend._tasks.rows.claimed_volumes import report_mirrors
from filemend._tasks.rows.evidence import InputNames
from filemend._tasks.rows.listing_task import ListingTask, records_of, stage_listings
from filemend._tasks.rows.spool_rows import (
    SPOOL_NAME,
    SpoolRecord,
    group_keys_of,
    keyed,
    spooled_windows,
    with_group_keys,
)
from filemend._tasks.rows.unhashed_objects import object_of

_WEIGHT_OF_A_READ_FILE = 8
_SERVICE = re.compile(r"(https?://[^/?#@\s]+)((?:/[^/?#\s]+)*)/*")


class Load(ListingTask[SqlStore], frozen=True):
    kind: ClassVar[str] = "load"
    needs_sql: ClassVar[bool] = True
    # Take damaged, truncated, unsuccessful and empty captures too.
    all_captures: bool = False
    mark_truncated: bool = False
    # The URL of the service that replays the captures, if there is one.
    replay: str | None = None
    # Patterns for what to leave out of the inputs that are folders.
    exclude: tuple[str, ...] = ()
    # What to find out about the files in them, besides the usual values.
    digests: tuple[str, ...] = ()
    pronom: bool = False
    # Read bags and OCFL objects as plain folders, and not by their manifests.
    as_folder: bool = False
    # The address of the Dask scheduler whose workers read the folders.
    scheduler: str | None = None

    def description(self) -> str:
        return "Load files into the catalog."

    def check(self, store: SqlStore) -> None:
        self._replay_prefix()
        if self.exclude and not any(map(_is_root, self.inputs)):
            raise UsageError("--exclude applies only to folders.")
        if (self.digests or self.pronom) and not any(
            _is_folder(one) or self._is_single_file(one) for one in self.inputs
        ):
            raise UsageError("--digest and --pronom apply only to folders.")
        if self.pronom:
            require_siegfried()
        if self.as_folder and not any(map(_is_folder, self.inputs)):
            raise UsageError("--as-folder applies only to folders.")
        if self.scheduler and not any(map(_is_root, self.inputs)):
            raise UsageError("--scheduler applies only to folders and buckets.")
        is_for_listings = self.format or self.columns or self.encoding or self.base
        if is_for_listings and all(map(_is_root, self.inputs)):
            raise UsageError("--format, --map, --encoding and --base apply only to listings.")

    def stage(self, run: Run[SqlStore]) -> WorkSize:
        links_path = run.folder / "links.spool"
        rows, links = SpoolWriter(run.folder / SPOOL_NAME), SpoolWriter(links_path)
        addresses = {at: address_of(one) for at, one in enumerate(self.inputs) if _is_root(one)}
        options = FolderOptions(
            exclude=self.exclude,
            digests=self.digests,
            pronom=self.pronom,
            as_folder=self.as_folder,
            scheduler=self.scheduler,
        )
        folders = FolderReader(run, addresses, options) if addresses else None
        has_references = len(addresses) < len(self.inputs) or not (folders and folders.reads_all())
        encoder = _RowEncoder(
            self.all_captures,
            self._replay_prefix(),
            run.options.rejects is not None,
            has_references,
        )
        paths = {
            at: address_of(one) for at, one in enumerate(self.inputs) if self._is_single_file(one)
        }
        files = SingleFiles(run, paths, options) if paths else None
        readers = [one for one in (folders, files) if one]
        work = stage_listings(run, self, encoder, [rows, links], readers)
        if not has_references and links.flush():
            add_aliases_late(run.folder / SPOOL_NAME, rows, links)
        resolve_links(run, links_path, links, rows)
        run.staged = rows.flush()
        if folders:
            folders.finish()
        return work

    def windows(self, run: Run[SqlStore], cursor: Any) -> Iterator[Window]:
        weight = _WEIGHT_OF_A_READ_FILE if any(map(_is_root, self.inputs)) else 1
        return spooled_windows(run, run.staged, cursor, weight=weight)

    def planner(self, run: Run[SqlStore]) -> Planner[SqlStore]:
        return LoadPlanner(
            _LoadedInputs(self.input_names()), run.job_id, self.mark_truncated, run.options.submit
        )

    def finish(self, run: Run[SqlStore]) -> None:
        report_mirrors(run)

    def _is_single_file(self, source: object) -> bool:
        is_said_to_be_listing = self.format or self.columns or self.encoding
        return isinstance(source, str) and not is_said_to_be_listing and is_plain_file(source)

    def _replay_prefix(self) -> str | None:
        if self.replay in (None, "none"):
            return None
        service = _SERVICE.fullmatch(str(self.replay))
        if service is None:
            raise UsageError(
                "--replay takes a URL without a password or a query, such as "
                "https://archive.example/COLLECTION."
            )
        return f"{service[1]}{service[2] or '/web'}/"


def _is_folder(source: object) -> bool:
    return isinstance(source, str) and source != STANDARD_INPUT and Path(source).is_dir()


def _is_root(source: object) -> bool:
    return (is_object_url(source) and not is_inventory(source)) or _is_folder(source)


class _LoadedInputs(InputNames):
    def reject(self, plan: Plan, record: SpoolRecord, outcome: str, reason: str) -> None:
        """One record stands for all the files of a folder that were not read again."""
        if outcome == outcomes.EXISTS:
            plan.counts[outcome] += record.size or 0
        else:
            super().reject(plan, record, outcome, reason)


class _RowEncoder(Struct, frozen=True):
    all_captures: bool
    replay_prefix: str | None
    keep_text: bool
    # Whether any row of the job may lack a SHA-1, and so refer to another row by another digest.
    has_references: bool

    def __call__(self, store: Store, input: int, read: Rows) -> tuple[list[EncodedRows], list[str]]:
        rows, links = read.listed(), Links()
        are_dumped = [type(row.value) is File and row.value.state == "active" for row in rows]
        dumped = _dumped_records(input, list(compress(rows, are_dumped)), links)
        rows = list(compress(rows, map(not_, are_dumped)))
        values = [self._observation(row.value) for row in rows]
        records = records_of(input, rows, values, self.keep_text)
        unusable, listed = records.where(records["unusable"]), records.where(records["sha1"])
        unhashed = []
        for record in records.where(map(not_, records["sha1"])).records():
            if record.unusable:
                continue
            if record.revisit or digests_of(record):
                links.add_reference(record)
            else:
                unhashed.append(replace(record, group_key=object_of(record)))
        placed = with_group_keys(store, listed)
        placed = placed.where(placed["counted"])
        if self.has_references:
            for record, group_key in zip(listed.records(), group_keys_of(placed), strict=True):
                links.add_aliases(record, group_key)
        tables = [dumped, keyed(unusable), placed, keyed(Table.of(SpoolRecord, unhashed))]
        return [encode_rows(Table.joined(SpoolRecord, tables)), links.encoded()], []

    def _observation(self, value: Observation | File | Unusable) -> Observation:
        if isinstance(value, File):
            value = Unusable(outcomes.NOT_ACTIVE, f"the file's state is {value.state}")
        elif isinstance(value, SpoolRecord):
            return value
        elif isinstance(value, Observation) and len(value.urls) > MAX_LISTED_URLS:
            value = Unusable(outcomes.URL_LIMIT, URL_LIMIT_REASON)
        elif isinstance(value, Observation):
            if self.all_captures or not flaw_against_loading(value):
                return self._with_urls_to_keep(value)
            value = Unusable(outcomes.of_flaw(str(value.flaw)), f"the capture is {value.flaw}")
        return SpoolRecord(unusable=value)

    def _with_urls_to_keep(self, seen: Observation) -> Observation:
        """None has a credential. A capture's time goes into a replay URL, or else to the file."""
        urls, capture = seen.urls, None
        if urls and (stamp := seen.place.timestamp if seen.place else seen.captured):
            # An archive files a capture under its whole query, but without its user.
            capture = f"{stamp}/{without_user(urls[0].url)}"
            # Unless --replay says so, nothing shows that the Wayback Machine has it.
            urls = tuple(one for one in urls if one.url != f"{WAYBACK_PREFIX}{stamp}/{urls[0].url}")
            if self.replay_prefix and capture == without_credentials(capture):
                urls, capture = (
                    (*urls, Url(url=self.replay_prefix + capture, rel="webarchive")),
                    None,
                )
        if any(without_credentials(one.url) != one.url for one in urls):
            urls = tuple(Url(url=without_credentials(one.url), rel=one.rel) for one in urls)
        if urls is seen.urls:
            return seen
        return replace(recast(SpoolRecord, seen), urls=urls, capture=capture)


def _dumped_records(input: int, rows: list[Row], links: Links) -> Table[SpoolRecord]:
    """Their keys make files lie in the order in which an import will walk them."""
    files = cast(list[File], [row.value for row in rows])
    lines = [row.line for row in rows]
    keys = list(sort_hashes([file.sha1 or (digests_of(file) or [file.ident])[0] for file in files]))
    links.add_idents([file.ident for file in files], input, lines, keys)
    inputs = [input] * len(rows)
    return Table(
        SpoolRecord, len(rows), {"key": keys, "input": inputs, "line": lines, "dumped": files}
    )
