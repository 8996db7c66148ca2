"""`undo`: a job that reverses another job, or one editgroup."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

from msgspec import Struct

from filemend._engine.plans import Plan
from filemend._engine.review import close_targets
from filemend._engine.task import Planner, Run, Task, Window, WorkSize
from filemend._model.effects import effects_of
from filemend._model.errors import ConflictError, NotFoundError
from filemend._model.file import File
from filemend._model.history import Change, Edit, EditBatch, origin_of
from filemend._model.job import AUDIT, FILL_MIRROR, REPLICATE, STOPPED, Job, Reject, target_name
from filemend._model.messages import Notice, Watcher, counted
from filemend._model.outcomes import ALREADY_UNDONE, KEPT, PARTLY_KEPT, UPDATE, WAIVED
from filemend._model.table import PART_SIZE, in_parts
from filemend._rules.observation_rules import clashing_field
from filemend._rules.undo_rules import Undoing, undone, why_path_is_taken
from filemend._store.backends import as_sql
from filemend._store.interface import Store
from filemend._store.sql.sql_store import SqlStore
from filemend._tasks.volume_changes import described, make_changes, require_whole, reversal_of

# A preview is exact up to this many edits, and beyond that estimated from a sample.
MOST_PREVIEWED = 1000
PREVIEW_SAMPLE = 400
_PREVIEW_EXAMPLES = 10


class UndoPreview(Struct, frozen=True):
    target: int | str
    # How many files were examined.
    examined: int
    # These counts are scaled up to the whole if this is an estimate. The last three are of files.
    effects: dict[str, int]
    partly_kept: int
    kept: int
    already_undone: int
    is_estimate: bool
    examples: list[Edit]
    reasons: list[Reject]
    # What else the undo will do.
    notes: list[str]


class _UndoStep(Struct, gc=False):
    """What is kept of a file's history, which may be long, once its undoing is worked out."""

    now: File
    editgroup: str
    involves_a_redirect: bool
    undoing: Undoing
    # The file that the target has merged it into.
    merged_into: str | None


class Undo(Task[Store], frozen=True):
    kind: ClassVar[str] = "undo"
    # A job's id or an editgroup's ident.
    target: int | str

    def description(self) -> str:
        return f"Undo {target_name(self.target)}."

    def undoes(self) -> int | str:
        return self.target

    def check(self, store: Store) -> None:
        """Raises unless the target can be undone now."""
        if isinstance(self.target, str):
            editgroup = store.history.editgroup(self.target)
            if editgroup is None:
                raise NotFoundError(f"There is no editgroup {self.target}.")
            if editgroup.changelog_index is None:
                raise ConflictError(f"Editgroup {self.target} is not accepted: it changed nothing.")
            if editgroup.job and _volume_effects(store, editgroup.job) is not None:
                raise ConflictError(
                    f"Editgroup {self.target} is part of a change of a volume. "
                    f"Undo all of job {editgroup.job}."
                )
            return
        job = store.jobs.get(self.target)
        if job.state in ("running", "accepting"):
            raise ConflictError(f"Job {job.id} is still running. Let it end, or stop it, first.")
        if _was_never_applied(store, job):
            advice = " Use `filemend reject`." if job.state == "submitted" else ""
            raise ConflictError(f"Job {job.id} is {job.state}: it has changed nothing.{advice}")
        _volume_effects(store, self.target)

    def stage(self, run: Run[Store]) -> WorkSize:
        require_stopped(run, self.target)
        if (effects := _volume_effects(run.store, self.target)) is not None:
            require_whole(run.options)
            run.notes += effects
        whole = sum(size for _, size in run.store.history.accepted_editgroups(self.target))
        limit = run.options.limit
        if limit is None:
            run.staged = whole
            if run.options.dry_run or run.options.submit:
                run.notes += _expected_effects(run.store, self.target)
        return WorkSize(whole if limit is None else min(limit, whole), whole)

    def windows(self, run: Run[Store], cursor: Any) -> Iterator[Window]:
        """A cursor counts the target's edits. A window is a slice of some editgroups' edits."""
        start, limit = cursor or 0, run.options.limit
        editgroups: list[str] = []
        end = 0
        require_stopped(run, self.target)
        sizes = run.store.history.accepted_editgroups(self.target)
        require_unmoved(run, self.target, sum(size for _, size in sizes))
        for at, (ident, size) in enumerate(sizes):
            end += size
            if end <= start or (limit is not None and start >= limit):
                continue
            editgroups.append(ident)
            is_cut = limit is not None and end >= limit
            if is_cut or at == len(sizes) - 1 or end + sizes[at + 1][1] - start > run.window_size:
                most = min(end, limit or end) - start
                yield Window((editgroups, most), most, end)
                editgroups, start = [], end

    def planner(self, run: Run[Store]) -> Planner[Store]:
        return partial(_plan, self.target)

    def conclude(self, run: Run[Store]) -> dict[str, int]:
        store = as_sql(run.store)
        if not (store and run.job_id and isinstance(self.target, int)):
            return {}
        # A waiver holds for as long as its job stands, so there is nothing to write.
        if waived := store.jobs.get(self.target).counts.get(WAIVED):
            return {WAIVED: waived}
        changes = reversal_of(store, self.target)
        return make_changes(store, run.job_id, changes) if changes else {}

    def finish(self, run: Run[Store]) -> None:
        assert run.job_id is not None
        undo = run.store.jobs.get(run.job_id)
        run.notes += close_targets(run.store, undo)
        if not run.options.submit:
            run.notes += _consequences(run.store, undo)


