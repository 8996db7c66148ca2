"""Who may use a file or a folder: its owner, group, mode, ACLs and labels, as one value."""

# ruff: noqa: PTH101, PTH116 - a Path cannot stand for a descriptor

import errno
import os
import stat
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from operator import and_
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

_ACL, _DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"
# After a header, each entry of an ACL has a tag, rights, and the user or group that it names.
_ACL_HEADER_BYTES, _ACL_ENTRY = 4, struct.Struct("<HHI")
_NAMED_USER, _GROUP, _NAMED_GROUP, _MASK, _OTHERS = 2, 4, 8, 16, 32
# This one signs the inode's number, so it is wrong for any other.
_BOUND_TO_ITS_INODE = "security.evm"
_SELINUX_LABEL = "security.selinux"
# What a file system without modes answers, or a file that is another user's.
_CANNOT_CHANGE = errno.EPERM, errno.EACCES, errno.EOPNOTSUPP, errno.ENOSYS

# A path, or a descriptor.
PathOrOpen = Path | int


class Access(Struct, frozen=True):
    """Rights are the three bits of one class of a mode: read, write and execute."""

    mode: int
    # None leaves what a new file has.
    owner: int | None = None
    group: int | None = None
    # As Linux stores them. With an ACL, the mode's group bits are the most that any entry gives.
    acl: bytes | None = None
    default_acl: bytes | None = None
    # The other extended attributes.
    labels: dict[str, bytes] = {}

    @classmethod
    def of(cls, path: PathOrOpen) -> "Access":
        status, labels = os.stat(path), dict(_attributes(path))
        acls = labels.pop(_ACL, None), labels.pop(_DEFAULT_ACL, None)
        return cls(stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid, *acls, labels)

    def rights_of_all(self) -> int:
        """Those that every user has, the owner aside."""
        return reduce(and_, (rights for _, rights in self._entries()))

    def rights_of_group(self, group: int | None) -> int:
        """Those that every member has, the owner aside."""
        if group is None or group != self.group:
            return self.rights_of_all()
        entries = self._entries()
        return reduce(and_, (rights for tag, rights in entries if tag in (_NAMED_USER, _GROUP)))

    def without_acl(self) -> "Access":
        """What a mode alone can give, with no more rights for anyone."""
        rights = self.rights_of_group(self.group) << 3 | self.rights_of_all()
        return replace(self, mode=self.mode & ~0o77 | rights, acl=None)

    def private(self) -> "Access":
        """For a file in a link's place. The folders above its target may have kept others out."""
        return replace(self, mode=self.mode & stat.S_IRWXU, acl=None)

    def without_group(self) -> "Access":
        """For a file of some other group, with no more rights for anyone."""
        plain = replace(self, group=None).without_acl()
        return replace(plain, mode=plain.mode & ~stat.S_ISGID)

    def give(self, path: PathOrOpen) -> None:
        """Gives it to something private, which at no step is more open than this.

        What the user may not give is left out, and then the rest is narrowed to suit.
        """
        status = os.stat(path)
        if self.owner not in (None, status.st_uid) or self.group not in (None, status.st_gid):
            for owner, group in (None, self.group), (self.owner, None):
                with suppress(OSError):
                    os.chown(path, -1 if owner is None else owner, -1 if group is None else group)
            status = os.stat(path)
        given = self if self.group in (None, status.st_gid) else self.without_group()
        if self.owner != status.st_uid:
            given = replace(given, mode=given.mode & ~stat.S_ISUID)
        # After the owner, since a change of owner clears a program's capabilities.
        for name, value in given.labels.items():
            _try_to_set(path, name, value)
        try:
            given._give_rights(path)
        except OSError as error:
            if error.errno not in _CANNOT_CHANGE:
                raise

    def _give_rights(self, path: PathOrOpen) -> None:
        mode, inherited = self.mode, dict(_attributes(path))
        # The entries of an inherited ACL would come into force with the mode.
        for name in inherited.keys() & {_ACL, _DEFAULT_ACL}:
            os.removexattr(path, name)
        if self.default_acl:
            _try_to_set(path, _DEFAULT_ACL, self.default_acl)
        if self.acl and not _try_to_set(path, _ACL, self.acl):
            mode = self.without_acl().mode
        # A needless change could cost an NFS ACL, or a setgid bit of a group that is not ours.
        if stat.S_IMODE(os.stat(path).st_mode) != mode:
            os.chmod(path, mode)

    def _entries(self) -> list[tuple[int, int]]:
        """The tag and the effective rights of each but the owner's."""
        if not self.acl:
            return [(_GROUP, self.mode >> 3 & 7), (_OTHERS, self.mode & 7)]
        entries = [entry[:2] for entry in _ACL_ENTRY.iter_unpack(self.acl[_ACL_HEADER_BYTES:])]
        mask = dict(entries).get(_MASK, 7)
        return [
            (tag, rights if tag == _OTHERS else rights & mask)
            for tag, rights in entries
            if tag in (_NAMED_USER, _GROUP, _NAMED_GROUP, _OTHERS)
        ]


def copy_permissions(model: Path, path: Path, mode: int | None = None) -> None:
    """Gives `path` the model's owner and group, and its mode, ACL and label or else this `mode`.

    The model's other attributes may describe its bytes, which are not those of `path`.
    """
    held = Access.of(model)
    if mode is None:
        label = {name: value for name, value in held.labels.items() if name == _SELINUX_LABEL}
        access = replace(held, mode=held.mode & 0o777, labels=label)
    else:
        access = Access(mode & ~stat.S_IRWXG if held.acl else mode, held.owner, held.group)
    replace(access, default_acl=Access.of(path).default_acl).give(path)


def _attributes(path: PathOrOpen) -> Iterator[tuple[str, bytes]]:
    """Those that the user may read. macOS has no such calls, and some file systems have none."""
    try:
        names = os.listxattr(path) if hasattr(os, "listxattr") else []
    except OSError as error:
        if error.errno not in _CANNOT_CHANGE:
            raise
        return
    for name in names:
        if name in (_ACL, _DEFAULT_ACL):
            yield name, os.getxattr(path, name)
        elif name != _BOUND_TO_ITS_INODE:
            with suppress(OSError):
                yield name, os.getxattr(path, name)


def _try_to_set(path: PathOrOpen, name: str, value: bytes) -> bool:
    try:
        os.setxattr(path, name, value)
    except OSError:
        return False
    return True
