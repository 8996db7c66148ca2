"""Which findings may be accepted. No edit of the catalog settles what a manifest contradicts."""

from collections.abc import Callable

from filemend._fixity.audit.area import Area
from filemend._fixity.audit.scope import Scope
from filemend._fixity.audit.sightings import Expected, Seen
from filemend._model.fixity import FindingKind
from filemend._model.location import LocationFilter
from filemend._sources.storage.addresses import shown
from filemend._store.sql.sql_store import SqlStore


class Acceptability:
    def __init__(self, store: SqlStore, scope: Scope, note: Callable[[str], None]) -> None:
        self._store = store
        self._scope = scope
        self._note = note
        self._last_package = "", False

    def allows(self, verdict: FindingKind, expected: Expected | None, seen: Seen | None) -> bool:
        """Asking may take a look at the disk."""
        if expected and self._must_stay(expected):
            return False
        if not seen:
            return True
        area, path = self._scope.areas[seen.area], str(seen.place.path)
        if area.is_faulty_container(expected, seen):
            return False
        if area.contradiction(seen):
            # The move of a corrupt file takes the declared bytes there, and not those seen.
            return bool(verdict == "moved" and expected and area.is_declared(path, expected.file))
        return not area.is_undeclared(path)

    def awaits_load(self, area: Area, path: str) -> bool:
        """Accepting a first package would take its files without a look at its manifests."""
        if not (folder := area.unloaded_package_at(path)):
            return False
        if self._last_package[0] != folder:
            # One that has locations was loaded as a plain folder on purpose.
            is_new = not self._store.locations.count(LocationFilter(folder), limit=1)
            self._last_package = folder, is_new
            if is_new:
                self._note(f"{shown(folder)} is a new package, so take it in with `filemend load`.")
        return self._last_package[1]

    def _must_stay(self, expected: Expected) -> bool:
        area, path = self._scope.areas[expected.area], expected.path
        return area.is_declared(path, expected.file) or area.is_tag_of_faulty_package(path)
