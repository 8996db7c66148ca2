"""`import`: applies observations to the files that the catalog has."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import count
from operator import ne, not_
from typing import ClassVar, NamedTuple

from msgspec.structs import replace

from filemend._engine.plans import Plan
from filemend._engine.spool import EncodedRows, KeyRange, SpoolWriter, encode_rows
from filemend._engine.task import Planner, Run, WorkSize
from filemend._formats.chunks import Rows, Unusable
from filemend._model.digests import ALGORITHMS
from filemend._model.file import LOCATIONS_BIT, File, field_names, known_size
from filemend._model.history import Edit, EditBatch, evidence_of
from filemend._model.job import FileWarning, WarningKind
from filemend._model.location import Location
from filemend._model.observation import Observation
from filemend._model.outcomes import COMPLETE, CONFLICT, MISSING_FIELD, NO_MATCH, UPDATE
from filemend._model.selection import EVERYTHING, Selection
from filemend._model.table import PART_SIZE, Table, picker, rows_where
from filemend._rules.location_rules import location_at
from filemend._rules.location_urls import paths_of
from filemend._rules.observation_rules import (
    COPIED_FIELDS,
    Policy,
    Updated,
    apply_observations,
    clashes,
    combined,
    digests_of,
    disagreement,
    matches,
)
from filemend._store.backends import require_sql
from filemend._store.interface import Store
from filemend._store.sql.sql_store import SqlStore
from filemend._tasks.rows.claims import claims_edit, contradictions, first_copy
from filemend._tasks.rows.evidence import InputNames, with_evidence
from filemend._tasks.rows.first_readings import plan_first_readings
from filemend._tasks.rows.listing_task import ListingTask, records_of, stage_listings
from filemend._tasks.rows.spool_rows import (
    SPOOL_NAME,
    SpoolRecord,
    are_grouped_by_sha1,
    candidates,
    digests_by_role,
    group_keys_of,
    keyed,
    with_group_keys,
)

_NO_DIGEST = Unusable(MISSING_FIELD, "the row has no digest of its own")


class Import(ListingTask[Store], frozen=True):
    kind: ClassVar[str] = "import"
    policy: Policy = Policy()

    def description(self) -> str:
        return "Complete and correct files from observations of their bytes."

    def stage(self, run: Run[Store]) -> WorkSize:
        spool = SpoolWriter(run.folder / SPOOL_NAME)
        encoder = partial(_spooled_rows, run.options.rejects is not None)
        work = stage_listings(run, self, encoder, [spool])
        run.staged = spool.flush()
        return work

    def planner(self, run: Run[Store]) -> Planner[Store]:
        policy = replace(self.policy, unwanted=run.store.traits.lacking_fields)
        return UpdatePlanner(InputNames(self.input_names()), policy)


def _spooled_rows(
    keep_text: bool, store: Store, input: int, rows: Rows
) -> tuple[list[EncodedRows], list[str]]:
    records = Table(SpoolRecord, len(rows.table), rows.table.columns).replace(
        input=[input] * len(rows.table), line=rows.lines, text=rows.texts if keep_text else ()
    )
    if rows.others:
        values = [
            seen if type(seen := row.value) is Observation and seen.sha1 else _observation(seen)
            for row in rows.others
        ]
        records = Table.joined(
            SpoolRecord, [records, records_of(input, rows.others, values, keep_text)]
        )
        records = records.take(sorted(range(len(records)), key=records["line"].__getitem__))
    return [encode_rows(_with_group_keys(store, records))], []


def _with_group_keys(store: Store, rows: Table[SpoolRecord]) -> Table[SpoolRecord]:
    """Where all files are known by one other digest than SHA-1, no row needs a look-up."""
    held = [] if store.files.may_hold("sha1") else list(filter(store.files.may_hold, ALGORITHMS))
    if len(held) == 1 and not rows.has("forms"):
        return keyed(rows.replace(group_key=rows[held[0]]))
    return with_group_keys(store, rows)


def _observation(value: Observation | File | Unusable) -> Observation:
    if isinstance(value, File):
        values = {name: getattr(value, name) for name in (*COPIED_FIELDS, "mimetype")}
        value = replace(Observation(**values), size=known_size(value), basis="claimed")
    if isinstance(value, Observation) and digests_of(value):
        return value
    return SpoolRecord(unusable=value if isinstance(value, Unusable) else _NO_DIGEST)


class _Group(NamedTuple):
    """Several records with one group key, which are applied as one."""

    records: list[SpoolRecord]
    # Which of them gave each field.
    givers: dict[str, int]

    def giving(self, changed: int) -> list[int]:
        """Those that made these changes, first the one that gave the type."""
        names = sorted(field_names(changed), key=lambda name: name != "mimetype")
        return list(dict.fromkeys(self.givers[name] for name in names if name in self.givers))


class UpdatePlanner:
    """Plans windows of records with group keys, by columns. Each record gets one outcome."""

    def __init__(
        self, inputs: InputNames, policy: Policy, selection: Selection = EVERYTHING
    ) -> None:
        self._inputs = inputs
        self._policy = policy
        self._selection = selection.checking_keys()

    def __call__(self, store: Store, payload: KeyRange[SpoolRecord], plan: Plan) -> None:
        postponed: list[tuple[Table[SpoolRecord], dict[str, _Group]]] = []
        first_read: list[SpoolRecord] = []
        for part in payload.parts():
            rows = self._inputs.usable(part, plan)
            if rows.has("unhashed"):
                first_read += rows.where(rows["unhashed"]).records()
                rows = rows.where(map(not_, rows["unhashed"]))
            rows, groups = self._grouped(rows)
            if not are_grouped_by_sha1(rows):
                is_other = list(map(ne, group_keys_of(rows), rows["sha1"]))
                postponed.append((rows.where(is_other), groups))
                rows = rows.where(map(not_, is_other))
            self._plan_all(store, rows, groups, plan)
        self._plan_postponed(store, postponed, plan)
        if first_read:
            update = partial(self.plan_updates, plan=plan, groups={})
            plan_first_readings(
                require_sql(store, "A location"), first_read, self._inputs, plan, update
            )

    def plan_updates(
        self,
        files: Table[File],
        rows: Table[SpoolRecord],
        plan: Plan,
        groups: dict[str, _Group],
        claims: dict[int, Edit] | None = None,
    ) -> list[int]:
        """Plans each file's edit by the record in its row. Gives the fields that each changes."""
        result = apply_observations(files, rows, self._policy)
        cited = rows
        if groups:
            records = rows.records()
            for at, (group_key, changed) in enumerate(zip(group_keys_of(rows), result.changed)):
                if changed and (group := groups.get(group_key)):
                    records[at] = group.records[group.giving(changed)[0]]
            cited = Table.of(SpoolRecord, records)
        origins, lines = self._inputs.cite_all(cited)
        _add_warnings(files, rows, result, origins, lines, plan)
        details = Table(Edit, len(files), {"origin": origins, "line": lines})
        members = (record for group in groups.values() for record in group.records)
        bits = list(result.changed) if claims else result.changed
        if claims or rows.has("place") or any(one.place for one in members):
            read = _locations_read(files, rows, result.changed, groups)
            for at, edit in (claims or {}).items():
                read[at] = tuple(dict.fromkeys(read[at] + edit.added_locations))
                bits[at] |= LOCATIONS_BIT
            details = details.replace(added_locations=read)
        edits = EditBatch(files, result.files, bits, details)
        plan.add(edits if all(bits) else edits.take(rows_where(bits)))
        return bits

    def _grouped(self, rows: Table[SpoolRecord]) -> tuple[Table[SpoolRecord], dict[str, _Group]]:
        """One row for each group key. Rows that disagree with each other are rejected later."""
        group_keys = group_keys_of(rows)
        if len(set(group_keys)) == len(rows):
            return rows, {}
        sizes = Counter(group_keys)
        members: dict[str, list[SpoolRecord]] = {}
        shared = rows.where(sizes[group_key] > 1 for group_key in group_keys)
        for group_key, record in zip(group_keys_of(shared), shared.records()):
            members.setdefault(group_key, []).append(record)
        groups, merged = {}, []
        for group_key, records in members.items():
            record, givers = combined(records)
            groups[group_key] = _Group(records, givers)
            merged.append(replace(record, group_key=group_key))
        alone = rows.where(sizes[group_key] == 1 for group_key in group_keys)
        return Table.joined(SpoolRecord, [alone, Table.of(SpoolRecord, merged)]), groups

    def _plan_postponed(
        self, store: Store, parts: list[tuple[Table[SpoolRecord], dict[str, _Group]]], plan: Plan
    ) -> None:
        """Rows that may be about a file with any of their digests.

        A look-up by other digests than the group key reads all the keys that the job has added so
        far, so it is made once in a window. Mostly it finds next to nothing.
        """
        is_brief = self._selection == EVERYTHING
        wanted = digests_by_role([rows for rows, _ in parts], are_group_keys=False)
        others = store.files.with_digests(wanted, brief=is_brief) if wanted else Table(File, 0, {})
        if len(others) > PART_SIZE // 10:
            every = {key: group for _, groups in parts for key, group in groups.items()}
            parts = [(Table.joined(SpoolRecord, [rows for rows, _ in parts]), every)]
        for rows, groups in parts:
            wanted = digests_by_role([rows], are_group_keys=True)
            found = store.files.with_digests(wanted, brief=is_brief)
            if more := sorted(set(matches(rows, others)[1])):
                found = _in_catalog_order(Table.joined(File, [found, others.take(more)]))
            self._plan_all(store, rows, groups, plan, found)

    def _plan_all(
        self,
        store: Store,
        rows: Table[SpoolRecord],
        groups: dict[str, _Group],
        plan: Plan,
        found: Table[File] | None = None,
    ) -> None:
        if rows:
            if found is None:
                found = candidates(store, rows, brief=self._selection == EVERYTHING)
            found = self._selection.among(found)
            while rows:
                rows = self._plan_rows(store, rows, found, groups, plan)
        plan.encode()

    def _plan_rows(
        self,
        store: Store,
        rows: Table[SpoolRecord],
        found: Table[File],
        groups: dict[str, _Group],
        plan: Plan,
    ) -> Table[SpoolRecord]:
        """Plans the rows, but for those about a file that an earlier one is about. Gives those."""
        of_row, of_file = matches(rows, found)
        later = _sharing_a_file(of_row, of_file)
        files = plan.latest(found.take(of_file))
        paired = rows.take(of_row)

        matched = set(of_row)
        unmatched = set(range(len(rows))) - matched if len(matched) < len(rows) else ()
        refusals = dict.fromkeys(unmatched, (NO_MATCH, "no active file has this digest"))
        for pair, reason in clashes(files, paired).items():
            refusals.setdefault(of_row[pair], (CONFLICT, reason))
            if isinstance(store, SqlStore) and (seen := paired.record(pair)).place:
                position = found["position"][of_file[pair]]
                held = store.locations.of_files([position]).get(position, ())
                plan.warnings += contradictions(files.record(pair), held, [seen], self._inputs)
        group_keys = group_keys_of(rows)
        grouped = rows_where(map(groups.__contains__, group_keys)) if groups else []
        disagreeing = {
            row
            for row in matched.intersection(grouped)
            if disagreement(groups[group_keys[row]].records)
        }
        idents = dict(zip(of_row, files["ident"])) if disagreeing else {}
        for row in sorted(disagreeing - later):
            self._inputs.reject_disagreeing(plan, groups[group_keys[row]].records, idents[row])
        for row in sorted(refusals.keys() - later - disagreeing):
            group = groups.get(group_keys[row])
            for record in group.records if group else [rows.record(row)]:
                self._inputs.reject(plan, record, *refusals[row])

        claims: dict[int, Edit] = {}
        if isinstance(store, SqlStore) and (
            _have_ids(rows, groups) or (rows.has("place") and store.locations.any_id())
        ):
            claims = self._claims(store, found.take(of_file), files, paired, groups)
        rejected = disagreeing.union(refusals) - later
        # A sighting has no origin of its own, and counts for nothing if its row is rejected.
        unapplied = [
            edit for pair, edit in claims.items() if of_row[pair] in rejected and edit.origin
        ]
        if unapplied:
            plan.add(EditBatch.of(unapplied))

        left_out = later.union(refusals, disagreeing)
        if not left_out.isdisjoint(matched):
            pairs = rows_where(row not in left_out for row in of_row)
            claims = {at: claims[pair] for at, pair in enumerate(pairs) if pair in claims}
            files, paired, of_row = (
                files.take(pairs),
                paired.take(pairs),
                list(picker(pairs)(of_row)),
            )
        changed = self.plan_updates(files, paired, plan, groups, claims)
        _count(rows, groups, of_row, changed, plan)
        return rows.take(sorted(later))

    def _claims(
        self,
        store: SqlStore,
        stored: Table[File],
        files: Table[File],
        rows: Table[SpoolRecord],
        groups: dict[str, _Group],
    ) -> dict[int, Edit]:
        """By row, where a file lacks a claim, or the first sighting of its records' bytes.

        Among duplicates, an id stays with its own file.
        """
        positions, group_keys = stored["position"], group_keys_of(rows)
        held = store.locations.of_files(sorted(set(positions)))
        homes: dict[tuple[str, str | None], int] = {}
        for at, group_key in enumerate(group_keys):
            homes.setdefault((group_key, None), at)
            homes |= {(group_key, one.id): at for one in held.get(positions[at], ()) if one.id}
        edits = {}
        for at, (key, file, row) in enumerate(zip(group_keys, files.records(), rows.records())):
            records = groups[key].records if key in groups else [row]
            own = [one for one in records if homes.get((key, one.id), homes[key, None]) == at]
            if edit := claims_edit(file, held.get(positions[at], ()), own, self._inputs):
                edits[at] = edit
            elif homes[key, None] == at and (read := first_copy(held.get(positions[at], ()), row)):
                edits[at] = Edit(file, file, added_locations=(read,))
        return edits


