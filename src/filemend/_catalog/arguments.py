"""From what a person types to a file, a job, an editgroup or a field."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter, eq
from typing import get_args

from filemend._model.credentials import without_credentials
from filemend._model.digests import parse_digest
from filemend._model.errors import NotFoundError, UsageError
from filemend._model.fields import CHANGEABLE
from filemend._model.file import File
from filemend._model.idents import parse_prefixed_ident
from filemend._model.job import WarningKind
from filemend._model.location import LocationFilter
from filemend._model.messages import printable
from filemend._rules.location_rules import path_named
from filemend._rules.urls import stands_for
from filemend._store.backends import as_sql
from filemend._store.interface import Store

_RANGE = re.compile(r"([0-9]+)(?:\.\.|-)([0-9]+)")


def files_for(
    store: Store, name: str | os.PathLike[str], *, or_formerly: bool = False
) -> list[File]:
    """The file with an ident, in any state, or the active files with a digest, path, URL or id.

    There is at least one. `or_formerly` falls back on the last file that was at the path.
    """
    path = os.fspath(name)
    key = path.strip()
    ident, digest = parse_prefixed_ident(key, "file"), parse_digest("".join(key.split()))
    files = list(store.files.get([ident]).values()) if ident else []
    files = files or (store.files.find(digest) if digest else [])
    if files := files or _files_at(store, path, or_formerly) or _files_with_url(store, key):
        return files
    if ident or digest:
        raise NotFoundError(f"No file has the ident or digest {key}.")
    if "/" in path or "." in path:
        raise NotFoundError(f"The catalog has no file at {printable(without_credentials(path))}.")
    raise UsageError(
        f"{key!r} is neither an ident, a digest in hex or base32, nor a path or id in the catalog."
    )


def conditions_in(where: Iterable[str] | None) -> Sequence[str]:
    """An iterator would be used up by the first look at it, and then select every file."""
    return where if isinstance(where, str) else tuple(where or ())


def job_id(job: object) -> int:
    """What a program has passed for a job, which is often the `Job` itself."""
    if not isinstance(job, int):
        raise UsageError("Give a job's `id`. A dry run has none.")
    return job


def target_for(name: int | str) -> int | str:
    """A job's id or an editgroup's ident."""
    if not isinstance(name, str):
        return job_id(name)
    if ident := parse_prefixed_ident(name, "editgroup"):
        return ident
    if name.isascii() and name.isdigit() and len(name) < 20:
        return int(name)
    raise NotFoundError(f"There is no job or editgroup {name!r}. `filemend jobs` lists the jobs.")


def job_for(name: int | str) -> int:
    target = target_for(name)
    if isinstance(target, str):
        raise NotFoundError(f"{name} is not a job's number. `filemend jobs` lists the jobs.")
    return target


def jobs_for(names: Iterable[str]) -> Iterator[int]:
    """From numbers, and from ranges such as `3..9` or `3-9`, which include both ends."""
    for name in names:
        ends = _RANGE.fullmatch(name)
        first, last = sorted(map(job_for, ends.groups() if ends else (name, name)))
        yield from range(first, last + 1)


def is_range(name: str) -> bool:
    return _RANGE.fullmatch(name) is not None


def check_warning_kind(kind: str | None) -> None:
    if kind not in (None, *get_args(WarningKind)):
        raise UsageError(
            f"No kind of warning is named {kind!r}. Use one of {', '.join(get_args(WarningKind))}."
        )


def check_field(name: str | None) -> None:
    if name not in (None, *CHANGEABLE):
        raise UsageError(f"No field is named {name!r}. Use one of {', '.join(CHANGEABLE)}.")


def _files_at(store: Store, name: str, or_formerly: bool) -> list[File]:
    full = as_sql(store)
    if full is None or not name or "\0" in name:
        return []
    idents = full.locations.files_at(path_named(name), or_formerly=or_formerly) or [
        one.ident for step in full.locations.select(LocationFilter(id=name)) for one in step
    ]
    return list(store.files.get(idents).values())


def _files_with_url(store: Store, url: str) -> list[File]:
    """Those with that very URL, or else with another spelling or a capture of it."""
    full = as_sql(store)
    if full is None or "://" not in url or printable(url) != url:
        return []
    files = full.files.at(full.files.perhaps_with_url(url)).records()
    for is_meant in eq, stands_for:
        if found := [file for file in files if any(is_meant(one.url, url) for one in file.urls)]:
            return sorted(found, key=attrgetter("ident"))
    return []
