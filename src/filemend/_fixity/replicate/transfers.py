"""One path that is to get a file's bytes, and a batch of them."""

import errno
import resource
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from filemend._fixity.writing.bounds import OfflineError, Top
from filemend._fixity.writing.copies import Holder
from filemend._fixity.writing.descriptors import LeftAloneError
from filemend._fixity.writing.sources import NoGoodCopyError
from filemend._model.file import File
from filemend._model.location import Location
from filemend._model.outcomes import NO_GOOD_COPY, REFUSED, WRITE_FAILED
from filemend._sources.damage import cause_of
from filemend._sources.storage.addresses import is_remote
from filemend._sources.storage.interface import FileStatus
from filemend._sources.storage.s3_client import error_code
from filemend._store.records import StoredFile, StoredLocation, StoredVolume
from filemend._system.access import Access

# A batch ends once it has so many.
MOST_BYTES = 1 << 30
UNKNOWN_BYTES = "it holds bytes that the catalog does not know there; move them away, or audit it"
# A writer holds one or two open, and a folder on each side. The command holds those of 3 batches.
_DESCRIPTORS_OF_A_FILE = 8
_FULL_OR_GONE = (
    *(errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO, errno.ENODEV, errno.ENXIO),
    *(errno.ESTALE, errno.ENOTCONN, errno.EHOSTDOWN, errno.EMFILE),
)
# What a server may have against one name. Any other error would come again for the next object.
_OF_ONE_NAME = "KeyTooLong", "ObjectName", "ResourceName", "IsObject", "AsDirectory", "TooLarge"


class Place(Struct, frozen=True, eq=False):
    """A folder that the bounds have admitted."""

    top: Top
    # Without links.
    real: Path


class Likeness(NamedTuple):
    """What a file or a folder takes from its original."""

    access: Access
    # The modification time.
    nanoseconds: int | None


class Transfer(Struct, eq=False):
    path: str
    # The location that it is to mirror.
    model: StoredLocation
    # What the bytes are verified by.
    wanted: File
    mimetype: str | None
    # The location that the catalog has at the path, and its file, whose bytes may be replaced.
    outdated: tuple[StoredLocation, StoredFile] | None = None
    # The folder that those bytes go to, if it is not their own.
    aside_in: str | None = None

    # For its writer. An object is in no folder.
    folder: Place | None = None
    source: Location | None = None
    source_folder: Place | None = None
    # None if the source is the model itself, and tells.
    likeness: Likeness | None = None

    outcome: str | None = None
    reason: str | None = None
    set_aside: str | None = None
    # Of what its writer has left at the path.
    status: FileStatus | None = None
    # The path as the command sees it, once the right bytes are durably there.
    seen: Location | None = None

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def give_up(self, outcome: str | None, reason: str | None) -> None:
        self.outcome, self.reason, self.status, self.seen = outcome, reason, None, None

    def require_replaceable(self, target: Holder) -> None:
        if not (self.outdated and target.holds(self.outdated[1])):
            raise LeftAloneError(UNKNOWN_BYTES)


class Manner(Struct, frozen=True):
    dry_run: bool = False
    # A repair's dry run reads all that its real run would, and what it replaces keeps its access.
    is_repair: bool = False
    allows_scriptable: bool = False


class Batch(Struct, eq=False):
    """Transfers to one volume."""

    volume: StoredVolume
    transfers: list[Transfer]
    # The number of the job's entries that it stands for.
    size: int = 0
    # Why nothing more can be written. The transfers that were not made then have no outcome.
    fault: BaseException | None = None

    @property
    def is_for_bucket(self) -> bool:
        return is_remote(self.volume.address)

    @property
    def bytes(self) -> int:
        return sum(one.wanted.size or 0 for one in self.transfers)

    def waiting(self) -> list[Transfer]:
        return [] if self.fault else [one for one in self.transfers if not one.outcome]

    def each(self, step: Callable[[Transfer], None]) -> None:
        """Attempts it for those that wait, until there is a fault."""
        for one in self.waiting():
            if not self.fault:
                self.attempt(step, one)

    def attempt(self, step: Callable[[Transfer], None], transfer: Transfer) -> None:
        """An error becomes the transfer's outcome, or the batch's fault."""
        try:
            step(transfer)
        except LeftAloneError as error:
            transfer.give_up(REFUSED, str(error))
        except NoGoodCopyError as error:
            transfer.give_up(NO_GOOD_COPY, str(error))
        except OSError as error:
            if self._stops_all(error):
                self.fault = self.fault or error
                transfer.give_up(None, None)
            else:
                transfer.give_up(WRITE_FAILED, cause_of(error))

    @contextmanager
    def as_a_whole(self) -> Iterator[None]:
        """After an error within it, none of the transfers counts as made."""
        try:
            yield
        except (OfflineError, LeftAloneError, OSError) as error:
            self.fault = error
            for one in self.transfers:
                one.give_up(None, None)

    def _stops_all(self, error: OSError) -> bool:
        if self.is_for_bucket:
            return not any(part in (error_code(error) or "") for part in _OF_ONE_NAME)
        return error.errno in _FULL_OR_GONE


def files_at_once() -> int:
    """How many transfers this process has descriptors for."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return sys.maxsize if most == resource.RLIM_INFINITY else max(most // _DESCRIPTORS_OF_A_FILE, 1)