def _in_catalog_order(files: Table[File]) -> Table[File]:
    """Each once. Among duplicates, the first gets what only one can have."""
    rows = dict(zip(files.columns.get("position") or files["ident"], count()))
    return files.take([rows[key] for key in sorted(rows)])


def _have_ids(rows: Table[SpoolRecord], groups: dict[str, _Group]) -> bool:
    return rows.has("id") or any(one.id for group in groups.values() for one in group.records)


def _locations_read(
    files: Table[File], rows: Table[SpoolRecord], changed: list[int], groups: dict[str, _Group]
) -> list[tuple[Location, ...]]:
    """For each row, where its bytes were read, or those of all the records that it stands for.

    A location has one file. Among duplicates that is the one whose URL names it, or else the first.
    """
    group_keys = group_keys_of(rows)
    read = [place and location_at(place, id) for place, id in zip(rows["place"], rows["id"])]
    if not groups and len(set(group_keys)) == len(rows):
        return [(one,) if one and bits else () for one, bits in zip(read, changed)]
    sizes, named = Counter(group_keys), dict[str, set[str]]()
    for at in rows_where(sizes[group_key] > 1 for group_key in group_keys):
        named.setdefault(group_keys[at], set()).update(paths_of(files["urls"][at]))
    found, served = [tuple[Location, ...]()] * len(rows), set[str]()
    for at in rows_where(changed):
        if (group_key := group_keys[at]) not in served:
            served.add(group_key)
            some = [read[at]]
            if group := groups.get(group_key):
                some = [location_at(one.place, one.id) for one in group.records if one.place]
            found[at] = tuple(
                one for one in some if one and one.path not in named.get(group_key, ())
            )
    return found


