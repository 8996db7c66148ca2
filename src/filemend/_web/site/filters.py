"""The templates' filters and functions: values, diffs and the geometry of charts.

Only `message` and `linked` give markup. The templates escape all the rest.
"""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any
from urllib.parse import quote, urlencode

from markupsafe import Markup
from msgspec import Struct

from filemend._catalog import display_text
from filemend._catalog.display_text import FieldChange, field_changes
from filemend._model import outcomes
from filemend._model.file import FIELDS, File
from filemend._model.history import Change, Edit, Editgroup, diff
from filemend._model.job import Job
from filemend._model.messages import printable
from filemend._model.report import Amount

_LONGEST_VALUE = 2000
_LINKABLE = re.compile(r"(?:https?|ftp)://[^\x00-\x1f]+", re.IGNORECASE | re.ASCII)
_MENTION = re.compile(r"\b((?:file|editgroup) [a-z2-7]{26}|(?:job|audit) [0-9]+)\b")

_TONES = {
    "good": (
        *("done", "accepted", "complete", "created", "restored", "intact", "passed"),
        *("online", "repaired", "settled"),
        *(outcomes.UPDATE, outcomes.INSERT, outcomes.MERGED),
    ),
    "busy": ("moved", "new", "running", "accepting", "open", "admin"),
    "gap": (
        *("submitted", "interrupted", "incomplete", "missing", "wip", "disputed", "truncated"),
        *(
            "edited",
            "wrong-size",
            "changed",
            "unverified",
            "unfinished",
            "offline",
            "stray",
            "differs",
            "lacking",
            "waiting",
            outcomes.NO_MATCH,
        ),
    ),
    "bad": ("failed", "corrupt", "suspect", "unreadable", "not passed", *outcomes.NEEDS_ATTENTION),
}

_MEANINGS = {
    outcomes.UPDATE: "It changed a file.",
    outcomes.INSERT: "It made a new file.",
    outcomes.EXISTS: "The file was known, or another row made it.",
    outcomes.COMPLETE: "There was nothing to change.",
    outcomes.NO_MATCH: "No active file has its digest.",
    outcomes.MISSING_FIELD: "It lacks a value that is needed.",
    outcomes.INVALID: "It could not be read, or a value is malformed.",
    outcomes.CONFLICT: "It disagrees with its file or with another row, so nothing changed.",
    outcomes.NOT_ACTIVE: "It is a redirect or a deleted file.",
    outcomes.URL_LIMIT: "Its file has as many URLs as a listing may give it.",
    outcomes.MERGED: "It was merged into a file with the same bytes.",
    outcomes.KEPT: "It was edited since, and was left as it is.",
    outcomes.PARTLY_KEPT: "It was put back, but for the fields that were edited since.",
    outcomes.ALREADY_UNDONE: "An earlier undo had put it back.",
    outcomes.NO_CAPTURE: "No capture of it was found.",
    outcomes.OTHER_CAPTURES: "Its URLs have only other bytes.",
    outcomes.BLOCKED: "The request for it was refused.",
    outcomes.DAMAGED: "Its record is damaged.",
    outcomes.TRANSIENT_ERROR: "A transient error. The next run tries again.",
    outcomes.WRITTEN: "It was written outside the catalog.",
    outcomes.REFUSED: "It could not be written safely, and was left as it is.",
    outcomes.CLAIMED_TYPE: "Its type in the catalog is only a claim, so it was not written.",
    outcomes.ARCHIVED: "The object is archived, and must be restored first.",
    outcomes.VOLUME_CHANGED: "A volume was changed, as the notes say.",
    outcomes.LAST_COPY: "The file had its only copy in the volume, and now has none.",
    outcomes.of_flaw("damaged"): "The capture is damaged.",
    outcomes.of_flaw("truncated"): "The capture ends early.",
    outcomes.of_flaw("unsuccessful"): "The capture is of an error or a redirect.",
    outcomes.of_flaw("empty"): "The capture has no bytes.",
    "intact": "The bytes are those in the catalog.",
    "unchanged": "The size and the time are those in the catalog. The bytes were not read.",
    "unverified": "The file has no digest to check by.",
    "changed": "The location holds other bytes.",
    "corrupt": "The bytes differ, although nothing seems to have written to them.",
    "suspect": "It was written to, and is now empty, cut short, or no longer of its format.",
    "wrong-size": "The bytes have the listed digest, but not the listed size.",
    "edited": "The bytes differ, and so does the modification time.",
    "missing": "The location is gone.",
    "moved": "The location is gone, and its bytes are at another path.",
    "new": "The catalog does not list this path.",
    "stray": "It is new and suspect, or it is not as its package or sidecar declares.",
    "differs": "The mirror holds other bytes at this path than its original.",
    "lacking": "The original has this path, and the mirror has not.",
    "behind": "The mirror has yet to follow an accepted change of its original.",
    "caught-up": "The mirror has followed an accepted change of its original.",
    outcomes.WAIVED: "The mirror's difference from its original was accepted.",
    "unreadable": "The location could not be read.",
    "unfetched": "The location is absent, and its bag's fetch.txt lists it.",
    "offline": "The volume was not recognised at its address, so nothing in it was checked.",
}

