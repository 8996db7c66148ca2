"""Which findings may be accepted. No edit of the catalog settles what a manifest contradicts."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filemend._fixity.audit.area import Area
from filemend._fixity.audit.scope import Scope
from filemend._fixity.audit.sightings import Expected, Seen
from filemend._model.fixity import FindingKind
from filemend._sources.storage.addresses import shown
from filemend._store.sql.sql_store import SqlStore

if TYPE_CHECKING:
    from filemend._sources.packages.package import Package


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
        if not (package := area.unloaded_package_at(path)):
            return False
        if self._last_package[0] != package.path:
            self._last_package = package.path, not self._is_plain_on_purpose(package)
            if self._last_package[1]:
                folder = shown(package.path)
                self._note(f"{folder} is a new package, so take it in with `filemend load`.")
        return self._last_package[1]

    def _is_plain_on_purpose(self, package: "Package") -> bool:
        """Then the catalog lists what makes it a package."""
        at = self._store.locations.at
        with suppress(OSError):
            entries = Path(package.path).iterdir()
            return package.is_marked_by(
                {one.name for one in entries if one.is_dir() or at(str(one))}
            )
        return False

    def _must_stay(self, expected: Expected) -> bool:
        area, path = self._scope.areas[expected.area], expected.path
        return area.is_declared(path, expected.file) or area.is_tag_of_faulty_package(path)