def _sharing_a_file(of_row: list[int], of_file: list[int]) -> set[int]:
    """The rows that match a file which an earlier row matches too."""
    if len(set(of_file)) == len(of_file):
        return set()
    first = {file: row for row, file in sorted(zip(of_row, of_file), reverse=True)}
    return {row for row, file in zip(of_row, of_file) if first[file] != row}


def _count(
    rows: Table[SpoolRecord],
    groups: dict[str, _Group],
    of_row: list[int],
    changed: list[int],
    plan: Plan,
) -> None:
    """Given each pair's row, and the fields that it changes in its file."""
    updates = changed
    if groups or rows.has("counted") or len(set(of_row)) < len(of_row):
        by_row = dict.fromkeys(of_row, 0)
        for row, bits in zip(of_row, changed):
            by_row[row] |= bits
        updates, group_keys, counted = [], group_keys_of(rows), rows["counted"]
        for row, bits in by_row.items():
            if group := groups.get(group_keys[row]):
                givers = group.giving(bits) or [0] * bool(bits & LOCATIONS_BIT)
                updates += [at in givers for at, one in enumerate(group.records) if one.counted]
            elif counted[row]:
                updates.append(bits)
    unchanged = updates.count(0)
    plan.counts[UPDATE] += len(updates) - unchanged
    plan.counts[COMPLETE] += unchanged


