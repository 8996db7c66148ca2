"""The commonest row of an import, planned in half the time: a whole row, alone, for a blank file.

Such a row can meet no conflict, and fills every gap. The rules still decide the rest: the type
here, and the redundant URLs when the store took them in. A test holds both ways to one result.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import compress, repeat
from operator import eq
from typing import Any

from filemend._jobs.records import Inputs, Record
from filemend._jobs.task import EXAMPLES, Bulk, Plan
from filemend._model.outcomes import UPDATE
from filemend._rules.types import mended_type
from filemend._rules.values import Policy
from filemend._store.sql.blanks import Fills
from filemend._store.sql.store import SqlStore


def fill_blanks(
    store: SqlStore, records: Sequence[Record], inputs: Inputs, policy: Policy, plan: Plan
) -> Sequence[Record]:
    """Plans whole editgroups of such rows. Gives back the others, and a few as examples."""
    if len(records) < plan.editgroup_size + EXAMPLES or not store.blanks.exist():
        return records
    candidates = _alone_and_whole(records)
    blanks = store.blanks.find(list(candidates))
    sha1s = [sha1 for sha1 in blanks if sha1 in candidates]
    del sha1s[max(len(sha1s) - EXAMPLES, 0) // plan.editgroup_size * plan.editgroup_size :]
    if not sha1s:
        return records

    files, taken = list(map(blanks.__getitem__, sha1s)), list(map(candidates.__getitem__, sha1s))
    rows: list[Any] = [record.seen for record in taken]
    stored_types = store.blanks.types(files)
    observed_types = [seen.mimetype for seen in rows]
    types = list(map(mended_type, stored_types, observed_types, repeat(not policy.keep_mimetype)))
    fills = Fills(
        files,
        sizes=[seen.size for seen in rows],
        md5s=[seen.md5 for seen in rows],
        sha256s=[seen.sha256 for seen in rows],
        types=types,
        tidy_urls=not policy.keep_urls,
        origins=[inputs.origins[record.input] for record in taken],
        lines=[record.line for record in taken],
    )
    batch = store.blanks.encode(fills, plan.editgroup_size)
    plan.bulk = Bulk(batch, Counter(batch.columns["changed"]), Counter(zip(stored_types, types)))
    plan.counts[UPDATE] += len(taken)
    done = {record.key for record in taken}
    return [record for record in records if record.key not in done]


def _alone_and_whole(records: Sequence[Record]) -> dict[str, Record]:
    """By SHA-1, the plain rows with a size and all digests that no other row can be about."""
    keys = [record.key for record in records]
    shared = set(compress(keys, map(eq, keys, keys[1:])))
    candidates = {
        seen.sha1: record
        for record in records
        if (seen := record.seen)
        and seen.sha1
        and seen.md5
        and seen.sha256
        and seen.size
        and not (seen.claimed or seen.place or seen.forms or record.anchor or record.unusable)
        and record.key not in shared
    }
    if len(candidates) < len(records):
        for record in records:
            if record.anchor and record.seen:
                candidates.pop(record.seen.sha1 or "", None)
    return candidates
