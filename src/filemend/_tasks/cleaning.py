"""The `clean` commands for URLs, duplicates and types. Each is a selection and a rule."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import replace

from filemend._engine.plans import Plan
from filemend._engine.selection_task import FileBatch, Rule, SelectionTask, as_group
from filemend._engine.task import Run, WorkSize
from filemend._fetch.fetch_options import FetchOptions
from filemend._fetch.finder import Expansions, Miss, StampFinder, main_miss, short_urls
from filemend._model.dump_line import limit_violation
from filemend._model.file import File, Url
from filemend._model.history import Change, Edit, EditBatch, origin_of
from filemend._model.observation import Basis
from filemend._model.outcomes import COMPLETE, CONFLICT, MERGED, UPDATE
from filemend._model.table import Table
from filemend._rules.merging import ClashError, by_completeness, merged, redirected
from filemend._rules.observation_rules import digests_of
from filemend._rules.type_correction import judge_type
from filemend._rules.urls import tidy_urls
from filemend._sources.storage.addresses import shown
from filemend._store.records import StoredFile
from filemend._store.sql.sql_store import SqlStore
from filemend._system.filesystem import is_read_once

# A file that the indexes lack waits for the others before the service is asked about it, and is
# committed only after those before it. So this bounds the requests that an interruption wastes.
_FILES_IN_A_SEARCH = 500

_FILES_WITH_THEIR_HISTORIES = 1000


class _Stamps(Struct, frozen=True):
    """What a search has found for one file's short stamps."""

    # The file's digests when it was asked about. With others, the captures are not its own.
    digests: list[str]
    expansions: Expansions


class CleanUrls(SelectionTask, frozen=True):
    kind: ClassVar[str] = "clean urls"
    # Where to look up whole stamps, if anywhere.
    places: FetchOptions = FetchOptions()

    def description(self) -> str:
        expanding = ", expand short Wayback stamps," if self.places.are_named else ""
        return f"Drop redundant URLs{expanding} and correct labels."

    def purpose(self) -> Any:
        return self.places.names()

    def check(self, store: SqlStore) -> None:
        self.places.check()

    def stage(self, run: Run[SqlStore]) -> WorkSize:
        if self.places.indexes:
            # Built now, so that a bad index stops the job before any edit.
            with self.places.index_table(run.folder, run.watch):
                pass
        return super().stage(run)

    def batches(self, run: Run[SqlStore], start: int) -> Iterator[FileBatch]:
        batches = super().batches(run, start)
        return self._with_stamps(run, batches) if self.places.are_named else batches

    def rule(self) -> Rule:
        places = {
            "index": ", ".join(map(shown, self.input_paths())),
            "wayback": self.places.wayback,
        }
        asked = {name: place for name, place in places.items() if place}
        by_rule = {"rule": self.kind}
        return partial(_plan_urls, origin_of(by_rule), origin_of(by_rule | asked))

    def plans_ahead(self) -> bool:
        return not self.places.uses_network

    def can_stage_again(self) -> bool:
        return not any(map(is_read_once, self.input_paths()))

    def input_paths(self) -> tuple[str, ...]:
        return self.places.indexes

    def _with_stamps(self, run: Run[SqlStore], batches: Iterator[FileBatch]) -> Iterator[FileBatch]:
        with self.places.stamp_finder(run.folder, run.watch) as finder:
            for batch in batches:
                selected = run.store.files.matching(self.selection, batch.positions)
                files = list(filter(short_urls, selected.records()))
                most = _FILES_IN_A_SEARCH if self.places.uses_network else len(batch.positions)
                yield from _as_found(finder, batch.positions, files, most)


def _as_found(
    finder: StampFinder, positions: list[int], files: Sequence[StoredFile], most: int
) -> Iterator[FileBatch]:
    """The positions in stretches, each as soon as all its files with short stamps are answered."""
    position_of = {file.ident: file.position for file in files}
    waiting = set(position_of.values())
    found: dict[int, _Stamps] = {}
    start = end = 0
    for first in range(0, len(files), most):
        for results in finder.expand_stamps(files[first : first + most]):
            for file, expansions in results:
                found[position_of[file.ident]] = _Stamps(digests_of(file), expansions)
                waiting.remove(position_of[file.ident])
            while end < len(positions) and positions[end] not in waiting:
                end += 1
            if start < end:
                ready = positions[start:end]
                yield FileBatch(ready, {one: found.pop(one) for one in ready if one in found})
                start = end
    if start < len(positions):
        yield FileBatch(positions[start:])


