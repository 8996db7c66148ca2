"""Values by folder, to be found by any path within their folders."""

from collections.abc import Iterator, Mapping
from typing import Generic, TypeVar

from filemend._model.location import folders_above

T = TypeVar("T")


class FolderMap(Generic[T]):
    def __init__(self, by_folder: Mapping[str, T]) -> None:
        """The root of the disk is the empty name."""
        self._by_folder = by_folder
        self._longest = max(map(len, by_folder), default=0)

    def holders(self, path: str) -> Iterator[T]:
        """Of the folders at or above it, the deepest first. Its own depth costs nothing."""
        for folder in folders_above(f"{path}/"[: self._longest + 1]):
            if folder in self._by_folder:
                yield self._by_folder[folder]

    def deepest(self, path: str) -> T | None:
        return next(self.holders(path), None)