AGE_LABELS = {
    "30d": "within 30 days",
    "90d": "30 to 90 days ago",
    "365d": "90 days to a year ago",
    "earlier": "over a year ago",
    "never": "never",
    "overdue": "not within a year",
}

# So that one in a million can be told from none.
_THINNEST_BAR = 0.6
_WIDEST_COLUMN = 12


# Values


def tone(word: str) -> str:
    """The colour of a state or an outcome, as a class of the style sheet."""
    word = word.partition(" (")[0]
    return next((name for name, words in _TONES.items() if word in words), "plain")


def stage(editgroup: Editgroup) -> str:
    if editgroup.accepted:
        return "accepted"
    return "rejected" if editgroup.rejected else "submitted" if editgroup.submitted else "open"


def number(count: int) -> str:
    return f"{count:,}"


def rounded(count: int) -> str:
    """In at most four characters: `812`, `9.5k`, `18M`."""
    for suffix, scale in ("G", 1e9), ("M", 1e6), ("k", 1e3):
        if count >= scale * 0.9995:
            scaled = count / scale
            return f"{scaled:.{int(scaled < 9.95)}f}{suffix}"
    return str(count)


def rate(per_second: float) -> str:
    return f"{per_second:,.0f}" if per_second >= 10 else f"{per_second:.2g}"


def percent(part: int, whole: int) -> str:
    """Never 100% while something is lacking, nor 0% once something is there."""
    if part <= 0 or part >= whole:
        return "100%" if part >= whole else "0%"
    share = 100 * part / whole
    return "<0.1%" if share < 0.1 else f"{min(share, 99.9):.1f}%"


def capture_time(stamp: str) -> str:
    """From a web archive's 14 digits. Anything else stays as it is."""
    return re.sub(r"^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)$", r"\1-\2-\3 \4:\5:\6 UTC", stamp)


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "…"


def shortened(name: str, length: int) -> str:
    """Without its middle: names of a series differ at the end."""
    half = length // 2
    return name if len(name) <= length else f"{name[:half]}…{name[-half:]}"


def spelled(value: Any) -> str:
    """A stored value as text, with anything invisible in it spelled out."""
    return printable(clipped(display_text.spelled(value), _LONGEST_VALUE))


def message(text: str) -> Markup:
    """An error's message, with what it quotes in backticks set as code."""
    parts = re.split(r"`([^`]+)`", printable(clipped(text, _LONGEST_VALUE)))
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(part) if at % 2 else part for at, part in enumerate(parts))


def linked(reason: str) -> Markup:
    """A reason, with links to the files, editgroups, jobs and audits that it mentions."""
    link = Markup('{0} <a href="/{0}/{1}">{1}</a>')
    parts = enumerate(_MENTION.split(reason))
    return Markup().join(link.format(*part.split()) if at % 2 else part for at, part in parts)


