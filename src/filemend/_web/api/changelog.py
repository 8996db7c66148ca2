"""The routes of the changelog."""

from filemend._catalog.reading import Reading
from filemend._web.api.editgroups import in_full
from filemend._web.api.operations import Operations
from filemend._web.api.parameters import After, Index, Limit
from filemend._web.api.replies import ChangelogReply, EditgroupReply

operations = Operations()


@operations.add("GET /changelog")
def get_changelog(reading: Reading, after: After = None, limit: Limit = 50) -> list[ChangelogReply]:
    """List accepted editgroups: the newest first, or in order from after an index.

    Entries appear in the order of their indexes, so a follower that passes the last index it has
    seen as `after` misses none.
    """
    return [
        ChangelogReply.of(one, EditgroupReply.of(one)) for one in reading.changelog(after, limit)
    ]


@operations.add("GET /changelog/{index}")
def get_changelog_entry(reading: Reading, index: Index) -> ChangelogReply:
    """Read one entry with its edits. A 404 means that the changelog is not yet that long."""
    editgroup = reading.changelog_entry(index)
    return ChangelogReply.of(editgroup, in_full(reading, editgroup))
