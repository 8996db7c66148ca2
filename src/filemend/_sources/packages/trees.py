"""What packages are read from: a local folder, a prefix in a storage, or a container's members."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from filemend._model.digests import ALGORITHMS
from filemend._sources.blobs import Chunks, read_chunks
from filemend._sources.damage import ChangedError
from filemend._sources.packages.names import MARK, is_container_name
from filemend._sources.storage.addresses import is_remote, open_blob
from filemend._sources.storage.registry import storage_of

# By names as `algorithm_named` gives them.
HASHES: dict[str, Callable[..., Any]] = {
    **{
        name if name in ALGORITHMS else name.replace("_", ""): partial(
            hashlib.new, name, usedforsecurity=False
        )
        for name in hashlib.algorithms_available
        if name.startswith(("md5", "sha", "blake2")) and not name.startswith("shake")
    },
    **{f"blake2b{n}": partial(hashlib.blake2b, digest_size=n // 8) for n in (160, 256, 384, 512)},
}
# The folders that help to tell a package which has lost its declaration.
_TELLING_FOLDER = re.compile("data|v[0-9]+")


class Link(str):
    """The path of a symbolic link, in a listing."""

    __slots__ = ()


class Tree:
    """Files by their whole paths. Any method raises OSError for what it cannot read."""

    def names_in(self, folder: str) -> set[str]:
        """Those of its entries at least that may mark a package."""
        raise NotImplementedError

    def folders_in(self, folder: str) -> Iterable[str]:
        """The names of those at least in which a package may lie. None is a link."""
        raise NotImplementedError

    def files_under(
        self, top: str, skips: Callable[[str], bool]
    ) -> Iterator[str | tuple[str, OSError]]:
        """The paths from `top` of all but folders, and each folder that fails, with its error."""
        raise NotImplementedError

    def is_folder(self, path: str) -> bool:
        raise NotImplementedError

    def is_filled(self, folder: str) -> bool:
        return bool(self.names_in(folder))

    def size(self, path: str) -> int:
        raise NotImplementedError

    def leaves(self, top: str, name: str) -> bool:
        """Whether a link leads from a path under `top` to one that is not."""
        return False

    def chunks(self, path: str) -> Chunks:
        raise NotImplementedError

    def digests(self, path: str, algorithms: Iterable[str]) -> dict[str, str]:
        return digests_in(self.chunks(path), algorithms)


class LocalTree(Tree):
    def __init__(self, *, from_medium: bool) -> None:
        self._from_medium = from_medium
        self._last_folder: tuple[str, str, bool] = "", "", False

    def names_in(self, folder: str) -> set[str]:
        return set(os.listdir(folder or "/"))  # noqa: PTH208 - a Path for each is slow

    def folders_in(self, folder: str) -> Iterable[str]:
        with os.scandir(folder or "/") as entries:
            return [one.name for one in entries if one.is_dir(follow_symlinks=False)]

    def files_under(
        self, top: str, skips: Callable[[str], bool]
    ) -> Iterator[str | tuple[str, OSError]]:
        pending = [""]
        while pending:
            folder = pending.pop()
            try:
                with os.scandir(f"{top}/{folder}") as entries:
                    for entry in entries:
                        name = folder + entry.name
                        if not entry.is_dir(follow_symlinks=False):
                            yield Link(name) if entry.is_symlink() else name
                        elif not skips(name):
                            pending.append(f"{name}/")
            except OSError as error:
                yield folder.rstrip("/"), error

    def is_folder(self, path: str) -> bool:
        return Path(path or "/").is_dir()

    def size(self, path: str) -> int:
        return os.stat(path).st_size  # noqa: PTH116 - a Path for each is slow

    def leaves(self, top: str, name: str) -> bool:
        is_link = os.path.islink(f"{top}/{name}")  # noqa: PTH114 - a Path for each is slow
        way = name if is_link else name.rpartition("/")[0]
        if not way:
            return False
        if self._last_folder[:2] != (top, way):
            real = Path(os.path.realpath(f"{top}/{way}"))
            self._last_folder = top, way, not real.is_relative_to(os.path.realpath(top or "/"))
        return self._last_folder[2]

    def chunks(self, path: str) -> Chunks:
        return _chunks_at(path, from_medium=self._from_medium)


class Outline:
    """Of many paths, the little that it takes to find the packages among them."""

    def __init__(self, top: str) -> None:
        self.names: dict[str, set[str]] = {}
        self.folders: dict[str, set[str]] = {}
        self._top = top
        self._last = top

    def add(self, path: str) -> None:
        folder, _, name = path.rpartition("/")
        if folder != self._last:
            self._last = folder
            for above, inner in self._steps(folder):
                if _TELLING_FOLDER.fullmatch(inner):
                    self.names.setdefault(above, set()).add(inner)
        if MARK.fullmatch(name):
            self.names.setdefault(folder, set()).add(name)
            for above, inner in self._steps(folder):
                self.folders.setdefault(above, set()).add(inner)

    def _steps(self, folder: str) -> Iterator[tuple[str, str]]:
        while len(folder) > len(self._top):
            folder, _, name = folder.rpartition("/")
            yield folder, name


class StoredTree(Tree):
    """The objects under a prefix. One listing shows where its packages and containers are."""

    def __init__(self, top: str, listing: Iterable[tuple[str, int]] | None = None) -> None:
        """`listing` has the objects and their sizes, if the caller lists them anyway."""
        self._top = top.rstrip("/")
        self._listing = listing
        self._sizes: dict[str, int] = {}

    @property
    def containers(self) -> list[str]:
        return self._survey[1]

    def names_in(self, folder: str) -> set[str]:
        return self._survey[0].names.get(folder.rstrip("/"), set())

    def folders_in(self, folder: str) -> Iterable[str]:
        return self._survey[0].folders.get(folder.rstrip("/"), ())

    def files_under(
        self, top: str, skips: Callable[[str], bool]
    ) -> Iterator[str | tuple[str, OSError]]:
        self._sizes = sizes = {}
        try:
            for path, size in _objects(top):
                folder, slash, _ = (name := path[len(top) + 1 :]).rpartition("/")
                if name and not (slash and skips(folder)):
                    sizes[path] = size
                    yield name
        except OSError as error:
            yield "", error

    def is_folder(self, path: str) -> bool:
        """A bucket keeps no empty folder, so none can be missed."""
        return True

    def is_filled(self, folder: str) -> bool:
        return bool(self.names_in(folder) or next(_objects(folder), None))

    def size(self, path: str) -> int:
        return self._sizes[path] if path in self._sizes else storage_of(path).status(path).size

    def chunks(self, path: str) -> Chunks:
        return _chunks_at(path, from_medium=False)

    @cached_property
    def _survey(self) -> tuple[Outline, list[str]]:
        outline, containers = Outline(self._top), []
        # Whoever lists the objects themselves reports a listing that breaks off.
        with suppress(OSError):
            for path, _ in self._listing or _objects(self._top):
                if path != self._top:
                    outline.add(path)
                if is_container_name(path):
                    containers.append(path)
        return outline, containers


def tree_at(address: str, *, from_medium: bool = True) -> Tree:
    """`from_medium` is as in `ReadOptions`."""
    return StoredTree(address) if is_remote(address) else LocalTree(from_medium=from_medium)


def digests_in(chunks: Chunks, algorithms: Iterable[str]) -> dict[str, str]:
    states = {algorithm: HASHES[algorithm]() for algorithm in algorithms}
    for chunk in chunks:
        for state in states.values():
            state.update(chunk)
    return {algorithm: state.hexdigest() for algorithm, state in states.items()}


def _objects(top: str) -> Iterator[tuple[str, int]]:
    for entry in storage_of(top).listing(top):
        match entry:
            case (str(path), int(size)):
                yield path, size
            case (str(folder), None):
                yield from _objects(folder)


def _chunks_at(address: str, *, from_medium: bool) -> Chunks:
    try:
        with open_blob(address, from_medium=from_medium) as blob:
            yield from read_chunks(blob)
            blob.check_unchanged()
    except ChangedError:
        raise OSError("it changed while it was read") from None
