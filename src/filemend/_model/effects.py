"""What a batch of edits does, in the terms of a job's summary."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import Literal

from filemend._model.file import (
    LOCATIONS_BIT,
    VALUE_FIELDS,
    File,
    field_bit,
    gaps_by_row,
    known_size,
)
from filemend._model.history import EditBatch
from filemend._model.table import Table, counted_pairs, rows_where, with_bits

# A file is `revised` if it keeps its state, and more than its locations change.
Effect = Literal[
    "created",
    "created_bytes",
    "created_unsized",
    "deleted",
    "restored",
    "merged",
    "unmerged",
    "revised",
    "completed",
    "retyped",
    "added_locations",
    "added_bytes",
    "added_unsized",
    "removed_locations",
]

_STATE = field_bit("state")
# A location brings its URL along.
_OF_A_LOCATION = LOCATIONS_BIT, LOCATIONS_BIT | field_bit("urls")
_CHANGES_OF_STATE: dict[tuple[str, str], Effect] = {
    ("wip", "active"): "created",
    ("deleted", "active"): "restored",
    ("redirect", "active"): "unmerged",
    ("active", "redirect"): "merged",
    ("deleted", "redirect"): "merged",
    ("active", "deleted"): "deleted",
    ("redirect", "deleted"): "deleted",
}


def effects_of(edits: EditBatch) -> Counter[Effect]:
    """The edits have been `located`."""
    effects = _of_locations(edits)
    if edits.before.has("state") or edits.after.has("state"):
        effects.update(_of_states(edits))
        stays = (not bit for bit in with_bits(edits.changed, _STATE))
        edits = edits.take(rows_where(stays))
    for bits, files in Counter(edits.changed).items():
        effects["revised"] += files if bits and bits not in _OF_A_LOCATION else 0
    for (old, new), files in counted_pairs(_gaps(edits.before), _gaps(edits.after)).items():
        effects["completed"] += files if old and not new else 0
    return +effects


def _of_states(edits: EditBatch) -> Counter[Effect]:
    effects, states = Counter[Effect](), edits.before["state"]
    for pair, files in counted_pairs(states, edits.after["state"]).items():
        if effect := _CHANGES_OF_STATE.get(pair):
            effects[effect] += files
    if effects["created"]:
        created = edits.after.where(map("wip".__eq__, states))
        effects["created_bytes"] = sum(filter(None, sizes := created["size"]))
        zeros = created.where(size == 0 for size in sizes).records() if 0 in sizes else ()
        effects["created_unsized"] = sizes.count(None) + list(map(known_size, zeros)).count(None)
    return effects


def _of_locations(edits: EditBatch) -> Counter[Effect]:
    effects, details = Counter[Effect](), edits.details
    if details.has("added_locations"):
        added = details["added_locations"]
        effects["added_locations"] = sum(map(len, added))
        sized = compress(zip(edits.after["size"], added), edits.after["size"])
        effects["added_bytes"] = sum(size for size, some in sized for one in some if not one.link)
        if None in edits.after["size"]:
            pairs = zip(edits.after["size"], added)
            effects["added_unsized"] = sum(len(some) for size, some in pairs if size is None)
    if details.has("removed_locations"):
        effects["removed_locations"] = sum(map(len, details["removed_locations"]))
    return effects


def _gaps(files: Table[File]) -> Sequence[int]:
    """Whether each file has any. Before an import, most often a whole column is empty."""
    return gaps_by_row(files) if all(map(files.has, VALUE_FIELDS)) else [1] * len(files)
