"""OCFL 1.0 and 1.1: objects, and the storage roots that hold them.

Not checked: times, users and messages, repeated digests or paths in an inventory, content that no
version uses, the `size` extension, the order of specification versions, empty folders, the layout.
"""

import re
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, json

from filemend._model.messages import printable
from filemend._sources.packages.package import Fault, Package, is_plain_path
from filemend._sources.packages.trees import Tree

_INVENTORY = "inventory.json"
_OBJECT_DECLARATIONS = "0=ocfl_object_1.1", "0=ocfl_object_1.0"
_ROOT_DECLARATIONS = "0=ocfl_1.1", "0=ocfl_1.0"
_SIDECARS = f"{_INVENTORY}.sha512", f"{_INVENTORY}.sha256"
# Extension 0005 keeps a version here that is newer than the object's own head.
_MUTABLE_HEAD = "extensions/0005-mutable-head/head/"
_VERSION = re.compile("v[0-9]{1,20}")
_SIDECAR = re.compile(rb"([0-9a-fA-F]+)[ \t]+inventory\.json\s*")

# Paths, by digest.
_Paths = dict[str, list[str]]


class _Version(Struct):
    state: _Paths


class _Inventory(Struct, rename="camel"):
    id: str
    digest_algorithm: Literal["sha512", "sha256"]
    head: str
    manifest: _Paths
    versions: dict[str, _Version]
    content_directory: str = "content"
    fixity: dict[str, _Paths] | None = None

    def content_of(self, version: str) -> dict[str, list[str]]:
        """The content paths of each logical path."""
        state = self.versions[version].state.items()
        return {name: self.manifest.get(digest, []) for digest, names in state for name in names}

    def continues(self, older: "_Inventory") -> bool:
        """Whether it says the same of the older one's head, in whatever algorithm."""
        ours, theirs = (one.content_of(older.head) for one in (self, older))
        return (
            (self.id, self.content_directory) == (older.id, older.content_directory)
            and ours.keys() == theirs.keys()
            and all(set(paths).issubset(ours[name]) for name, paths in theirs.items())
        )


class _Declaring(Package):
    def _read_declaration(self, names: tuple[str, ...]) -> None:
        name = self._on_disk(*names)
        data = self._contents(name)
        if data is not None and data.rstrip() != name.removeprefix("0=").encode():
            self._malformed(name, "its text is not what its name declares")


class StorageRoot(_Declaring):
    """It has no payload of its own. Its objects are found without its layout."""

    kind = "ocfl-root"

    @staticmethod
    def is_marked_by(names: set[str]) -> bool:
        return not names.isdisjoint(_ROOT_DECLARATIONS)

    def is_tag_file(self, name: str) -> bool:
        return "/" not in name or not self.may_hold_package(name)

    def may_hold_package(self, name: str) -> bool:
        return name.partition("/")[0] != "extensions"

    def _read(self) -> None:
        self._read_declaration(_ROOT_DECLARATIONS)