def _plan_urls(
    by_rule: str,
    by_lookup: str,
    store: SqlStore,
    files: Table[StoredFile],
    plan: Plan,
    found: dict[int, _Stamps] | None,
) -> None:
    urls, origins = list(map(tidy_urls, files["urls"])), [by_rule] * len(files)
    missed = set()
    for row, file in enumerate(files.records() if found else ()):
        stamps = found.get(file.position) if found else None
        if stamps and stamps.digests == digests_of(file):
            whole = {short: url for short, url in stamps.expansions.items() if isinstance(url, str)}
            misses = [miss for miss in stamps.expansions.values() if isinstance(miss, Miss)]
            if whole:
                expanded = (Url(url=whole.get(url.url, url.url), rel=url.rel) for url in urls[row])
                urls[row], origins[row] = tidy_urls(tuple(expanded)), by_lookup
            if whole and (too_much := limit_violation(replace(file, urls=urls[row]))):
                plan.reject_file(file.ident, CONFLICT, f"it would have {too_much}")
                missed.add(row)
            elif misses and urls[row] == file.urls:
                miss = main_miss(misses)
                plan.reject_file(file.ident, miss.outcome, miss.reason)
                missed.add(row)
    edits = EditBatch.between(files, files.replace(urls=urls), origin=origins)
    plan.add_changes(edits.take(sorted(set(range(len(files))) - missed)) if missed else edits)


class CleanDuplicates(SelectionTask, frozen=True):
    kind: ClassVar[str] = "clean duplicates"
    compares_files: ClassVar[bool] = True

    def description(self) -> str:
        return "Merge files that have the same SHA-1."

    def candidates(self, store: SqlStore) -> Iterator[list[int]]:
        selection = self.selection.checking_keys()
        for positions in store.files.possible_duplicates():
            groups = _by_sha1(store.files.matching(selection, positions).records())
            shared = ([file.position for file in same] for same in groups if len(same) > 1)
            yield [entry for same in shared for entry in as_group(same)]

    def rule(self) -> Rule:
        return partial(_plan_merges, origin_of({"rule": self.kind}))


def _by_sha1(files: Iterable[StoredFile]) -> list[list[StoredFile]]:
    groups: dict[str, dict[str, StoredFile]] = defaultdict(dict)
    for file in files:
        groups[file.sha1 or file.ident][file.ident] = file
    return [by_completeness(list(same.values())) for same in groups.values()]


def _plan_merges(
    origin: str, store: SqlStore, files: Table[StoredFile], plan: Plan, prepared: None
) -> None:
    groups, edits = _by_sha1(files.records()), []
    inbound = store.files.redirects_to([file.ident for same in groups for file in same[1:]])
    for same in groups:
        survivor, *others = same
        if not others:
            plan.counts[COMPLETE] += 1
            continue
        try:
            # Even if it gains nothing: only a file with an edit is checked to be as it was read.
            edits.append(Edit(survivor, merged(same), origin))
        except ClashError as error:
            for file in same:
                reason = f"{len(same):,} files have the SHA-1 {file.sha1}, but {error}"
                plan.reject_file(file.ident, CONFLICT, reason)
            continue
        sources = (one for other in others for one in (other, *inbound.get(other.ident, ())))
        edits += (Edit(one, redirected(one, survivor), origin, joined=True) for one in sources)
        plan.counts.update({UPDATE: 1, MERGED: len(others)})
    plan.add(EditBatch.of(edits))


class CleanTypes(SelectionTask, frozen=True):
    """Judges again each type that imports and backfills have replaced, and nobody has since."""

    kind: ClassVar[str] = "clean types"

    def description(self) -> str:
        return "Put back types that were replaced although the bytes do not refute them."

    def candidates(self, store: SqlStore) -> Iterator[list[int]]:
        selection = self.selection.checking_keys()
        for positions in store.files.retyped():
            yield list(store.files.matching(selection, positions)["position"])

    def rule(self) -> Rule:
        return _plan_types


def _plan_types(store: SqlStore, files: Table[StoredFile], plan: Plan, prepared: None) -> None:
    kind_of = cache(lambda job: store.jobs.get(job).kind)
    positions, edits = files["position"], []
    for start in range(0, len(files), _FILES_WITH_THEIR_HISTORIES):
        some = positions[start : start + _FILES_WITH_THEIR_HISTORIES]
        histories = store.history.of_field(some, "mimetype")
        for file in map(files.record, range(start, start + len(some))):
            right, jobs = _judged_again(file, histories.get(file.ident, ()), kind_of)
            after = replace(file, mimetype=right.mimetype, type_source=right.type_source)
            origin = origin_of({"rule": CleanTypes.kind, "replaced_by_jobs": jobs})
            edits.append(Edit(file, after, origin))
    plan.add_changes(EditBatch.of(edits))


def _judged_again(
    file: File, history: Iterable[Change], kind_of: Callable[[int], str]
) -> tuple[File, list[int]]:
    """The revision whose type the rule keeps of the latest replacements, and their jobs."""
    replacements: list[tuple[int, File]] = []
    for change in history:
        before, job = change.before, change.editgroup.job
        if before and before.mimetype == change.after.mimetype:
            continue
        if not (job and kind_of(job) in ("import", "backfill") and before and before.mimetype):
            break
        if "disputed" in (change.evidence or ()):
            break
        replacements.insert(0, (job, change.after))
        file = before
    for _, after in replacements:
        basis: Basis = "sniffed" if after.type_source == "bytes" else "stated"
        judgement = judge_type(file.mimetype, after.mimetype, basis, (), file.type_source)
        file = after if judgement.verdict == "replace" else file
    return file, [job for job, _ in replacements]