def require_stopped(run: Run[Any], target: int | str) -> None:
    """The target may have been resumed since it was checked. Whoever claims it later sees us."""
    if isinstance(target, int) and not run.options.dry_run and not run.options.limit:
        run.store.jobs.claim(target)
        run.store.jobs.release(target)


def require_unmoved(run: Run[Any], target: int | str, progress: object) -> None:
    """The target's progress must be the one that the undo has staged, if it has."""
    if run.staged not in (None, progress):
        raise ConflictError(
            f"Job {target} has gone on since this undo was stopped. "
            f"Run `filemend undo {target}` afresh."
        )


def check_undo(store: Store, target: int | str) -> None:
    """Raises unless the target can be undone now."""
    Undo(target).check(store)
    store.jobs.require_undoable(target)


def jobs_to_undo(store: Store, ids: Iterable[int], watch: Watcher) -> Iterator[int]:
    """Newest first, but for those with no effect when their turn comes. Checks them all first."""
    jobs = {id: store.jobs.get(id) for id in ids}
    for id, job in jobs.items():
        if not _was_never_applied(store, job):
            Undo(id).check(store)
    for id in sorted(jobs, reverse=True):
        job = store.jobs.get(id)
        if job.state == "undone" or _was_never_applied(store, job):
            watch(Notice(message=f"Job {id} is {job.state}. There is nothing to undo."))
        else:
            yield id


def preview_undo(store: SqlStore, target: int | str) -> UndoPreview:
    """What the job's own planner makes of all the target's edits, or of a sample of very many."""
    check_undo(store, target)
    edits, sample = store.history.sample(target, PREVIEW_SAMPLE)
    is_estimate = edits > MOST_PREVIEWED
    trails: Iterable[list[Change]]
    if is_estimate:
        trails = store.history.of_files(sample).values()
    else:
        editgroups = [ident for ident, _ in store.history.accepted_editgroups(target)]
        trails = store.history.trails(target, editgroups)
    plan = Plan(store, keeps_all_rejects=False, encodes_early=False)
    paths_of = _if_paths_changed_hands(store, target)
    _plan_steps(store, target, [_step(trail, target, paths_of) for trail in trails], plan)
    planned = store.edits.located(plan.edits())
    counts, effects = plan.counts, Counter[str]({**effects_of(planned)})
    if is_estimate:
        scale = edits / max(plan.counts.total(), 1)
        counts, effects = _scaled(counts, scale), _scaled(effects, scale)
    is_whole = not (counts[PARTLY_KEPT] or counts[KEPT])
    return UndoPreview(
        target,
        plan.counts.total(),
        dict(effects),
        counts[PARTLY_KEPT],
        counts[KEPT],
        counts[ALREADY_UNDONE],
        is_estimate,
        planned.take(range(len(planned))[:_PREVIEW_EXAMPLES]).edits(),
        plan.rejects[:_PREVIEW_EXAMPLES],
        [
            *(_volume_effects(store, target) or ()),
            *(_loading_effects(store, target) if is_whole else ()),
            *_expected_effects(store, target),
        ],
    )


