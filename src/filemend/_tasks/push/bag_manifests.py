"""Gives a bag another manifest, and brings its tag manifests into step."""

import os
from collections.abc import Container, Generator, Iterable, Iterator
from pathlib import Path

from msgspec import Struct, msgpack
from msgspec.structs import asdict, replace

from filemend._model.digests import ALGORITHMS
from filemend._model.errors import UsageError
from filemend._model.file import File
from filemend._model.job import Write
from filemend._model.location import LocationFilter, Root
from filemend._model.messages import Progress, Watcher, printable
from filemend._model.outcomes import COMPLETE, REFUSED
from filemend._model.selection import Selection
from filemend._sources.packages.bags import Bag
from filemend._sources.packages.discovery import Packages
from filemend._sources.packages.package import (
    Declared,
    Fault,
    algorithm_named,
    difference,
    digest_of,
)
from filemend._store.records import StoredVolume
from filemend._store.sql.sql_store import SqlStore
from filemend._system.filesystem import atomic_write, partial_path, sync, wrap_os_errors
from filemend._tasks.push.target import RefusedError, Target, Unwritten, WriteResult
from filemend._tasks.push.volume_guard import VolumeGuard
from filemend._tasks.push.written_files import WrittenFile, read_back

_ALGORITHMS = "md5", "sha1", "sha224", "sha256", "sha384", "sha512"
# What a new tag manifest lists, besides the manifests and all that the others list.
_USUAL_TAG_FILES = {"bagit.txt", "bag-info.txt", "package-info.txt", "fetch.txt"}


class _TagFiles(Struct, frozen=True):
    # The bytes of those that a write changes. None for one that is absent.
    changing: dict[str, bytes | None]
    # The SHA-256s of its other manifests and tag manifests, on which the write rests.
    basis: dict[str, str]
    # The id of the bag's volume, if it has one, and the bag's path from that volume's address.
    volume: int = 0
    inside: bytes = b""


class BagTarget(Target):
    name = "bag"

    @classmethod
    def takes(cls, source: str) -> bool:
        return source.startswith("/") and any(_bags_in(source))

    def check(self, source: str, digests: tuple[str, ...]) -> None:
        if not digests or not all(algorithm_named(one) in _ALGORITHMS for one in digests):
            raise UsageError(f"To push to a bag, give --digest one of {', '.join(_ALGORITHMS)}.")

    def plan(
        self,
        store: SqlStore,
        source: str,
        selection: Selection,
        digests: tuple[str, ...],
        watch: Watcher,
    ) -> Generator[Write | Unwritten]:
        algorithms = sorted(set(filter(None, map(algorithm_named, digests))))
        guard = VolumeGuard(store)
        for bag in _bags_in(source):
            volume = guard.volume(guard.holder(bag.path))
            if reason := guard.why_offline(volume.id, bag.path, looks_again=True):
                yield Unwritten(bag.path, REFUSED, reason)
                continue
            files, is_selected = _cataloged(store, bag, volume.id, selection)
            if (inner := guard.holder(bag.path_of("data"))) != volume.id:
                payload, has_match = _cataloged(store, bag, inner, selection)
                files, is_selected = files | payload, is_selected or has_match
            if files and not is_selected:
                continue
            try:
                yield _upgrade(bag, volume, algorithms, files, watch) or Unwritten(
                    bag.path, COMPLETE
                )
            except RefusedError as refusal:
                yield Unwritten(bag.path, REFUSED, str(refusal))

    def describe(self, write: Write) -> str:
        old, new = (msgpack.decode(one, type=_TagFiles) for one in (write.before, write.after))
        verbs = {(False, True): "add", (True, True): "rewrite", (True, False): "remove"}
        return ", ".join(
            f"{verbs[old.changing[name] is not None, data is not None]} {name}"
            for name, data in new.changing.items()
        )

    def files_in(self, write: Write, store: SqlStore) -> Iterator[WrittenFile]:
        state, bag = msgpack.decode(write.after, type=_TagFiles), Bag(write.path)
        # If the catalog lacks its tag files, a few of them would make the rest `new`.
        if store.locations.at(bag.path_of("bagit.txt"), state.volume):
            for name, data in state.changing.items():
                path = bag.path_of(name)
                if data is None:
                    yield WrittenFile(path, state.volume, None)
                elif file := read_back(store, state.volume, path, digest_of(data, "sha256")):
                    yield file

    def followed(self, write: Write, job: int, guard: VolumeGuard) -> Write | None:
        state = msgpack.decode(write.after, type=_TagFiles)
        if not state.volume:
            return super().followed(write, job, guard)
        path = guard.volume(state.volume).address + os.fsdecode(state.inside)
        guard.require_online(state.volume, path)
        return replace(write, path=path)

    def write(self, write: Write, guard: VolumeGuard) -> WriteResult:
        old, new = (msgpack.decode(one, type=_TagFiles) for one in (write.before, write.after))
        bag, volume = Bag(write.path), new.volume or guard.holder(write.path)
        guard.require_online(volume, bag.path)
        present = {name: _bytes_of(bag, name) for name in new.changing}
        for name, _ in sorted(_other_manifests(bag, present).items() ^ new.basis.items()):
            raise RefusedError(f"{name} has changed since")
        for name, data in present.items():
            if data not in (old.changing[name], new.changing[name]):
                raise RefusedError(f"{name} has changed since")
        # A new manifest tells what the old ones do, so it is for the same readers.
        manifests = (name for name in sorted(new.basis) if name.startswith("manifest-"))
        like = Path(bag.path_of(next(manifests, "bagit.txt")))
        is_undo = None in new.changing.values()
        # A manifest is there before any tag manifest lists it, and until none does.
        for name in sorted(present, key=lambda one: one.startswith("tag") != is_undo):
            guard.require_online(volume, bag.path)
            if present[name] != new.changing[name]:
                _put(Path(bag.path_of(name)), new.changing[name], like)
            with wrap_os_errors(f"tidy {printable(bag.path)}"):
                partial_path(Path(bag.path_of(name))).unlink(missing_ok=True)
        return WriteResult(write.after, has_written=present != new.changing)


