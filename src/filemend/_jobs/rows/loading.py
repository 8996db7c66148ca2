"""`load`: creates files from a dump, exactly as they are, or from a listing, one per digest."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import repeat
from typing import Any, ClassVar, cast

from msgspec import json
from msgspec.structs import replace

from filemend._jobs.rows.importing import conflict, grouped
from filemend._jobs.rows.links import REPEATED_IDENT, Links, resolve_links
from filemend._jobs.rows.matching import anchored, files_by_anchor
from filemend._jobs.rows.records import (
    SPOOL_NAME,
    Inputs,
    Record,
    decode_parts,
    spooled_windows,
    unusable_record,
)
from filemend._jobs.rows.spool import Parts, SpoolWriter, deal, key_of, keys_of
from filemend._jobs.rows.staging import ListingTask, stage_listings
from filemend._jobs.task import Bulk, Extent, Plan, Planner, Run, Window
from filemend._listings.rows import Row, Unusable
from filemend._model import outcomes
from filemend._model.file import File, best_digest
from filemend._model.history import Edit
from filemend._model.idents import new_ident
from filemend._model.observation import Observation
from filemend._rules.creation import MAX_LISTED_URLS, UrlList, flaw_against_loading
from filemend._rules.values import Policy, mended, strongest_first
from filemend._store.opening import local
from filemend._store.protocol import Store

_FILL_ONLY = Policy(keep_mimetype=True, keep_urls=True)

_encode_file = json.Encoder().encode
_decode_file = json.Decoder(File).decode


class Load(ListingTask, frozen=True):
    kind: ClassVar[str] = "load"
    # Take damaged, truncated, unsuccessful and empty captures too.
    all_captures: bool = False

    def description(self) -> str:
        return "Load files into the catalog."

    def check(self, store: Store) -> None:
        local(store, "`load`")

    def stage(self, run: Run) -> Extent:
        links_path = run.folder / "links.spool"
        rows, links = SpoolWriter(run.folder / SPOOL_NAME), SpoolWriter(links_path)
        dealer = partial(_deal_rows, self.all_captures, run.options.rejects is not None)
        extent = stage_listings(run, self, dealer, [rows, links])
        resolve_links(run, links_path, links, rows)
        run.staged = rows.flush()
        return extent

    def windows(self, run: Run, position: Any) -> Iterator[Window]:
        return spooled_windows(run, run.staged, position)

    def planner(self, run: Run) -> Planner:
        return Loader(Inputs(self.input_names()), run.job_id)


def _deal_rows(
    all_captures: bool, keep_text: bool, store: Store, input: int, rows: list[Row]
) -> list[list[bytes]]:
    links = Links()
    dumped = [row for row in rows if type(row.value) is File and row.value.state == "active"]
    records = _dumped_records(input, dumped, links)
    listed: list[Record] = []
    for row in rows if len(dumped) < len(rows) else ():
        value = row.value
        if isinstance(value, File) and value.state == "active":
            continue
        if isinstance(value, Observation) and (all_captures or not flaw_against_loading(value)):
            text = row.text if keep_text else b""
            record = Record(key_of(value.sha1 or ""), input, row.line, value, None, text)
            if value.sha1:
                listed.append(record)
            else:
                links.add_seeker(record)
        else:
            records.append(unusable_record(input, row.line, row.text, _why_not(value)))
    placed = [record for record in anchored(store, listed) if record.counted]
    for original, record in zip(listed, placed, strict=True):
        links.add_aliases(original, record)
    return [deal(records + placed), deal(links.links)]


def _dumped_records(input: int, rows: list[Row], links: Links) -> list[Record]:
    """A dumped file waits as JSON, in a record without an observation.

    Its key makes files lie in the order in which an import will walk them.
    """
    files = cast(list[File], [row.value for row in rows])
    lines = [row.line for row in rows]
    keys = list(keys_of([file.sha1 or best_digest(file) or file.ident for file in files]))
    links.add_idents([file.ident for file in files], input, lines, keys)
    texts = map(_encode_file, files)
    return list(map(Record, keys, repeat(input), lines, repeat(None), repeat(None), texts))


def _why_not(value: Observation | File | Unusable) -> Unusable:
    if isinstance(value, File):
        return Unusable(outcomes.NOT_ACTIVE, f"the file's state is {value.state}")
    if isinstance(value, Observation):
        return Unusable(outcomes.of_flaw(str(value.flaw)), f"the capture is {value.flaw}")
    return value


class Loader:
    def __init__(self, inputs: Inputs, job_id: int | None) -> None:
        self._inputs = inputs
        self._job_id = job_id

    def __call__(self, store: Store, payload: Parts, plan: Plan) -> None:
        for records in decode_parts(payload):
            dumped = [record for record in records if not record.seen and not record.unusable]
            edits = self._creations(store, dumped, plan)
            if edits and plan.edits and not any(record.seen for record in records):
                plan.bulks.append(Bulk(store.edits.prepare([edits], 0)))
            else:
                plan.edits.update((edit.after.ident, edit) for edit in edits)
            self.plan_listed(store, records, plan)

    def plan_listed(self, store: Store, records: Sequence[Record], plan: Plan) -> None:
        """Plans the records that hold an observation, which `anchored` has keyed."""
        groups = grouped(records, self._inputs, plan)
        if groups:
            found = files_by_anchor(store, groups)
            dumped = {best_digest(edit.after): [edit.after] for edit in plan.edits.values()}
            for anchor, group in groups.items():
                self._plan_group(found.get(anchor) or dumped.get(anchor, []), group, plan)

    def _creations(self, store: Store, records: Sequence[Record], plan: Plan) -> list[Edit]:
        """Counts the records of dumped files, and gives an edit for each that is new."""
        repeats = {(r.input, r.line) for r in records if r.anchor == REPEATED_IDENT}
        if repeats:
            records = [record for record in records if (record.input, record.line) not in repeats]
        files = [_decode_file(record.text) for record in records]
        # This job's own idents are beside the point, as its repeats are marked.
        known = local(store, "`load`").files.rows_of(
            [file.ident for file in files], except_job=self._job_id
        )
        # A file that was only ever proposed, as by a load that was rejected, is not yet known.
        drafts = store.files.get([ident for ident, (_, head, _) in known.items() if head is None])
        origins = self._inputs.origins
        edits = [
            Edit(drafts.get(file.ident), file, origins[record.input], record.line, file.revision)
            for record, file in zip(records, files, strict=True)
            if file.ident not in known or file.ident in drafts
        ]
        plan.counts[outcomes.INSERT] += len(edits)
        plan.counts[outcomes.EXISTS] += len(repeats) + len(records) - len(edits)
        return edits

    def _plan_group(self, files: list[File], group: list[Record], plan: Plan) -> None:
        observations = [record.seen for record in group if record.seen]
        whole = [seen for seen in observations if not seen.revisit]
        # A listing's types are no reason to refuse a file: an import weighs those.
        untyped = [replace(seen, mimetype=None) for seen in whole]
        if reason := conflict(files, untyped):
            for record in group:
                self._inputs.reject(plan, record, outcomes.CONFLICT, reason)
        elif files:
            self._add_urls(files[0], group, plan, creator=None)
        elif whole:
            file = File(new_ident())
            for at in strongest_first(whole):
                file = mended(file, whole[at], _FILL_ONLY)
            creator = group[observations.index(whole[0])]
            plan.edits[file.ident] = Edit(None, file, *self._inputs.evidence(creator))
            self._add_urls(file, [creator, *(r for r in group if r is not creator)], plan, creator)
        else:
            for record in group:
                reason = "neither the input nor the catalog has the capture that this one repeats"
                self._inputs.reject(plan, record, outcomes.NO_MATCH, reason)

    def _add_urls(
        self, stored: File, group: list[Record], plan: Plan, creator: Record | None
    ) -> None:
        file = plan.latest(stored)
        offered = [url for record in group if record.seen for url in record.seen.urls]
        urls = UrlList(file, offered, is_new=creator is not None)
        first_to_add = None
        for record in group:
            added = urls.add(record.seen.urls if record.seen else ())
            if record is creator:
                plan.counts[outcomes.INSERT] += 1
            elif added is None:
                reason = f"a listing gives one file at most {MAX_LISTED_URLS:,} URLs"
                self._inputs.reject(plan, record, outcomes.URL_LIMIT, reason)
            else:
                plan.counts[outcomes.UPDATE if added and not creator else outcomes.EXISTS] += 1
            first_to_add = first_to_add or (record if added else None)
        if first_to_add:
            after = replace(file, urls=tuple(urls.urls))
            plan.amend(stored, after, *self._inputs.evidence(first_to_add))
