"""The result of one location, from what the catalog expects and what was seen. It does no I/O."""

from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

from msgspec.structs import replace

from filemend._fixity.audit.scratch_db import status_key
from filemend._fixity.audit.sightings import Expected, Seen
from filemend._model.digests import ALGORITHMS, HEX_DIGITS
from filemend._model.file import File, known_size
from filemend._model.fixity import INTACT, UNCHANGED, UNVERIFIED, WRONG_SIZE, Cause
from filemend._model.history import now
from filemend._model.location import FAILED, UNFETCHED, Result
from filemend._model.observation import Observation
from filemend._rules.file_times import could_hide_a_write, has_kept_its_time
from filemend._rules.location_rules import cause_of_change, was_seen_right
from filemend._rules.observation_rules import clash, clashing_field, digests_of, forms_of
from filemend._store.records import StoredLocation


class Judgement(NamedTuple):
    result: Literal["intact", "unverified", "unchanged", "wrong-size"] | Cause
    # How it differs.
    reason: str | None = None


def judge(
    expected: Expected,
    seen: Seen,
    *,
    is_declared: Callable[[], bool],
    is_meant: Callable[[], bool],
    added: Callable[[], str],
    moved: Callable[[], str],
    suspicion: Callable[[], str | None],
) -> Judgement:
    """The functions are called only if it has changed.

    Two are as in `cause_of_change`. `is_meant` tells whether only a manifest's old word has made
    it corrupt, `moved` when its volume moved, and `suspicion` why they look like damage.
    """
    location, file, observation = expected.location, expected.file, seen.observation
    if not digests_of(observation):
        if not (reason := status_difference(expected, observation.size, seen.place.modified)):
            return Judgement(UNCHANGED if _has_known_status(expected) else UNVERIFIED)
        if _was_read_with_wrong_size(location, seen):
            return Judgement(WRONG_SIZE, reason)
        reason += "; its bytes were not read"
    elif fitting := [form for form in forms_of(observation) if not clash(file, form)]:
        held = set(digests_of(file))
        if any(held.intersection(digests_of(form)) for form in fitting):
            return Judgement(INTACT)
        # Without a digest to tell by, the time is all that shows a change.
        if not (reason := status_difference(expected, None, seen.place.modified)):
            return Judgement(UNVERIFIED)
    elif (size := true_size(file, observation)) is not None:
        reason = _contrast("size", size, file.size)
        return Judgement(WRONG_SIZE, f"{reason}; the digest is right, so the listing is wrong")
    else:
        reason = difference(file, observation)
    declared = is_declared()
    cause = cause_of_change(location, seen.place.modified, added, is_declared=declared)
    # An edit that was found before its volume moved is no damage of the journey.
    was_found = location.result in ("edited", "suspect") and has_found(location.found, observation)
    if cause == "edited" or (was_found and location.has_moved and not declared):
        # Damage stays damage when it is copied, and so gets a new time.
        if (
            location.result == "corrupt"
            and has_found(location.found, observation)
            and not is_meant()
        ):
            return Judgement("corrupt", f"{reason}; it had these bytes before its time changed")
        return _judge_edit(location, observation, reason, suspicion)
    if not (declared or was_seen_right(location)):
        reason += "; it was never seen with the catalog's bytes, so it may be another version"
    elif not declared and _may_be_an_edit(expected, seen, added):
        return Judgement("suspect", f"{reason}; its time does not tell whether it was edited")
    elif not declared and location.has_moved and moved() < (seen.place.modified or "") <= now():
        return Judgement("suspect", f"{reason}; it was written after the move, before any check")
    return Judgement(cause, reason)


def _judge_edit(
    location: StoredLocation, seen: Observation, reason: str, suspicion: Callable[[], str | None]
) -> Judgement:
    if sign := suspicion():
        return Judgement("suspect", f"{sign}; {reason}")
    if location.result == "suspect" and has_found(location.found, seen):
        return Judgement("suspect", f"{reason}; an earlier audit found these bytes suspect")
    return Judgement("edited", reason)


