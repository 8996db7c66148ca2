"""The files that a job may change."""

from filemend._model.file import File
from filemend._model.selection import Selection, has_key


class Scope:
    """A selection that can be asked about one file, even if it names its files by key."""

    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        self._keys = None if selection.keys is None else frozenset(selection.keys)

    def __contains__(self, file: File) -> bool:
        return self.selection.matches(file) and (self._keys is None or has_key(file, self._keys))
