"""Walks the folders of a volume one level at a time. No step reads more than a few rows.

A folder is given by the parts of its path, split at each slash. Those of a volume's top are `[""]`,
and the top of what is loose has none, as URLs lie there beside paths.
"""

import os
from collections.abc import Iterator, Sequence
from itertools import takewhile

from filemend._store.sql.database import Database, statements
from filemend._store.sql.folders import LONGEST_KEY, key_of

_SQL = statements(__file__)

_PAST_ALL = b"\xff" * (LONGEST_KEY + 1)
_ROWS_AT_A_TIME = 200


class FolderTree:
    def __init__(self, db: Database) -> None:
        self._db = db

    def numbered(self, number: int) -> tuple[int, list[str]] | None:
        """The volume and the parts of the folder in a row."""
        rows = self._db.rows(_SQL["numbered"], id=number)
        return (rows[0][0], _parts(rows[0][2])) if rows else None

    def folders(
        self, volume: int, parts: Sequence[str], after: int = 0
    ) -> Iterator[tuple[int, list[str], int, bool]]:
        """Those in a folder, from after the one that gave the row `after`.

        One that only holds others may have no row. So each comes as a row at or within it, that
        row's parts, how many of those lead to it, and whether it may hold a location. A folder
        with no row, and only one other folder in it, is passed over for that one.
        """
        top, depth = _key(parts), len(parts) + 1
        first, past = (top + b"/", top + b"0") if parts else (b"", _PAST_ALL)
        for _, key, _ in self._db.rows(_SQL["numbered"], id=after):
            first = max(first, _following(key, depth))
        while rows := self._db.rows(_SQL["first"], volume=volume, first=first, past=past):
            ((number, key, path),) = rows
            first, own = _following(key, depth), _cut(key, depth)
            if key != own and self._db.rows(_SQL["spellings"], volume=volume, key=own):
                continue  # It came with its own row, before its neighbours with longer names.
            within = {"volume": volume, "first": own + b"/", "past": own + b"0"}
            if key == own:
                length = depth
                is_held = self._may_hold(volume=volume, first=own, past=own + b"\0")
            else:
                length = _shared_parts(key, self._db.rows(_SQL["last"], **within)[0][0])
                is_held = False
            yield number, _parts(path), length, is_held or self._may_hold(**within)

    def locations(
        self, volume: int, parts: Sequence[str], after: int = 0
    ) -> Iterator[tuple[int, bool]]:
        """The numbers of the rows in a folder by name, each with whether its file has it now."""
        folders = self._db.rows(_SQL["spellings"], volume=volume, key=_key(parts)) if parts else []
        keys = self._db.rows(_SQL["key_of_location"], id=after)
        key = keys[0][0] if keys else b""
        while rows := sorted(
            row
            for (folder,) in folders
            for row in self._db.rows(
                _SQL["rows"], folder=folder, key=key, id=after, limit=_ROWS_AT_A_TIME
            )
        )[:_ROWS_AT_A_TIME]:
            yield from ((number, bool(is_held)) for _, number, is_held in rows)
            key, after, _ = rows[-1]

    def _may_hold(self, **keys: object) -> bool:
        return bool(self._db.rows(_SQL["may_hold"], most=_ROWS_AT_A_TIME, **keys))


def _parts(path: bytes) -> list[str]:
    """As many as its key has."""
    return os.fsdecode(path).rstrip("/").split("/")


def _key(parts: Sequence[str]) -> bytes:
    """`key_of` would drop the slashes that empty parts leave at the end."""
    return b"/".join(map(key_of, parts))[:LONGEST_KEY]


def _cut(key: bytes, depth: int) -> bytes:
    return b"/".join(key.split(b"/")[:depth])


def _following(key: bytes, depth: int) -> bytes:
    """The first key that may be of another folder at that depth."""
    own = _cut(key, depth)
    return own + (b"\0" if key == own else b"0")


def _shared_parts(first: bytes, last: bytes) -> int:
    """How many parts all the keys from one to another share. `a b` sorts between `a` and `a/b`."""
    ours, theirs = first.split(b"/"), last.split(b"/")
    shared = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(ours, theirs))))
    return shared - (shared == len(ours) < len(theirs))
