"""What a job of any kind did, in its user's terms: files, bytes and locations."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from filemend._catalog.display_text import outcomes_of
from filemend._model import outcomes
from filemend._model.job import (
    AUDIT,
    FILL_MIRROR,
    PUSH,
    PUSH_KINDS,
    REPLICATE,
    VOLUME_KINDS,
    Job,
    target_name,
)
from filemend._model.messages import byte_size, counted

_PAST = {
    "bring back": "brought back",
    "catalog": "cataloged",
    "copy": "copied",
    "find": "found",
    "let": "let",
    "put back": "put back",
    "take back": "took back",
    "tidy": "tidied",
    "undo": "undid",
    "write": "wrote",
}
# What a kind of job does to the files that it revises.
_REVISIONS = {
    "undo": ("put back", "the earlier values of "),
    "clean urls": ("tidy", "the URLs of "),
    "clean types": ("restore", "the types of "),
}
# What a kind of job counts, if not files.
_UNITS = {"load": "item", "import": "row", AUDIT: "path", REPLICATE: "path"}
_UNITS |= dict.fromkeys(("backfill", *PUSH_KINDS), "item")

# `was` is made to agree with the number.
_OUTCOMES = {
    outcomes.INVALID: "could not be read",
    outcomes.MISSING_FIELD: "lacked a value that is needed",
    outcomes.NO_MATCH: "matched no file in the catalog",
    outcomes.CONFLICT: "disagreed with the catalog or with another",
    outcomes.COMPLETE: "needed no change",
    outcomes.EXISTS: "{was} known already",
    outcomes.NOT_ACTIVE: "{was} deleted or merged in the dump",
    outcomes.URL_LIMIT: "would have given a file too many URLs",
    outcomes.KEPT: "changed again later, and {was} left alone",
    outcomes.PARTLY_KEPT: "changed again later, and kept those changes",
    outcomes.ALREADY_UNDONE: "had been put back already",
    outcomes.NO_CAPTURE: "{was} not found",
    outcomes.OTHER_CAPTURES: "{was} found only with other bytes",
    outcomes.BLOCKED: "{was} withheld by the server",
    outcomes.DAMAGED: "{was} damaged",
    outcomes.TRANSIENT_ERROR: "met a transient error",
    outcomes.REFUSED: "could not be written safely",
    outcomes.CLAIMED_TYPE: "had a type in the catalog that is only a claim",
    outcomes.ARCHIVED: "{was} archived, and must be restored first",
    outcomes.NO_GOOD_COPY: "had no good copy within reach",
    outcomes.WRITE_FAILED: "could not be written",
    outcomes.of_flaw("damaged"): "{was} left out as damaged",
    outcomes.of_flaw("truncated"): "{was} left out as truncated",
    outcomes.of_flaw("unsuccessful"): "{was} left out as an error page or a redirect",
    outcomes.of_flaw("empty"): "{was} left out as empty",
}
# The headline or the job's notes tell of these.
_DEEDS = {
    *(outcomes.INSERT, outcomes.UPDATE, outcomes.MERGED, outcomes.WRITTEN, outcomes.ADOPTED),
    *(outcomes.WAIVED, outcomes.VOLUME_CHANGED, outcomes.LAST_COPY),
}


class _Deed(NamedTuple):
    verb: str
    object: str

    def told(self, is_past: bool) -> str:
        past = _PAST.get(self.verb) or f"{self.verb.removesuffix('e')}ed"
        return f"{past if is_past else self.verb} {self.object}"


def headline(job: Job, accepted: int | None = None) -> str | None:
    """None if its notes say it all. `accepted` is how many of its edits a review has taken."""
    deeds = list(_deeds(job))
    if job.kind in VOLUME_KINDS and not deeds:
        return "Would do this:" if job.forecast else None
    if not deeds:
        return "Would change nothing." if job.forecast else "Changed nothing."
    if job.forecast:
        return f"Would {_listed(deeds, is_past=False)}."
    if accepted is None:
        accepted = 0 if job.state == "submitted" else job.edits
    if accepted < job.edits:
        part = f" {accepted:,} of its {job.edits:,} edits {_was(accepted)} accepted."
        return f"Proposed to {_listed(deeds, is_past=False)}.{part * bool(accepted)}"
    text = _listed(deeds, is_past=True)
    return f"{text[0].upper()}{text[1:]}."


def exceptions(job: Job) -> Iterator[str]:
    """What became of all that the headline leaves out, with the name by which rejects go."""
    for outcome, count in outcomes_of(job):
        if outcome not in _DEEDS:
            phrase = _OUTCOMES.get(outcome, "{was} left alone").format(was=_was(count))
            if outcome == outcomes.EXISTS and outcomes.INSERT in job.counts:
                phrase += ", or had the same bytes as another"
            yield f"{counted(count, _UNITS.get(job.kind, 'file'))} {phrase} ({outcome})."


def _deeds(job: Job) -> Iterator[_Deed]:
    effects, counts = Counter(job.effects), Counter(job.counts)
    if job.kind in PUSH_KINDS:
        if written := counts[outcomes.WRITTEN]:
            verb, noun = ("write", "correction") if job.kind == PUSH else ("take back", "write")
            yield _Deed(verb, counted(written, noun))
    elif job.kind in (REPLICATE, FILL_MIRROR):
        yield from _copies(counts, 0 if effects["added_unsized"] else effects["added_bytes"])
    elif effects:
        yield from _changes_of_state(job.kind, effects)
        yield from _revisions(job.kind, effects)
        yield from _changes_of_place(job.kind, effects)
    elif job.edits:
        yield _Deed("change", counted(job.edits, "file"))
    elif job.undoes is not None and _is_undone_whole(job):
        yield _Deed("undo", target_name(job.undoes))
    elif waived := counts[outcomes.WAIVED]:
        yield _Deed("let", f"{counted(waived, 'difference')} of a mirror stand")


def _is_undone_whole(undo: Job) -> bool:
    """As a job without edits is. A dry run counts none of that."""
    if undo.forecast:
        return not undo.forecast.rows
    return bool(undo.counts.keys() & {outcomes.VOLUME_CHANGED, outcomes.WAIVED})


def _copies(counts: Counter[str], size: int) -> Iterator[_Deed]:
    written, adopted = counts[outcomes.WRITTEN], counts[outcomes.ADOPTED]
    amount = f" ({byte_size(size)}{' in all' * bool(written and adopted)})" if size else ""
    if written:
        yield _Deed("copy", counted(written, "file") + amount * (not adopted))
    if adopted:
        yield _Deed("find", f"{counted(adopted, 'file')} there already{amount}")


def _changes_of_state(kind: str, effects: Counter[str]) -> Iterator[_Deed]:
    if files := effects["created"]:
        size = "" if effects["created_unsized"] else f" ({byte_size(effects['created_bytes'])})"
        yield _Deed("catalog", counted(files, "new file") + size)
    if files := effects["deleted"]:
        yield _Deed("delete", f"{counted(files, 'file')} from the catalog")
    if files := effects["restored"]:
        yield _Deed("bring back", counted(files, "deleted file"))
    if files := effects["merged"]:
        yield _Deed("merge", counted(files, "duplicate") + " again" * (kind == "undo"))
    if files := effects["unmerged"]:
        yield _Deed("separate", counted(files, "merged file"))


def _revisions(kind: str, effects: Counter[str]) -> Iterator[_Deed]:
    revised, completed, retyped = effects["revised"], effects["completed"], effects["retyped"]
    if revised and kind in _REVISIONS:
        verb, values = _REVISIONS[kind]
        yield _Deed(verb, values + counted(revised, "file"))
        return
    if completed:
        yield _Deed("complete", counted(completed, "file"))
    if (others := revised - completed) and (completed or others != retyped):
        yield _Deed("update", counted(others, "other file" if completed else "file"))
    if retyped:
        yield _Deed("correct", counted(retyped, "type"))


def _changes_of_place(kind: str, effects: Counter[str]) -> Iterator[_Deed]:
    added, removed = effects["added_locations"], effects["removed_locations"]
    if added and added == removed:
        yield _Deed("update", counted(added, "location"))
        return
    if added and not (kind == "load" and added == effects["created"]):
        yield _Deed("add", counted(added, "location"))
    if removed:
        where = "" if added or effects["deleted"] else " from the catalog"
        yield _Deed("remove", counted(removed, "location") + where)


def _listed(deeds: list[_Deed], *, is_past: bool) -> str:
    *firsts, last = (deed.told(is_past) for deed in deeds)
    return f"{', '.join(firsts)} and {last}" if firsts else last


def _was(count: int) -> str:
    return "was" if count == 1 else "were"
