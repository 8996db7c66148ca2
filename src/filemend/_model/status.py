"""How complete a catalog is."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from filemend._model.file import VALUE_FIELDS, field_names


class Status(Struct, frozen=True):
    """Counts of the active files, and of the catalog as a whole."""

    files: int
    # Files that lack a size, a digest or a type.
    incomplete: int
    missing: dict[str, int]
    # Files by type, the commonest first.
    types: dict[str, int]
    editgroups: int
    # The index of the newest changelog entry.
    changelog: int
    bytes: int


def status_of(
    tallies: Iterable[tuple[int, str | None, int]], editgroups: int, changelog: int, size: int
) -> Status:
    """Adds up how many files there are of each combination of gaps and type."""
    files = incomplete = 0
    missing = dict.fromkeys(VALUE_FIELDS, 0)
    types: Counter[str] = Counter()
    for gaps, mimetype, count in tallies:
        files += count
        incomplete += count if gaps else 0
        for name in field_names(gaps):
            missing[name] += count
        if mimetype is not None:
            types[mimetype] += count
    return Status(
        files, incomplete, missing, dict(types.most_common(20)), editgroups, changelog, size
    )