def _may_be_an_edit(expected: Expected, seen: Seen, added: Callable[[], str]) -> bool:
    """Although its time is the same. Repair must not undo it unasked, nor an accept take it.

    Rot keeps the size. So this is a file that has grown while its time was rounded or shifted, or
    one whose size has changed and whose coarse time is that of its load.
    """
    known, old, new = expected.location.modified, known_size(expected.file), seen.observation.size
    if not known or old is None or not new or new == old or expected.is_record:
        return False
    return (new > old and known != seen.place.modified) or could_hide_a_write(known, added())


def _was_read_with_wrong_size(location: StoredLocation, seen: Seen) -> bool:
    """Such a check leaves a location intact, but without a time."""
    is_untouched = (seen.place.modified or "~") <= (location.checked or "")
    return location.result == INTACT and not was_seen_right(location) and is_untouched


def true_size(file: File, seen: Observation) -> int | None:
    """That of the bytes, if they have the file's digests."""
    held, unsized = set(digests_of(file)), replace(file, size=None)
    forms = (one for one in forms_of(seen) if not clash(unsized, one))
    return next((one.size for one in forms if held.intersection(digests_of(one))), None)


def label_of(seen: Observation, file: File | None) -> str | None:
    """A labelled digest of the bytes, of a kind that every later check of the file computes."""
    names = [name for name in ALGORITHMS if getattr(seen, name)]
    names = [name for name in names if file and getattr(file, name)] or names
    name = "sha256" if "sha256" in names else max(names, key=HEX_DIGITS.__getitem__, default=None)
    return name and f"{name}:{getattr(seen, name)}"


def has_found(label: str | None, seen: Observation) -> bool:
    """Whether these are the bytes that `label_of` was given."""
    name, _, digest = (label or "").partition(":")
    return name in ALGORITHMS and getattr(seen, name) == digest


def status_of(seen: Seen) -> str | None:
    return status_key(seen.observation.size, seen.place.modified)


def fails_unread(expected: Expected, seen: Seen | None, result: Result) -> bool:
    """Whether what a quick audit has seen opens a finding. A new time alone proves nothing."""
    if result not in FAILED or expected.location.result in FAILED:
        return False
    if not seen or result == "moved":
        return True
    is_resized = status_difference(expected, seen.observation.size, None) is not None
    return is_resized and was_seen_right(expected.location)


def after_check(expected: Expected, seen: Seen | None, result: Result, time: str) -> StoredLocation:
    """The location as a check leaves it."""
    has_changed = seen and result in get_args(Cause)
    found = label_of(seen.observation, expected.file) if seen and has_changed else None
    old = expected.location
    location = replace(old, checked=time, result=result, is_confirmed=False, found=found)
    if not (seen and result in (INTACT, UNVERIFIED)):
        return location
    held, place = set(digests_of(expected.file)), seen.place
    is_whole = any(held.issubset(digests_of(one)) for one in forms_of(seen.observation))
    return replace(
        location,
        modified=place.modified,
        inode=place.inode,
        uid=place.uid,
        gid=place.gid,
        mode=place.mode and no_wider(place.mode, old.mode),
        link=place.link,
        is_confirmed=result == INTACT and (is_whole or old.is_confirmed),
    )


def no_wider(mode: int, recorded: int | None) -> int:
    """`repair` gives out the recorded mode, so a check may take rights from it but adds none."""
    return mode if recorded is None else mode & recorded


def status_difference(expected: Expected, size: int | None, modified: str | None) -> str | None:
    """How a file's size or time differs from the catalog's, as far as both are known."""
    held_size = None if expected.is_record else known_size(expected.file)
    if size != held_size and None not in (size, held_size):
        return _contrast("size", size, held_size)
    known = expected.location.modified
    if known and modified and not has_kept_its_time(expected.location, modified):
        return _contrast("modified", modified, known)
    return None


def difference(file: File, seen: Observation) -> str:
    name = str(clashing_field(file, seen))
    return _contrast(name, getattr(seen, name), getattr(file, name))


def _has_known_status(expected: Expected) -> bool:
    """A size alone will not do for bytes that have travelled since they were last read."""
    location = expected.location
    if location.has_moved or location.result == UNFETCHED:
        return False
    return bool(location.modified or (known_size(expected.file) and not expected.is_record))


def _contrast(name: str, found: object, held: object) -> str:
    return f"{name} {found} on disk, but {held} in the catalog"