def address(path: str, /, **query: object) -> str:
    """Without the parameters that are None."""
    given = {name: value for name, value in query.items() if value is not None}
    return f"{path}?{urlencode(given, errors='replace')}" if given else path


def volume_address(name: str | None) -> str:
    return f"/volume/{quote(name, safe='')}" if name else "/loose"


def within(name: str | None) -> dict[str, str]:
    """The parameters that narrow a list to a volume, or to what is loose."""
    return {"volume": name} if name else {"loose": "yes"}


def abridged(reason: str) -> str:
    """With only the start of each digest."""
    return re.sub(r"\b([0-9a-f]{10})[0-9a-f]{22,}\b(?= on disk| in the catalog)", r"\1…", reason)


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."


def meaning(outcome: str) -> str:
    """What an outcome of a job, a finding or the result of a check means, in a few words."""
    return _MEANINGS.get(outcome, "")


def by_field(counts: dict[str, int]) -> list[tuple[str, int]]:
    """In the order in which every page lists the fields."""
    return [(field, counts[field]) for field in FIELDS if field in counts]


def is_linkable(url: str) -> bool:
    return len(url) <= _LONGEST_VALUE and _LINKABLE.fullmatch(url) is not None


# Diffs


def diff_lines(
    before: File | None, after: File, change: Change | Edit | None = None
) -> list[FieldChange]:
    """A line for each field that changed, but for the state, which `event` names."""
    lines = [line for line in field_changes(diff(before, after)) if line.field != "state"]
    if change and (change.removed_locations or change.added_locations):
        removed, added = map(str, change.removed_locations), map(str, change.added_locations)
        lines.append(FieldChange("locations", list(removed), list(added), is_list=True))
    return lines


def event(before: File | None, after: File) -> str | None:
    """What became of the file as a whole, if anything did."""
    if before is None:
        return "created"
    if before.state == after.state:
        return None
    return {"redirect": "merged", "deleted": "deleted"}.get(after.state, "restored")


# Charts. Widths are in per cent and heights in pixels; the templates draw them.


class Completeness(Struct, frozen=True):
    """The catalog's files, and those of them with a gap: after a job, or else now."""

    job: Job | None
    files: int
    incomplete: int


class Bar(Struct, frozen=True):
    shown: Completeness
    left: float
    middle: float
    width: float
    # Heights.
    files: int
    incomplete: int


class Band(Struct, frozen=True):
    """The locations whose last check is of one age."""

    age: str
    label: str
    count: int
    left: float
    width: float


def bands(checked: dict[str, Amount]) -> list[Band]:
    """Side by side, from a report's ages, of which the first three include the shorter."""
    counts = {age: checked[age].count for age in AGE_LABELS if age in checked}
    counts["365d"] -= counts["90d"]
    counts["90d"] -= counts["30d"]
    total = max(sum(counts.values()), 1)
    widths = [max(100 * count / total, _THINNEST_BAR) if count else 0 for count in counts.values()]
    widths = [100 * width / max(sum(widths), 1) for width in widths]
    return [
        Band(age, AGE_LABELS[age], count, round(left, 2), round(width, 2))
        for (age, count), left, width in zip(counts.items(), accumulate(widths, initial=0), widths)
    ]


def bar_width(part: int, whole: int) -> float:
    if part <= 0 or part >= whole:
        return 100 if part > 0 else 0
    return round(min(max(100 * part / whole, _THINNEST_BAR), 100 - _THINNEST_BAR), 2)


def columns(trend: Sequence[Completeness], height: int) -> list[Bar]:
    most = max(one.files for one in trend)
    step = 100 / len(trend)
    width = min(step * 0.7, _WIDEST_COLUMN)

    def scaled(count: int) -> int:
        return max(round(height * count / most), 1) if count else 0

    middles = (step * (at + 0.5) for at in range(len(trend)))
    return [
        Bar(
            one,
            round(middle - width / 2, 2),
            round(middle, 2),
            round(width, 2),
            scaled(one.files),
            scaled(one.incomplete),
        )
        for one, middle in zip(trend, middles, strict=True)
    ]