def _bags_in(source: str) -> Iterable[Bag]:
    packages = Packages(Root(source)).under(source, lambda path: False)
    return (one for one in packages if isinstance(one, Bag))


def _cataloged(
    store: SqlStore, bag: Bag, volume: int, selection: Selection
) -> tuple[dict[str, File], bool]:
    """The catalog's file for each name in the bag, and whether any of them is selected."""
    files: dict[str, File] = {}
    is_selected = False
    with store.reading():
        for locations in store.locations.select(LocationFilter(bag.path, volume=volume or None)):
            positions = sorted({one.file for one in locations})
            held = {file.position: file for file in store.files.at(positions).records()}
            for one in locations:
                if one.offset is None and one.file in held:
                    files[bag.name_of(str(one.path))] = held[one.file]
            located = sorted({one.file for one in selection.locations_among(locations)})
            is_selected |= bool(store.files.matching(selection, located))
    return files, is_selected


def _upgrade(
    bag: Bag, volume: StoredVolume, algorithms: list[str], files: dict[str, File], watch: Watcher
) -> Write | None:
    """None if the bag has it all. One that an interrupted write has left gets the rest."""
    _require_sound(bag, files)
    lacking = [one for one in algorithms if one not in bag.manifests.values()]
    basis = _other_manifests(bag, ())
    wanted = [name for name, algorithm in bag.manifests.items() if algorithm in algorithms]
    is_tagged = set(algorithms).issubset(bag.tag_manifests.values()) and all(
        bag.tag_files.get(name, {}).keys() >= set(bag.tag_manifests.values()) for name in wanted
    )
    for name, declared in bag.payload.items():
        if partial := set(algorithms).difference(lacking, declared):
            raise RefusedError(f"its {min(partial)} manifest omits {name}")
    unrecorded = _unrecorded(bag, algorithms, files)
    if is_tagged and not (lacking or unrecorded):
        return None
    verified = _verified(bag, algorithms, files, watch)
    after = {
        f"manifest-{one}.txt": _extended(bag, b"", {name: verified[name][one] for name in verified})
        for one in lacking
    }
    after |= _tag_manifests(bag, algorithms, after, wanted)
    after = unrecorded | after
    before = {name: _bytes_of(bag, name) for name in after}
    basis = {name: digest for name, digest in basis.items() if name not in after}
    inside = "".join(f"/{name}" for name in bag.path.split("/")[volume.address.count("/") + 1 :])
    home = volume.id, os.fsencode(inside)
    states = _TagFiles(before, basis, *home), _TagFiles(dict(after), basis, *home)
    return Write(BagTarget.name, bag.path, *map(msgpack.encode, states))


def _require_sound(bag: Bag, files: dict[str, File]) -> None:
    """As far as that shows without reading the payload."""
    if outer := Packages(Root("/")).holding(os.path.realpath(bag.path)):
        raise RefusedError(f"it is part of {outer.path}")
    bag.read()
    for fault in bag.faults:
        raise RefusedError(str(fault))
    if bag.payload and not files:
        raise RefusedError("the catalog does not have it; load it first")
    for name in bag.unlisted_names():
        raise RefusedError(f"no manifest lists {name}")
    for name in sorted(bag.tag_manifests.keys() & bag.tag_files.keys()):
        raise RefusedError(f"a tag manifest lists {name}, which therefore cannot change")