def _add_warnings(
    files: Table[File],
    rows: Table[SpoolRecord],
    result: Updated,
    origins: list[str],
    positions: Sequence[int | None],
    plan: Plan,
) -> None:
    """Adds warnings to the plan, and to the origins what refuted or disputed a type."""
    idents, stored, types = files["ident"], files["mimetype"], result.files["mimetype"]
    flaws, observed, bases = rows["flaw"], rows["mimetype"], rows["basis"]
    doubted = {
        at for at, one in result.judgements.items() if one.reason or one.verdict == "dispute"
    }
    for at in sorted(doubted.union(rows_where(flaws) if rows.has("flaw") else ())):
        verdict, seen, reason = result.judgements.get(at) or ("keep", observed[at], None)
        is_disputed, is_truncated = verdict == "dispute", flaws[at] == "truncated"
        kinds: list[WarningKind] = ["disputed"] if is_disputed and types[at] == stored[at] else []
        for kind in [*kinds, "truncated"] if is_truncated else kinds:
            evidence = evidence_of(origins[at], positions[at])
            plan.warnings.append(
                FileWarning(
                    kind=kind,
                    ident=idents[at],
                    stored_type=stored[at],
                    observed_type=seen,
                    evidence=evidence,
                )
            )
        witness = "the listing has" if bases[at] == "stated" else "the bytes suggest"
        disputed = is_disputed and f"{stored[at]}, as {witness} {seen}"
        origins[at] = with_evidence(
            origins[at], refuted=reason, disputed=disputed, truncated=is_truncated
        )
