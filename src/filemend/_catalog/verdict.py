"""Whether all is well with a collection, and what to do if not. It reads no file's bytes."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from filemend._model.errors import UsageError
from filemend._model.health import Health, OpenFindings, Problem, VolumeHealth
from filemend._model.history import timestamp
from filemend._model.job import REPLICATE, STOPPED
from filemend._model.location import LocationFilter
from filemend._model.messages import counted, printable
from filemend._query.quantities import parse_span
from filemend._store.records import findings_among
from filemend._store.sql.sql_store import SqlStore

_QUICKLY_COUNTED = 20_000
_LONGEST = timedelta(days=36_500)
_VOLUMES_NAMED = 3


def health_of(store: SqlStore, within: str | timedelta | None, copies: int | None) -> Health:
    """Without volumes, it counts only what is asked for."""
    since = None if within is None else _start_of(within)
    if copies is not None and copies < 1:
        raise UsageError(f"--copies takes a number from 1 up, not {copies}.")
    volumes, differences = _volumes(store)
    with store.reading():
        findings = sum(
            store.strays.by_volume().values(), store.fixity.failed_checks() + differences
        )
        ages = store.fixity.ages(since) if volumes or since else None
    too_few = None
    if copies or (volumes and is_quickly_counted(store)):
        from filemend._catalog.collection_report import count_short_of

        too_few = count_short_of(copies or 2, store)
    state = Health(
        is_well=False,
        verdict="",
        problems=[],
        volumes=volumes,
        findings=findings,
        oldest_check=ages.oldest if ages else None,
        never_checked=ages.never if ages else None,
        overdue=ages.never + ages.earlier if ages and since else None,
        too_few_copies=too_few,
    )
    if problems := [*_stopped_jobs(store), *_problems(state, since, copies)]:
        verdict = f"Not well: {'; '.join(one.summary for one in problems)}."
    else:
        verdict = f"Well: {'; '.join(_assurances(state, since, copies))}."
    return replace(state, is_well=not problems, verdict=printable(verdict), problems=problems)


def is_quickly_counted(store: SqlStore) -> bool:
    """Whether somebody who has not asked for a report can wait for one."""
    if store.files.last_position() >= _QUICKLY_COUNTED:
        return False
    return store.locations.count(LocationFilter(), limit=_QUICKLY_COUNTED) < _QUICKLY_COUNTED


def _start_of(within: str | timedelta) -> str:
    span = within if isinstance(within, timedelta) else parse_span(within)
    if span is None or span < timedelta(0):
        raise UsageError(f"--within takes a time, such as 12h, 90d or 1y, not {within!r}.")
    return timestamp(datetime.now(UTC) - min(span, _LONGEST))


def _volumes(store: SqlStore) -> tuple[list[VolumeHealth], OpenFindings]:
    """The loaded ones, and the findings of those that are mirrors."""
    volumes, findings = list[VolumeHealth](), OpenFindings()
    if not (loaded := store.volumes.loaded()):
        return volumes, findings
    from filemend._volumes.probing import presences

    originals = {mirror.id: original.name for original, mirror in store.mirrors.pairs()}
    for found in presences(store, loaded):
        volume = found.volume
        differences = store.mirrors.counts(volume) if volume.id in originals else Counter()
        findings += OpenFindings(count=findings_among(differences))
        volumes.append(
            VolumeHealth(
                name=volume.name,
                state="online" if found.anchor else "offline",
                reason=found.reason,
                is_removable=volume.is_removable,
                mirror_of=originals.get(volume.id),
                behind=differences.get("behind", 0),
            )
        )
    return volumes, findings


def _stopped_jobs(store: SqlStore) -> Iterator[Problem]:
    """Those that have left a volume half cataloged or half copied, and were not run again."""
    stopped: dict[int, str] = {}
    for volume, readers in store.volumes.readers().items():
        for id in readers.intersection(store.volumes.unfinished_readers(volume)):
            job, later = store.jobs.get(id), (one for one in readers if one > id)
            if job.state in STOPPED and job.kind in ("load", REPLICATE):
                # Few catalogs have such a job, and a monitor starts sooner without this.
                from filemend._engine.recipes import repeats

                if not any(repeats(store, one, id) for one in later):
                    stopped[id] = job.kind
    for id, kind in sorted(stopped.items()):
        yield Problem(
            kind="unfinished",
            summary=f"job {id}, a {kind}, was stopped",
            advice=f"Run `filemend resume {id}`, or the same command again.",
        )


def _problems(state: Health, since: str | None, copies: int | None) -> Iterator[Problem]:
    if not state.volumes:
        advice = "`filemend load` makes one of a folder or a bucket prefix."
        yield Problem(kind="no-volume", summary="the catalog has no volume to watch", advice=advice)
    if count := state.findings.count:
        first = state.findings.since
        age = f", {'the oldest ' * (count > 1)}since {first[:10]}" if first else ""
        yield Problem(
            kind="findings",
            summary=f"{counted(count, 'finding')} {_are(count)} open{age}",
            advice="`filemend audit` lists them. Restore what is damaged with `filemend repair`, "
            "and accept what was meant, as the audit suggests.",
        )
    absent = [one for one in state.volumes if one.state == "offline" and not one.is_removable]
    if absent:
        named = [f"{one.name} ({one.reason})" for one in absent[:_VOLUMES_NAMED]]
        more = f" and {len(absent) - len(named):,} more" * (len(absent) > len(named))
        yield Problem(
            kind="offline",
            summary=f"{counted(len(absent), 'volume')} {_are(len(absent))} offline: "
            + ", ".join(named)
            + more,
            advice="Connect what is offline. `filemend volume` also moves a volume, retires it, "
            "or marks it as removable.",
        )
    if since and state.overdue:
        never = f" ({state.never_checked:,} never)" if state.never_checked else ""
        yield Problem(
            kind="overdue",
            summary=f"{counted(state.overdue, 'location')} {_have(state.overdue)} not been "
            f"checked since {since[:10]}{never}",
            advice="Run `filemend audit`, with the removable volumes connected. `filemend export "
            f"--format locations --where 'checked<{since[:19]}'` lists the locations.",
        )
    if copies and (short := state.too_few_copies):
        yield Problem(
            kind="copies",
            summary=f"{counted(short, 'file')} {_have(short)} "
            + (f"fewer than {copies:,} copies" if copies > 1 else "no copy"),
            advice="Copy them to another storage with `filemend replicate`. `filemend export "
            f"--format locations --where 'copies<{copies}' --where 'path~/'` lists where they are.",
        )


def _assurances(state: Health, since: str | None, copies: int | None) -> Iterator[str]:
    """Also what would be wrong, had it been asked about."""
    online = sum(one.state == "online" for one in state.volumes)
    yield "no finding is open"
    yield f"{online:,} of {counted(len(state.volumes), 'volume')} online"
    if state.never_checked:
        yield f"{counted(state.never_checked, 'location')} never checked"
    elif since:
        yield f"all checked since {since[:10]}"
    elif state.oldest_check:
        yield f"the oldest check is of {state.oldest_check[:10]}"
    if copies:
        yield "no file has too few copies"


def _are(count: int) -> str:
    return "is" if count == 1 else "are"


def _have(count: int) -> str:
    return "has" if count == 1 else "have"