class OcflObject(_Declaring):
    kind = "ocfl-object"

    def __init__(self, path: str, tree: Tree | None = None) -> None:
        super().__init__(path, tree)
        self._newest: _Inventory | None = None
        self._ids_by_name: dict[str, list[str]] = {}

    @staticmethod
    def is_marked_by(names: set[str]) -> bool:
        return not names.isdisjoint(_OBJECT_DECLARATIONS) or (
            not names.isdisjoint(_SIDECARS) and any(map(_VERSION.fullmatch, names))
        )

    def is_tag_file(self, name: str) -> bool:
        if name in (_INVENTORY, *_SIDECARS, *_OBJECT_DECLARATIONS):
            return True
        self.read()
        if name.startswith(_MUTABLE_HEAD):
            name = name.removeprefix(_MUTABLE_HEAD)
        elif name.startswith(("logs/", "extensions/")):
            return name.rpartition("/")[0] != "extensions"
        else:
            version, _, name = name.partition("/")
            if not (self._newest and version in self._newest.versions):
                return False
        # Readers are to ignore a version's other folders.
        folder, is_folder, _ = name.partition("/")
        if is_folder and self._newest:
            return folder != self._newest.content_directory
        return name in (_INVENTORY, *_SIDECARS)

    def _ids(self, name: str) -> Iterable[str | None]:
        return self._ids_by_name.get(name) or [self._newest.id if self._newest else None]

    def _read(self) -> None:
        self._read_declaration(_OBJECT_DECLARATIONS)
        if not (root := self._read_inventory("")):
            return
        has_newer = _MUTABLE_HEAD + _INVENTORY in self.files
        self._newest = (has_newer and self._read_inventory(_MUTABLE_HEAD)) or root
        self._name_locations(self._newest)
        for name in self.payload:
            if self.is_tag_file(name) or f"/{root.content_directory}/" not in name:
                self._malformed(_INVENTORY, f"{name} is not in a content folder")
        folders = {name.partition("/")[0] for name in self.files}
        for version in root.versions:
            source = f"{version}/{_INVENTORY}"
            if source in self.files:
                older = self._read_inventory(f"{version}/")
                if version == root.head and self._contents(source) != self._contents(_INVENTORY):
                    self._malformed(_INVENTORY, f"it differs from {source}")
                elif older and not (older.head == version and root.continues(older)):
                    self._malformed(source, "it disagrees with the object's own inventory")
            elif any(f"{version}/{sidecar}" in self.files for sidecar in _SIDECARS):
                self.faults.append(Fault("missing", self.path_of(source), "its sidecar is there"))
            elif version not in folders and version != root.head:
                self.faults.append(Fault("missing", self.path_of(version), "a version's folder"))

    def _read_inventory(self, folder: str) -> _Inventory | None:
        source = folder + _INVENTORY
        if (data := self._contents(source)) is None:
            return None
        try:
            inventory = json.decode(data, type=_Inventory)
        except (ValueError, RecursionError) as error:
            self._malformed(source, f"it is no inventory ({error})")
            return None
        names = inventory.versions
        if inventory.head not in names or not all(map(_VERSION.fullmatch, names)):
            self._malformed(source, "its head or a version is misnamed")
            return None
        self._check_sidecar(source, data, inventory.digest_algorithm)
        self._check_versions(source, inventory)
        self._read_digests(source, inventory)
        return inventory

    def _check_sidecar(self, source: str, inventory: bytes, algorithm: str) -> None:
        sidecar = f"{source}.{algorithm}"
        if (data := self._contents(sidecar)) is None:
            return
        if found := _SIDECAR.fullmatch(data):
            self._declare(self.tag_files, sidecar, source, algorithm, found[1].decode())
            if source in self.tag_files:
                self._verify_tag_file(source, inventory)
        else:
            self._malformed(sidecar, f"it is not a digest and the name {_INVENTORY}")

    def _check_versions(self, source: str, inventory: _Inventory) -> None:
        order = sorted(inventory.versions, key=_number)
        if list(map(_number, order)) != list(range(1, len(order) + 1)):
            self._malformed(source, "its versions are not numbered from 1 without a gap")
        elif order[-1] != inventory.head:
            self._malformed(source, "its head is not its last version")
        for version in order:
            content = inventory.content_of(version)
            if not all(content.values()):
                self._malformed(source, f"{version} has a file that its manifest lacks")
            if not all(map(is_plain_path, content)):
                self._malformed(source, f"{version} has a logical path that may lead outside")

    def _read_digests(self, source: str, inventory: _Inventory) -> None:
        listed = {self._on_disk(path) for paths in inventory.manifest.values() for path in paths}
        # The root's is read first, so an older inventory can be held to it.
        versions = tuple(f"{version}/" for version in inventory.versions)
        if omitted := [one for one in self.payload.keys() - listed if one.startswith(versions)]:
            self._malformed(source, f"it omits {printable(min(omitted))}")
        blocks = (inventory.digest_algorithm, inventory.manifest), *(inventory.fixity or {}).items()
        for label, block in blocks:
            if not (algorithm := self._known(label)):
                continue
            for digest, paths in block.items():
                for name in map(self._on_disk, paths):
                    if name in listed:
                        self._declare(self.payload, source, name, algorithm, digest)
                    else:
                        self._malformed(source, f"only its fixity lists {printable(name)}")

    def _name_locations(self, inventory: _Inventory) -> None:
        """Content has the logical paths of the newest version that has it."""
        state: _Paths = {}
        for version in sorted(inventory.versions, key=_number):
            state |= inventory.versions[version].state
        for digest, paths in inventory.manifest.items():
            # Where the same bytes are stored twice, a content path usually ends in its logical one.
            by_ending = {path.split("/", 2)[-1]: path for path in paths}
            for logical in state.get(digest, ()) if paths else ():
                name = self._on_disk(by_ending.get(logical, paths[0]))
                self._ids_by_name.setdefault(name, []).append(f"{inventory.id}/{logical}")


def _number(version: str) -> int:
    return int(version[1:])
