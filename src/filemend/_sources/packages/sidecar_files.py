"""What the sidecars in a folder or a bucket declare of the files beside them."""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import BinaryIO, cast

from filemend._formats.sidecars import read_sidecar, sidecar_name
from filemend._model.digests import ALGORITHMS, Digest
from filemend._sources.blobs import BlobFile
from filemend._sources.damage import ChangedError
from filemend._sources.storage.addresses import is_remote, open_blob, shown


def declaration_in(sidecar: str) -> tuple[str, Digest] | None:
    """The path of its target, and the digest. One that cannot be read declares nothing."""
    if sidecar_name(sidecar):
        with suppress(OSError, ChangedError), open_blob(sidecar) as blob:
            if found := read_sidecar(sidecar, cast(BinaryIO, BlobFile(blob))):
                return f"{sidecar.rpartition('/')[0]}/{found.target}", found.digest
    return None


def is_declared_beside(path: str, digests: Iterable[str]) -> bool:
    """Whether a sidecar says that the path is to hold these bytes."""
    return not {one.hex for one in _digests_beside(path)}.isdisjoint(digests)


def declared_beside(path: str) -> dict[str, str]:
    """By algorithm. Only for a local file, as each name that an object's may have is a request."""
    return {} if is_remote(path) else {one.algorithm: one.hex for one in _digests_beside(path)}


def disagreement_of(sidecar: str) -> str | None:
    """How the file that it is for differs from what it declares. It reads that file."""
    if not (declaration := declaration_in(sidecar)):
        return None
    path, declared = declaration
    found = digests_at(path, [declared.algorithm]).get(declared.algorithm, declared.hex)
    return None if found == declared.hex else f"{shown(path)} has {contradiction(found, declared)}"


def digests_at(path: str, algorithms: Iterable[str]) -> dict[str, str]:
    """Empty if it cannot be read, which its own check reports."""
    from filemend._sources.packages.trees import tree_at

    with suppress(OSError):
        return tree_at(path).digests(path, list(algorithms))
    return {}


def _digests_beside(path: str) -> list[Digest]:
    return [digest for _, digest in filter(None, map(declaration_in, sidecars_of(path)))]


def sidecars_of(path: str) -> list[str]:
    """The paths of those that have a usual name."""
    if not (is_remote(path) or os.access(path.rpartition("/")[0] or "/", os.F_OK)):
        return []  # As for each file of a folder that has moved.
    sidecars = (f"{path}.{one}" for name in ALGORITHMS for one in (name, name.upper()))
    # Nearly all are absent, and failing to open them would slow an audit of many moved files.
    return [one for one in sidecars if is_remote(one) or os.access(one, os.F_OK)]


def contradiction(found: str, declared: Digest) -> str:
    return f"{declared.algorithm} {found} on disk, but its sidecar declares {declared.hex}"
