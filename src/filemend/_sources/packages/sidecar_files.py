"""What the sidecars in a folder or a bucket declare of the files beside them."""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import BinaryIO, cast

from filemend._formats.sidecars import read_sidecar, sidecar_name
from filemend._model.digests import ALGORITHMS, Digest
from filemend._sources.blobs import BlobFile
from filemend._sources.damage import ChangedError
from filemend._sources.storage.addresses import is_remote, open_blob


def declaration_in(sidecar: str) -> tuple[str, Digest] | None:
    """The path of its target, and the digest. One that cannot be read declares nothing."""
    if sidecar_name(sidecar):
        with suppress(OSError, ChangedError), open_blob(sidecar) as blob:
            if found := read_sidecar(sidecar, cast(BinaryIO, BlobFile(blob))):
                return f"{sidecar.rpartition('/')[0]}/{found.target}", found.digest
    return None


def is_declared_beside(path: str, digests: Iterable[str]) -> bool:
    """Whether a sidecar says that the path is to hold these bytes."""
    return not {one.hex for one in declared_beside(path)}.isdisjoint(digests)


def declared_beside(path: str) -> list[Digest]:
    """By the sidecars with a usual name."""
    if not (is_remote(path) or os.access(path.rpartition("/")[0] or "/", os.F_OK)):
        return []  # As for each file of a folder that has moved.
    sidecars = (f"{path}.{one}" for name in ALGORITHMS for one in (name, name.upper()))
    # Nearly all are absent, and failing to open them would slow an audit of many moved files.
    there = (one for one in sidecars if is_remote(one) or os.access(one, os.F_OK))
    return [digest for _, digest in filter(None, map(declaration_in, there))]


def contradiction(found: str, declared: Digest) -> str:
    return f"{declared.algorithm} {found} on disk, but its sidecar declares {declared.hex}"
