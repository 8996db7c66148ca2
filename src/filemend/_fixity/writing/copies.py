"""Reads a file's bytes from one of its locations, and trusts nothing but their digests."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

from filemend._fixity.writing.bounds import Bounds, OfflineError
from filemend._fixity.writing.descriptors import LeftAloneError
from filemend._model.digests import ALGORITHMS
from filemend._model.file import File, known_size
from filemend._model.location import Location
from filemend._model.observation import FormName
from filemend._sources.blobs import Blob, Chunks, drain, read_chunks
from filemend._sources.damage import ChangedError, DamageError, cause_of
from filemend._sources.hashing import Hasher
from filemend._sources.packages.members import member_chunks
from filemend._sources.packages.names import is_container_name
from filemend._sources.storage.addresses import is_remote, open_blob
from filemend._sources.storage.medium import MediumBlob
from filemend._sources.warc.archive import body_at
from filemend._store.records import StoredLocation

_FORMS: tuple[FormName, ...] = "decoded", "dechunked", "stored"


class BadCopyError(Exception):
    """Says, as a clause, why a copy is of no use."""


class WrongBytesError(BadCopyError):
    """They were read, and are not the file's."""

    def __init__(self) -> None:
        super().__init__("its bytes are wrong")


class Holder(Protocol):
    """What lies where a file is to be written."""

    def holds(self, file: File) -> bool: ...


class Copy(NamedTuple):
    # Of the local file or archive that holds it. The path has no links.
    path: Path | None
    descriptor: int | None
    # Gives the bytes from their start, and then raises BadCopyError if they are wrong.
    read: Callable[[], Chunks]
    status_at_first: os.stat_result | None

    def status(self) -> os.stat_result | None:
        return None if self.descriptor is None else os.fstat(self.descriptor)

    def verify(self) -> Path | None:
        """Gives its path."""
        drain(self.read())
        return self.path


@contextmanager
def opened_copy(file: File, location: StoredLocation, bounds: Bounds) -> Iterator[Copy]:
    """Raises BadCopyError, from an OfflineError if that is why. The caller's errors pass."""
    with ExitStack() as stack:
        real, descriptor = None, None
        with as_bad_copy():
            if is_remote(str(location.path)):
                bounds.admit(location)
            else:
                with bounds.entered(location) as (top, real):
                    descriptor = stack.enter_context(top.opened(real))
        yield stack.enter_context(admitted_copy(file, location, real, descriptor))


@contextmanager
def admitted_copy(
    file: File, location: Location, real: Path | None, descriptor: int | None
) -> Iterator[Copy]:
    """An open file, or else an object, that the bounds have admitted. Any thread may call it."""
    with ExitStack() as stack:
        status = None
        with as_bad_copy():
            if descriptor is None:
                blob: Blob = stack.enter_context(open_blob(str(location.path)))
            else:
                blob, status = on_medium(descriptor), os.fstat(descriptor)
            read = (
                (lambda: verified(file, read_chunks(blob)))
                if location.offset is None
                else _record_reader(
                    file, blob, location.offset, location.member, str(location.path)
                )
            )
        yield Copy(real, descriptor, read, status)


def digests_by_name(file: File) -> dict[str, str]:
    return {name: one for name in ALGORITHMS if (one := getattr(file, name))}


def by_sha256(file: File) -> File:
    """Where one digest will do. With MD5 beside it, a reading takes twice as long."""
    return File(ident="", size=file.size, sha256=file.sha256) if file.sha256 else file


def verified(file: File, chunks: Chunks) -> Chunks:
    """The same chunks, checked against the size and every digest that the file has."""
    held = digests_by_name(file)
    hasher, size = Hasher(tuple(held)), known_size(file)
    with as_bad_copy():
        for chunk in hasher.tee(chunks):
            if size is not None and hasher.size > size:
                raise WrongBytesError
            yield chunk
    if not held or hasher.hexdigests() != held or size not in (None, hasher.size):
        raise WrongBytesError


def is_right(file: File, chunks: Chunks) -> bool:
    try:
        drain(verified(file, chunks))
    except WrongBytesError:
        return False
    return True


def holds(descriptor: int, file: File) -> bool:
    try:
        return is_right(file, read_chunks(on_medium(descriptor)))
    except BadCopyError as error:
        raise OSError(str(error)) from None


def on_medium(descriptor: int) -> Blob:
    """What a repair reads counts as a check, so no cache may answer."""
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        raise OSError("it is not a regular file")
    return MediumBlob(descriptor, status.st_size)


def _record_reader(
    file: File, blob: Blob, offset: int, member: str | None, path: str
) -> Callable[[], Chunks]:
    """A catalog may hold a body as it was sent, or decoded."""
    if member and not offset and is_container_name(path):
        return lambda: verified(file, member_chunks(blob, member))

    def body(form: FormName) -> Chunks:
        yield from body_at(blob, offset, member, form)

    right = next((form for form in _FORMS if is_right(file, body(form))), None)
    if right is None:
        raise WrongBytesError
    return lambda: verified(file, body(right))


@contextmanager
def as_bad_copy() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise BadCopyError("it is missing") from None
    except OSError as error:
        raise BadCopyError(f"it cannot be read ({cause_of(error)})") from None
    except OfflineError as error:
        raise BadCopyError(f"the volume {error.volume.name} is offline") from error
    except (DamageError, LeftAloneError) as error:
        raise BadCopyError(str(error)) from None
    except ChangedError:
        raise BadCopyError("it changed while it was read") from None