def _loading_effects(store: SqlStore, target: int | str) -> Iterator[str]:
    """A volume is loaded for as long as a job that has read it stands."""
    comes_back = False
    while isinstance(target, int) and (earlier := store.jobs.get(target).undoes) is not None:
        target, comes_back = earlier, not comes_back
    if isinstance(target, str):
        return
    volumes = store.volumes.layout().by_id
    read = (volumes[id] for id in sorted(store.volumes.read_by(target)))
    readers = store.volumes.readers()
    names = [
        one.name
        for one in read
        if one.retired < target and readers.get(one.id) == (None if comes_back else {target})
    ]
    if names:
        more = f" and {len(names) - _PREVIEW_EXAMPLES:,} more" if names[_PREVIEW_EXAMPLES:] else ""
        named = f"Volume{'s' * (len(names) > 1)} {', '.join(names[:_PREVIEW_EXAMPLES])}{more}"
        effect = "loaded and audited again" if comes_back else "no longer loaded or audited"
        yield f"{named}: {effect}."


def _volume_effects(store: Store, target: int | str) -> list[str] | None:
    """In words, or None if the target has changed no volume. Raises if they are in conflict."""
    sql = as_sql(store)
    if sql and isinstance(target, int) and (changes := reversal_of(sql, target)):
        return described(sql, changes)
    if isinstance(target, int) and (waived := store.jobs.get(target).counts.get(WAIVED)):
        return [f"It reverses what job {target} decided on {counted(waived, 'path')} of a mirror."]
    return None


def _was_never_applied(store: Store, job: Job) -> bool:
    assert job.id is not None
    return job.state in ("submitted", "rejected") and not store.history.accepted_editgroups(job.id)


def _expected_effects(store: Store, target: int | str) -> list[str]:
    """What `close_targets` will do, and what will come back only in part."""
    if isinstance(target, str):
        return []
    job, notes = store.jobs.get(target), []
    if waiting := len(store.reviews.waiting(target, limit=job.editgroups)):
        notes.append(
            f"If it takes effect, this undo also rejects {counted(waiting, 'waiting editgroup')} "
            f"of job {target} permanently."
        )
    elif job.state in STOPPED:
        notes.append(f"If this undo takes effect, job {target} can no longer be resumed.")
    return notes + _partial_return(store, job)


def _consequences(store: Store, undo: Job) -> list[str]:
    notes = []
    if undo.counts.keys() & {KEPT, PARTLY_KEPT}:
        name = target_name(undo.undoes).capitalize()
        extent = "is undone only in part" if undo.edits else "is not undone: nothing was restored"
        notes.append(f"{name} {extent}. Undo it again once the later edits are undone.")
    if isinstance(undo.undoes, int) and undo.edits:
        notes += _partial_return(store, store.jobs.get(undo.undoes))
    return notes


def _partial_return(store: Store, target: Job) -> list[str]:
    """For a target that is itself the undo of a job that was stopped."""
    if not isinstance(target.undoes, int):
        return []
    job = store.jobs.get(target.undoes)
    if store.jobs.checkpoint(target.undoes).phase != "apply":
        return []
    return [
        f"Job {job.id} is restored, but still partial: it was stopped at {job.done:,} of "
        f"{job.total or 0:,}. Run its command again for the rest."
    ]


