"""Disks whose true bytes are known, and all that people, programs and decay do to them.

It knows nothing of filemend. A disk is a folder, which is renamed to unplug it.
"""

import os
import shutil
from hashlib import sha1
from time import time_ns
from typing import NamedTuple

_SECOND, _HOUR = 10**9, 3600 * 10**9
_LEFT_BESIDE = ".filemend-damaged", ".filemend-partial"


class Content(NamedTuple):
    data: bytes
    time: int

    @property
    def digest(self):
        return sha1(self.data).hexdigest()


class Damage(NamedTuple):
    """Other bytes in the place of a listed file's, such that anyone could tell."""

    path: str
    digest: str
    # The one kind of `--accept` that may take it, and the path and the digest of what it was.
    name: str
    was: tuple[str, str]


class Disk:
    def __init__(self, address, away):
        self.address, self._away, self.is_plugged = address, away, True
        # The name of the volume that it is, and what the catalog has been allowed to list there.
        self.volume, self.listed = None, {}
        self.ever = set()
        # The digest that an audit last read at each listed path, or None if nothing was there.
        self.read = {}
        self.damage = set()
        # The paths that were written to since an audit read them, and people's own new versions.
        self.written, self.edits = set(), set()
        self.rotted, self.has_moved = set(), False

    def __repr__(self):
        return self.volume or f"<{self.address.name}>"

    @property
    def folder(self):
        return self.address if self.is_plugged else self._away

    def everything(self):
        paths = (path for path in sorted(self.folder.rglob("*")) if path.is_file())
        return {
            str(path.relative_to(self.folder)): Content(path.read_bytes(), path.stat().st_mtime_ns)
            for path in paths
        }

    def files(self):
        return {path: one for path, one in self.everything().items() if not is_left_beside(path)}

    def digests(self):
        return {path: one.digest for path, one in self.files().items()}

    def open_damage(self):
        return {path for path, one in self.listed.items() if self.read.get(path, one) != one}

    def write(self, path, content):
        (file := self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.data)
        os.utime(file, ns=(content.time, content.time))
        self.written.add(path)

    def spoil(self, path, content, name, to=None):
        """Rot shows only by its time, and so only in a file that nobody has written to."""
        was = path, self.files()[path].digest
        if self.listed.get(path) == was[1] and (name == "suspect" or path not in self.written):
            self.damage.add(Damage(to or path, content.digest, name, was))
        if to:
            (self.folder / path).unlink()
        self.write(to or path, content)

    def unplug(self):
        self.address.rename(self._away)
        self.is_plugged = False

    def plug(self):
        if self.address.exists():
            self.address.rmdir()
        self._away.rename(self.address)
        self.is_plugged = True


def is_left_beside(path):
    return path.endswith(_LEFT_BESIDE)


class Shelf:
    def __init__(self, folder, chance):
        self._folder, self._chance = folder, chance
        self._clock = 1_500_000_000 * _SECOND
        self.disks = []

    def new_disk(self, address=None):
        name = f"disk{len(self.disks)}"
        self.disks.append(Disk(address or self._folder / name, self._folder / f"{name} away"))
        return self.disks[-1]

    def plugged(self):
        return [disk for disk in self.disks if disk.is_plugged]

    def fill(self, disk):
        """Two of the files are duplicates."""
        for number in range(9):
            disk.write(f"{'abc'[number % 3]}/{number}.pdf", content := self._document())
        disk.write("twin.pdf", content)

    # People

    def edit(self, disk, path):
        content = self._document()
        # The shelf's clock is years behind the catalog's, by which a move is dated.
        disk.write(path, content._replace(time=time_ns()) if disk.has_moved else content)
        disk.edits.add((path, content.digest))

    def add(self, disk, path):
        self.edit(disk, self._free_path(disk))

    def rename(self, disk, path):
        disk.write(self._free_path(disk), disk.files()[path])
        self.delete(disk, path)

    def delete(self, disk, path):
        (disk.folder / path).unlink()

    def back_up(self, source, target, *, checksum, delete):
        """As rsync does, it spreads whatever it finds."""
        ones, others = source.files(), target.files()
        spoilt = {(one.path, one.digest): one for one in source.damage}
        for path, one in ones.items():
            other = others.get(path)
            if other and one.data == other.data:
                continue
            if (
                other
                and not checksum
                and (len(one.data), one.time) == (len(other.data), other.time)
            ):
                continue
            damage = spoilt.get((path, one.digest))
            if other and damage and (damage.name == "suspect" or one.time == other.time):
                target.spoil(path, one, damage.name)
            else:
                target.write(path, one)
        for path in others.keys() - ones.keys() if delete else ():
            self.delete(target, path)

    def copy(self, disk, *, keep_times):
        new = self.new_disk()
        shutil.copytree(disk.folder, new.folder)
        for path, one in () if keep_times else new.files().items():
            new.write(path, one._replace(time=self._now()))
        return new

    # Harm

    def rot(self, disk, path):
        data, time = disk.files()[path]
        if not data:
            return
        at = self._chance.randrange(len(data))
        data = data[:at] + bytes([data[at] ^ 1 << self._chance.randrange(8)]) + data[at + 1 :]
        as_tar, as_fat = time - time % _SECOND, time + -time % (2 * _SECOND)
        time = self._chance.choice([time, time, as_tar, as_fat, time + _HOUR, as_tar - 5 * _HOUR])
        disk.rotted.add(path)
        disk.spoil(path, Content(data, time), "corrupt")

    def truncate(self, disk, path):
        data = disk.files()[path].data
        if data.endswith(b"%%EOF\n"):
            kept = self._chance.choice([0, len(data) // 2, len(data) - 20])
            disk.spoil(path, Content(data[:kept], self._now()), "suspect")

    def encrypt(self, disk, path):
        """Ransomware takes a folder, and may rename what it has taken."""
        ending = self._chance.choice(["", ".locked"])
        for one, (data, _) in disk.files().items():
            if one[0] == path[0] and data.endswith(b"%%EOF\n"):
                noise = Content(self._chance.randbytes(len(data) + 16), self._now())
                disk.spoil(one, noise, "suspect", ending and one + ending)

    def _free_path(self, disk):
        """Few enough that a path is used again, and on several disks."""
        paths = {f"{folder}/{number}.pdf" for folder in "abc" for number in range(12)}
        return self._chance.choice(sorted(paths - disk.files().keys()))

    def _document(self):
        words = self._chance.randbytes(self._chance.randrange(200, 210)).hex()
        return Content(f"%PDF-1.4\n% {words}\nstartxref\n0\n%%EOF\n".encode(), self._now())

    def _now(self):
        self._clock += self._chance.randrange(30 * _HOUR, 90 * _HOUR)
        return self._clock