def _unrecorded(bag: Bag, algorithms: list[str], files: dict[str, File]) -> dict[str, bytes]:
    """What an interrupted push has written. No other change of a tag file may become the rule."""
    if "bagit.txt" not in files:
        return {}
    ours = [f"{tag}manifest-{one}.txt" for one in algorithms for tag in ("", "tag")]
    found = {name: _bytes_of(bag, name) for name in ours if name not in files}
    for name in filter(bag.is_tag_file, files):
        held: Declared = {one: hex for one in ALGORITHMS if (hex := getattr(files[name], one))}
        if isinstance(bag.verify(name, held), Fault):
            found[name] = data = _bytes_of(bag, name) if name in bag.tag_manifests else None
            start = (data or b"")[: files[name].size]
            if not data or any(digest_of(start, one) != digest for one, digest in held.items()):
                raise RefusedError(f"{name} is not the file that the catalog has there")
    return {name: data for name, data in found.items() if data is not None}


def _verified(
    bag: Bag, algorithms: list[str], files: dict[str, File], watch: Watcher
) -> dict[str, Declared]:
    """The new digests come from the same read that verifies the old."""
    if not os.access(bag.path, os.W_OK):
        raise RefusedError("its folder is not writable")
    verified: dict[str, Declared] = {}
    for name, declared in sorted(bag.payload.items()):
        watch(Progress(phase="verifying payload", done=len(verified)))
        verified[name] = _digests(bag, name, declared, algorithms)
        if name in files and difference(asdict(files[name]), verified[name]):
            raise RefusedError(f"{name} is not the file that the catalog has there")
    if fault := bag.total_fault():
        raise RefusedError(str(fault))
    return verified


def _tag_manifests(
    bag: Bag, algorithms: list[str], new: dict[str, bytes], wanted: list[str]
) -> dict[str, bytes]:
    """Those that change. The old ones keep their lines, and gain those of the wanted manifests."""
    lacking = set(algorithms).difference(bag.tag_manifests.values())
    every = bag.tag_manifests | {f"tagmanifest-{one}.txt": one for one in sorted(lacking)}
    listed = {*bag.tag_files, *bag.manifests, *(_USUAL_TAG_FILES & bag.files)}
    changed = {}
    for source, algorithm in every.items():
        digests = {name: digest_of(data, algorithm) for name, data in new.items()}
        for name in listed if algorithm in lacking else wanted:
            if algorithm not in (declared := bag.tag_files.get(name, {})):
                digests[name] = _digests(bag, name, declared, [algorithm])[algorithm]
        if digests:
            changed[source] = _extended(bag, _bytes_of(bag, source) or b"", digests)
    return changed


def _digests(bag: Bag, name: str, declared: Declared, algorithms: list[str]) -> Declared:
    found = bag.verify(name, declared, also=algorithms)
    if isinstance(found, Fault):
        raise RefusedError(str(found))
    return found


def _extended(bag: Bag, manifest: bytes, digests: dict[str, str]) -> bytes:
    """Names are spelled as the bag's own manifests do, so whatever read those reads this."""
    text = manifest.decode(bag.encoding, "surrogateescape")
    line_break = "\r\n" if "\r\n" in text else "\n"
    if text and not text.endswith(("\r", "\n")):
        text += line_break
    for name in sorted(digests):
        text += f"{digests[name]}  {bag.spellings.get(name, name)}{line_break}"
    return text.encode(bag.encoding, "surrogateescape")


def _other_manifests(bag: Bag, changing: Container[str]) -> dict[str, str]:
    names = (path.name for path in Path(bag.path).glob("*manifest-*.txt"))
    others = (name for name in names if name not in changing)
    return {name: digest_of(_bytes_of(bag, name) or b"", "sha256") for name in others}


def _bytes_of(bag: Bag, name: str) -> bytes | None:
    """None for a tag file that is absent."""
    path = Path(bag.path_of(name))
    if path.is_symlink() or (path.exists() and not path.is_file()):
        raise RefusedError(f"{name} is not a regular file")
    with wrap_os_errors(f"read {printable(str(path))}"):
        return path.read_bytes() if path.exists() else None


def _put(path: Path, data: bytes | None, like: Path) -> None:
    if data is not None:
        with atomic_write(path, like) as stream:
            stream.write(data)
        return
    with wrap_os_errors(f"remove {printable(str(path))}"):
        path.unlink()
        sync(path.parent)