def _plan(target: int | str, store: Store, payload: tuple[list[str], int], plan: Plan) -> None:
    editgroups, most = payload
    steps: list[_UndoStep] = []
    paths_of = _if_paths_changed_hands(store, target)
    for some in in_parts(editgroups, PART_SIZE * len(editgroups) // max(most, 1) + 1):
        steps += [_step(trail, target, paths_of) for trail in store.history.trails(target, some)]
        # Files that come or go may depend on each other, so from the first on all wait for the end.
        if len(steps) <= most and all(map(_stays_active, steps)):
            _plan_steps(store, target, steps, plan)
            plan.encode()
            steps, most = [], most - len(steps)
    # A limit never cuts a merge in two.
    is_cut = most < len(steps) and not any(step.involves_a_redirect for step in steps)
    _plan_steps(store, target, steps[:most] if is_cut else steps, plan)


def _if_paths_changed_hands(store: Store, target: int | str) -> SqlStore | None:
    """The store, if the target may have done that. Others are spared a look-up for each path."""
    while isinstance(target, int) and (job := store.jobs.get(target)).undoes is not None:
        target = job.undoes
    may_have = isinstance(target, str) or job.kind in (AUDIT, REPLICATE, FILL_MIRROR)
    return as_sql(store) if may_have else None


def _if_paths_are_free(
    store: SqlStore, undoing: Undoing, own: Change, target: int | str
) -> Undoing:
    """A path holds one file, so none is given back that other bytes have taken since."""
    volumes = store.volumes.layout().by_name
    for location in undoing.added_locations:
        if location.path and location.offset is None and location.volume in volumes:
            holders = store.locations.files_at(location.path, volumes[location.volume].id)
            for rival in store.history.of_files(set(holders) - {own.after.ident}).values():
                is_other = clashing_field(rival[0].after, undoing.file or own.after)
                if is_other and (reason := why_path_is_taken(location, own, rival, target)):
                    return Undoing(None, kept=reason)
    return undoing


def _step(trail: Sequence[Change], target: int | str, paths_of: SqlStore | None) -> _UndoStep:
    own = next(change for change in trail if change.editgroup.is_of(target))
    redirects = any(one.after.redirect or (one.before and one.before.redirect) for one in trail)
    merged_into = own.after.redirect if own.before and own.before.state == "active" else None
    undoing = undone(trail, target)
    if paths_of:
        undoing = _if_paths_are_free(paths_of, undoing, own, target)
    return _UndoStep(trail[0].after, own.editgroup.ident, redirects, undoing, merged_into)


def _stays_active(step: _UndoStep) -> bool:
    after = step.undoing.file or step.now
    return step.now.state == after.state == "active" and not step.involves_a_redirect


def _plan_steps(store: Store, target: int | str, steps: list[_UndoStep], plan: Plan) -> None:
    moves = {step.editgroup for step in steps if step.involves_a_redirect}
    undoings = _without_losses(steps) if moves else [step.undoing for step in steps]
    _keep_redirects_sound(store, undoings)
    origin = origin_of({"undoes": target})
    edits, last_editgroup = [], None
    for step, undoing in zip(steps, undoings, strict=True):
        if undoing.file:
            joined = step.editgroup in moves and step.editgroup == last_editgroup
            locations = undoing.added_locations, undoing.removed_locations
            edits.append(
                Edit(step.now, undoing.file, origin, None, undoing.revision, joined, *locations)
            )
            last_editgroup = step.editgroup
        if undoing.kept:
            outcome = PARTLY_KEPT if undoing.file else KEPT
            plan.reject_file(step.now.ident, outcome, undoing.kept)
        else:
            plan.counts[UPDATE if undoing.file else ALREADY_UNDONE] += 1
    plan.add(EditBatch.of(edits))


def _without_losses(steps: list[_UndoStep]) -> list[Undoing]:
    """A duplicate's values stay in an active file: in itself, or in the survivor of its merge."""
    kept = [step for step in steps if step.undoing.kept]
    still_merged = {(step.editgroup, step.merged_into): step.now.ident for step in kept}
    lacking = {(step.editgroup, step.now.ident) for step in kept}

    def checked(step: _UndoStep) -> Undoing:
        file = step.undoing.file
        if file and (duplicate := still_merged.get((step.editgroup, file.ident))):
            return Undoing(None, kept=f"it holds the values of {duplicate}, which stays as it is")
        if file and step.now.state == "active" and (step.editgroup, file.redirect) in lacking:
            return Undoing(None, kept=f"{file.redirect} would not get all its values back")
        return step.undoing

    return list(map(checked, steps))


def _keep_redirects_sound(store: Store, undoings: list[Undoing]) -> None:
    """Withdraws each undoing that would leave a redirect leading to anything but an active file."""
    planned = [undoing.file for undoing in undoings if undoing.file]
    leaving = [file for file in planned if file.state != "active"]
    if not leaving:
        return
    inbound = store.files.redirects_to([file.ident for file in leaving])
    targets = store.files.get({file.redirect for file in leaving if file.redirect})
    withdrawn = bool(inbound or targets)
    while withdrawn:
        withdrawn = False
        after = {undoing.file.ident: undoing.file for undoing in undoings if undoing.file}
        for at, undoing in enumerate(undoings):
            file = undoing.file
            if file is None or file.state == "active":
                continue
            sources = (after.get(source.ident, source) for source in inbound.get(file.ident, ()))
            target = after.get(file.redirect or "") or targets.get(file.redirect or "")
            if any(source.redirect == file.ident for source in sources):
                reason = "other files have been merged into it since"
            elif target and target.state != "active":
                reason = f"its redirect would lead to {target.ident}, which is no longer active"
            else:
                continue
            undoings[at], withdrawn = Undoing(None, kept=reason), True


def _scaled(counts: Counter[str], scale: float) -> Counter[str]:
    """To two figures: a sample knows no more."""
    estimates = {name: round(count * scale) for name, count in counts.items()}
    return Counter({name: round(n, min(2 - len(str(n)), 0)) for name, n in estimates.items()})
