"""Real file systems on loop devices, and what the page cache holds of their files."""

import fcntl
import os
import struct
import subprocess
import time
from contextlib import contextmanager

import psutil
import pytest

from tests.support.needs import lacking, need_program

# In MiB. XFS takes no less. The image is sparse.
_SIZES = {"ext4": 128, "xfs": 300, "btrfs": 128}
FILE_SYSTEMS = tuple(_SIZES)
# A request of ioctl that ext4 and XFS know, and its flag for writing out nothing, not even the log.
_SHUT_DOWN, _NO_LOG_FLUSH = 0x8004587D, 2


class Disk:
    """An image in `folder`, which is mounted at `path`."""

    def __init__(self, folder, kind, name):
        self.image, self.path = folder / f"{name}.img", folder / name
        self.path.mkdir()
        self.image.touch()
        os.truncate(self.image, _SIZES[kind] * 2**20)
        blocks = ("-b", "4096") if kind == "ext4" else ()
        _run(need_program(f"mkfs.{kind}"), "-q", *blocks, self.image)

    def mount(self, options="defaults"):
        _run("mount", "-o", f"loop,{options}", self.image, self.path)

    def unmount(self):
        """That frees the loop device too."""
        # One that has lost power may not answer whether it is a mount point.
        if os.path.realpath(self.path) in {
            one.mountpoint for one in psutil.disk_partitions(all=True)
        }:
            # The workers of a command that was killed take a moment to let go of it.
            for _ in range(100):
                if not subprocess.run(["umount", self.path], capture_output=True).returncode:
                    return
                time.sleep(0.05)
            _run("umount", self.path)

    def remount(self, options="defaults"):
        """Afterwards nothing of the disk is in the page cache."""
        self.unmount()
        self.mount(options)

    def sync(self):
        _run("sync", "--file-system", self.path)

    def cut_power(self):
        """What is not yet on the device never gets there. All calls fail until `remount`."""
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.ioctl(descriptor, _SHUT_DOWN, struct.pack("I", _NO_LOG_FLUSH))
        finally:
            os.close(descriptor)

    def damage(self, marker):
        """Changes the first byte of `marker` wherever the image has it, unknown to the mount."""
        self.sync()
        count = 0
        with self.image.open("r+b", buffering=0) as image:
            for start, data in _stretches(image.fileno()):
                at = -1
                while (at := data.find(marker, at + 1)) >= 0:
                    count += os.pwrite(image.fileno(), bytes([marker[0] ^ 1]), start + at)
        assert count, "the image does not have those bytes"


@contextmanager
def mounted_disk(folder, kind="ext4", options="defaults", name="disk"):
    need_mounts()
    if not os.path.exists("/dev/loop-control"):  # noqa: PTH110
        lacking("loop devices")
    disk = Disk(folder, kind, name)
    disk.mount(options)
    try:
        yield disk
    finally:
        disk.unmount()


@contextmanager
def mounted(path, kind, options="defaults"):
    """A file system that needs no device, such as tmpfs or overlay."""
    need_mounts()
    path.mkdir()
    _run("mount", "-t", kind, "-o", options, kind, path)
    try:
        yield path
    finally:
        _run("umount", path)


def need_mounts():
    """Even CI may run without root."""
    if os.geteuid():
        pytest.skip("needs root, to mount a file system")


def cached_bytes(path):
    return int(_run(need_program("fincore"), "--bytes", "--noheadings", "--output=RES", path))


def _stretches(descriptor):
    """The offset and the bytes of all that is no hole."""
    end = 0
    while True:
        try:
            start = os.lseek(descriptor, end, os.SEEK_DATA)
        except OSError:
            return
        end = os.lseek(descriptor, start, os.SEEK_HOLE)
        yield start, os.pread(descriptor, end - start, start)


def _run(*command):
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert not result.returncode, result.stderr
    return result.stdout
