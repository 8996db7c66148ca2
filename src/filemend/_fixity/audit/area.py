"""The part of one volume that an audit covers, and the rules that hold for its paths."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import asdict, replace

from filemend._engine.work_folders import OwnFiles
from filemend._fixity.audit.sightings import Expected, Seen
from filemend._model.credentials import without_credentials
from filemend._model.digests import ALGORITHMS
from filemend._model.file import File
from filemend._model.location import (
    PLAIN_FOLDER,
    Root,
    folders_above,
    is_under,
    normal_form,
    rebased,
)
from filemend._model.observation import Observation
from filemend._rules.exclusions import is_excluded
from filemend._rules.location_rules import was_seen_right
from filemend._rules.observation_rules import digests_of
from filemend._rules.urls import WEB_SCHEMES
from filemend._sources.packages.names import is_container_name
from filemend._sources.storage.addresses import is_remote, shown
from filemend._store.records import StoredVolume

if TYPE_CHECKING:
    from filemend._sources.packages.discovery import Packages
    from filemend._sources.packages.package import Package


class Folders:
    """Some folders, to ask whether a path is one of them or lies in one, in either Unicode form."""

    def __init__(self, paths: Iterable[str] = ()) -> None:
        self.paths = tuple(paths)
        self._prefixes = tuple(normal_form(path) + "/" for path in self.paths)

    def hold(self, path: str) -> bool:
        return bool(self._prefixes) and (normal_form(path) + "/").startswith(self._prefixes)


class Holding(NamedTuple):
    """The locations that a volume lists under one path, and where the audit looks for them."""

    volume: StoredVolume
    listed: str
    # Another than `listed` only by `--root`.
    path: str
    # What `--root` leads elsewhere.
    moved_away: Folders

    @property
    def is_in_place(self) -> bool:
        return self.listed == self.path

    def lists(self, listed: str) -> bool:
        return is_under(listed, self.listed) and not self.moved_away.hold(listed)

    def now_at(self, listed: str) -> str:
        return listed if self.is_in_place else rebased(listed, self.listed, self.path)

    def listed_at(self, path: str) -> str:
        return path if self.is_in_place else rebased(path, self.path, self.listed)


@dataclass(eq=False)
class Area:
    number: int
    # The one that is on the disk here, or none.
    volume: StoredVolume
    # A folder or a file, without a slash at its end, and what opens it.
    path: str
    address: str
    # The source that it is part of, and the patterns of `--exclude`, which start there.
    source: str
    exclude: tuple[str, ...]
    own_files: OwnFiles
    # Where a file that no location lists is `new`.
    searched: Folders = field(default_factory=Folders)
    # The folders within it that are not its own: other volumes, and what a mount hides.
    holes: Folders = field(default_factory=Folders)
    # The first is its volume's own.
    holdings: list[Holding] = field(default_factory=list)
    _roots: dict[str, tuple[Root, "Packages | None"]] = field(default_factory=dict)
    _last_asked: tuple[str, bool] = "", False
    _last_opened: tuple[str, bool] = "", False
    _last_compared: tuple[Seen | None, str | None] = None, None
    _unloaded: dict[str, "Packages"] = field(default_factory=dict)

    def add_root(self, root: Root) -> None:
        packages = None
        if root.kind != PLAIN_FOLDER:
            # Most catalogs have no package, and their audits start sooner without this.
            from filemend._sources.packages.discovery import Packages

            packages = Packages(root)
        self._roots[normal_form(root.path)] = root, packages

    @property
    def is_own_place(self) -> bool:
        """Whether it is part of a volume, and not where `--root` leads."""
        return bool(self.volume.id) and all(one.is_in_place for one in self.holdings)

    def covers(self, path: str) -> bool:
        return is_under(path, self.path) and not self.holes.hold(path)

    def holdings_at(self, path: str) -> Iterator[tuple[Holding, str]]:
        """Each that may list the path, with the path as it would list it."""
        for holding in self.holdings:
            if is_under(path, holding.path):
                listed = holding.listed_at(path)
                if not holding.moved_away.hold(listed):
                    yield holding, listed

    def address_for(self, path: str) -> str:
        """What opens the path: for a web server, the source with its password."""
        return self.address if path == self.path and path.startswith(WEB_SCHEMES) else path

    def root_at(self, path: str) -> Root | None:
        """The deepest loaded folder that holds the path."""
        return self._rules_at(path)[0]

    def is_excluded(self, path: str) -> bool:
        """By this audit's own patterns. Those of a load only keep files from being `new`."""
        return is_excluded(path, self.source, self.exclude)

    def is_left_out(self, path: str) -> bool:
        """By this audit's patterns or the load's, as the catalog's own, or as another volume's."""
        root = self.root_at(path) if self._has_patterns else None
        if root and is_excluded(path, root.path, root.exclude):
            return True
        return self.is_excluded(path) or self.holes.hold(path) or self.is_own_file(path)

    def is_own_file(self, path: str) -> bool:
        return self.may_have_own_files and self.own_files.include(shown(path))

    @cached_property
    def may_have_own_files(self) -> bool:
        return self.own_files.may_lie_under(shown(self.path.rpartition("/")[0]))

    # Bags and OCFL objects

    @cached_property
    def has_packages(self) -> bool:
        return any(packages for _, packages in self._roots.values())

    def packages(self) -> Iterator["Package"]:
        """Those that it covers whole."""
        roots = (root.path for root, _ in self._roots.values() if self.covers(root.path))
        for top in dict.fromkeys([self.path or "/", *roots]) if self.has_packages else ():
            packages = self._rules_at(top)[1]
            if packages and (is_remote(top) or Path(top).is_dir()) and not self.is_left_out(top):
                found = packages.under(top, self.is_left_out)
                yield from (one for one in found if self._rules_at(one.path)[1] is packages)

    def package_holding(self, path: str) -> "Package | None":
        packages = self._rules_at(path)[1] if self.has_packages else None
        return packages.holding(path) if packages else None

    def package_at(self, path: str) -> "Package | None":
        """That of a fault, whose path may be the package's own."""
        return self.package_holding(path) or self.package_holding(f"{path}/")

    def is_unfetched(self, path: str) -> bool:
        """Whether it is absent, and its bag lets it be."""
        if not (package := self.package_holding(path)):
            return False
        package.read()
        name = package.name_of(path)
        return name in package.optional and name not in package.files

    def lacks_tag_files(self, package: "Package", lists: "Callable[[Area, str], bool]") -> bool:
        """Whether the catalog lists only its payload, as after a load of a mere manifest."""
        if self._last_asked[0] != package.path:
            package.read()
            tag_files, payload = (
                (lists(self, package.path_of(name)) for name in names)
                for names in (package.tag_names(), package.payload)
            )
            is_loaded = any(payload) or not (package.payload or package.faults)
            self._last_asked = package.path, is_loaded and not any(tag_files)
        return self._last_asked[1]

    def is_tag_file_to_come(self, path: str, lists: "Callable[[Area, str], bool]") -> bool:
        """Whether it is not `new`, as the next load will add it with all the others."""
        return self._ask(
            path,
            lambda one: one.is_tag_file(one.name_of(path)) and self.lacks_tag_files(one, lists),
        )

    def leaves_package(self, path: str) -> bool:
        return self._ask(path, lambda package: package.leads_outside(package.name_of(path)))

    def is_declared(self, path: str, file: File | Observation) -> bool:
        """Whether a manifest or a sidecar says that the file belongs there: no change is meant."""
        if package := self.package_holding(path):
            return package.declares(path, digests_of(file))
        return self._has_sidecar_for(path, file)

    def is_newly_declared(self, expected: Expected, found: Observation) -> bool:
        """Whether the catalog has only the word of a sidecar, which has since been put right."""
        is_mere_word = expected.file.size is None and not was_seen_right(expected.location)
        return is_mere_word and self._has_sidecar_for(expected.path, found)

    def is_tag_of_faulty_package(self, path: str) -> bool:
        def question(package: "Package") -> bool:
            package.read()
            name = package.name_of(path)
            return (
                name not in package.payload
                and package.is_tag_file(name)
                and bool(package.faults and package.files)
            )

        return self._ask(path, question)

    def is_faulty_container(self, expected: Expected | None, seen: Seen) -> bool:
        """Whether other bytes than the catalog's were seen, which hold a package with faults."""
        path = str(seen.place.path)
        if seen.place.offset is not None or not is_container_name(path):
            return False
        if (expected and expected.path != path) or not digests_of(seen.observation):
            return False
        from filemend._sources.packages.containers import has_faults

        if self._last_opened[0] != path:
            self._last_opened = path, has_faults(path, self.is_left_out)
        return self._last_opened[1]

    def as_declared(self, path: str, file: File) -> File:
        """The file without the digests that only another package vouches for.

        Until its bytes have been read, it has whatever any package declares, rightly or not.
        """
        package = self.package_holding(path) if file.size is None else None
        if not (package and package.declares(path, digests_of(file))):
            return file
        declared = package.declared(package.name_of(path))
        return replace(file, **{n: None for n in ALGORITHMS if getattr(file, n) != declared.get(n)})

    def declared_at(self, path: str) -> dict[str, str]:
        """The digests that a manifest or a sidecar gives for the path, by their algorithms."""
        if package := self.package_holding(path):
            return package.declared(package.name_of(path))
        from filemend._sources.packages.sidecar_files import declared_beside

        return declared_beside(path) if self.root_at(path) else {}

    def contradiction(self, seen: Seen) -> str | None:
        """How the bytes of a plain file differ from what is declared there, if they were read."""
        path, found = str(seen.place.path), asdict(seen.observation)
        if seen.place.offset is not None or not digests_of(seen.observation):
            return None
        if self._last_compared[0] is not seen:
            declared, reason = self.declared_at(path), None
            if declared and not self.leaves_package(path):
                from filemend._sources.packages.package import difference
                from filemend._sources.packages.sidecar_files import digests_at

                if lacking := [name for name in declared if not found.get(name)]:
                    found |= digests_at(path, lacking)
                reason = difference(found, declared)
            self._last_compared = seen, reason
        return self._last_compared[1]

    def unloaded_package_at(self, path: str) -> "Package | None":
        """One that holds the path, where none was when that was loaded."""
        root = self.root_at(path)
        if not root or root.kind != PLAIN_FOLDER or is_remote(path):
            return None
        if root.path not in self._unloaded:
            from filemend._sources.packages.discovery import Packages

            self._unloaded[root.path] = Packages(root)
        return self._unloaded[root.path].holding(path)

    def is_undeclared(self, path: str) -> bool:
        """Whether it lies in a package whose manifests do not list it."""
        return self._ask(path, lambda package: package.omits(path))

    @cached_property
    def _has_patterns(self) -> bool:
        return any(root.exclude for root, _ in self._roots.values())

    def _has_sidecar_for(self, path: str, values: File | Observation) -> bool:
        from filemend._sources.packages.sidecar_files import is_declared_beside

        return bool(self.root_at(path)) and is_declared_beside(path, digests_of(values))

    def _ask(self, path: str, question: Callable[["Package"], bool]) -> bool:
        package = self.package_holding(path)
        return bool(package and question(package))

    def _rules_at(self, path: str) -> "tuple[Root | None, Packages | None]":
        name, roots = normal_form(path), self._roots
        if len(roots) == 1:
            # It spares a deep tree the climb from each of its paths.
            ((top, rules),) = roots.items()
            return rules if f"{name}/".startswith(f"{top}/") else (None, None)
        above = (roots[one] for one in folders_above(f"{name}/") if one in roots)
        return next(above, (None, None)) if roots else (None, None)


def path_at(address: str) -> str:
    """As a location has it."""
    return without_credentials(address) if address.startswith(WEB_SCHEMES) else address
