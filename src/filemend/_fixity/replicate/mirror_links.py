"""A symbolic link is made or kept only if it leads to the right bytes within its volume."""

import errno
import os
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from filemend._fixity.replicate.mirror_folders import MirrorFolder, seen_at
from filemend._fixity.replicate.transfers import Transfer
from filemend._fixity.writing.bounds import Bounds
from filemend._fixity.writing.copies import holds
from filemend._fixity.writing.descriptors import LeftAloneError
from filemend._fixity.writing.restoring import Destination, look_at
from filemend._model.location import is_under
from filemend._model.outcomes import ADOPTED, WRITTEN
from filemend._model.repair import names_aside
from filemend._store.records import StoredLocation


def deal_with_link(transfer: Transfer, folder: MirrorFolder, original: str, bounds: Bounds) -> None:
    """Gives it no outcome if it needs a file. `original` is the address of its model's volume."""
    name, at, real = transfer.name, folder.descriptor, folder.place.real
    present = None
    with suppress(OSError):
        present = os.readlink(name, dir_fd=at)
    if present and _leads_to_file(transfer, folder, present, bounds):
        transfer.outcome = ADOPTED
        return
    if present:
        if not (transfer.outdated and transfer.outdated[0].link == present):
            raise LeftAloneError("it is a symbolic link that the catalog does not know there")
        aside = next(one for one in names_aside(name) if not look_at(one, at))
        os.rename(name, aside, src_dir_fd=at, dst_dir_fd=at)
    link = transfer.model.link and _link_in_mirror(transfer.model, original)
    if not link or look_at(name, at) or not _leads_to_file(transfer, folder, link, bounds):
        return
    try:
        Destination(folder.top, real / name, at, real).restore_link(link)
    except OSError as error:
        transfer.seen = None
        if error.errno not in (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS):
            raise
    else:
        transfer.outcome = WRITTEN


def _link_in_mirror(model: StoredLocation, original: str) -> str | None:
    """It is relative, or it would lead back to the original."""
    link, folder = str(model.link), str(model.path).rpartition("/")[0]
    if not link.startswith("/"):
        return link
    return os.path.relpath(link, folder) if is_under(link, original) else None


def _leads_to_file(transfer: Transfer, folder: MirrorFolder, link: str, bounds: Bounds) -> bool:
    end = Path(os.path.realpath(folder.place.real / link))
    if end.is_relative_to(folder.top.path):
        bounds.require_foreign(str(end))
        with suppress(OSError, LeftAloneError), folder.top.opened(end) as descriptor:
            if holds(descriptor, transfer.wanted):
                transfer.seen = replace(seen_at(transfer.path, os.fstat(descriptor)), link=link)
                return True
    return False
