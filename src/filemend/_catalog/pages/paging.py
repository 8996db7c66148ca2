"""Pages of a list. Each starts at a key, so the last is as quick as the first."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from msgspec import Struct

T = TypeVar("T")

ROWS = 50
DIFFS = 25


class Page(Struct, Generic[T], frozen=True):
    items: Sequence[T]
    # The key that the next page starts from, or None if this is the last.
    next: Any = None


def page_of(found: Sequence[T], size: int, key: Callable[[T], Any]) -> Page[T]:
    """From up to one item more than a page holds, which tells whether there is another page."""
    return Page(found[:size], key(found[size - 1]) if len(found) > size else None)
