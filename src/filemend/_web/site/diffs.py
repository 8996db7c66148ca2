"""An edit as the lines that a page shows."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from filemend._model.file import File
from filemend._model.history import diff

# Of the items that a list has lost, and of those that it has gained.
_MOST_ITEMS = 10


class Line(Struct, frozen=True):
    field: str
    removed: Sequence[Any]
    added: Sequence[Any]
    is_list: bool = False
    # How many items are left out.
    more: int = 0


def diff_lines(before: File | None, after: File) -> list[Line]:
    """A line for each field that changed, but for the state, which `event` names."""
    return [_line(name, *pair) for name, pair in diff(before, after).items() if name != "state"]


def event(before: File | None, after: File) -> str | None:
    """What became of the file as a whole, if anything did."""
    if before is None:
        return "created"
    if before.state == after.state:
        return None
    return {"redirect": "merged", "deleted": "deleted"}.get(after.state, "restored")


def _line(field: str, old: Any, new: Any) -> Line:
    if not isinstance(new, tuple):
        return Line(field, [] if old is None else [old], [] if new is None else [new])
    had, has = Counter(old), Counter(new)
    removed, added = list((had - has).elements()), list((has - had).elements())
    more = sum(max(len(items) - _MOST_ITEMS, 0) for items in (removed, added))
    return Line(field, removed[:_MOST_ITEMS], added[:_MOST_ITEMS], True, more)
