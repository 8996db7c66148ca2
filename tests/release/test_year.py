"""A collection through a year, on mounted disks and in MinIO, for which the guides use folders."""

import os
import random
import shutil
from collections import Counter
from contextlib import ExitStack

import pytest

from tests.support.buckets import Bucket, pdf
from tests.support.disks import mounted_disk
from tests.support.folders import rot, tree
from tests.support.minio import environment_for

NAMES = [
    *(f"letters/{year}.pdf" for year in range(1921, 1927)),
    *(f"reports/{year}.pdf" for year in range(2024, 2027)),
    *("maps/harbour.pdf", "maps/town.pdf", "minutes.pdf", "draft.pdf"),
]
USUAL = "edited,missing,moved,new"


class Museum:
    """Each month has its events, and the commands that deal with them."""

    def __init__(self, filemend, disks, bucket):
        self.filemend, self.bucket = filemend, bucket
        self.drive, self.copy, self.nas = disks
        self.collection = self.drive.path
        self.true = {}

    def one_drive(self):
        for name in NAMES:
            self._save(name, pdf(name, 40_000))
        self.filemend("load", self.collection)
        self.filemend("status", "--check", "--copies", 2, status=3)

    def two_more_copies(self):
        self.filemend("replicate", "drive", self.copy.path)
        self.filemend("replicate", "drive", f"{self.bucket.url}/offsite")
        assert self.filemend("audit").stdout == "Passed: 39 intact.\n"
        self.filemend("status", "--check", "--within", "90d", "--copies", 3)

    def rot_on_two_disks(self):
        rot(self.collection / "letters/1923.pdf")
        rot(self.copy.path / "maps/town.pdf")
        assert self._findings() == {"corrupt": 2}
        assert self.filemend.json("audit", "--quick", status=3)["open_findings"] == 2
        assert len(self._repair()) == 2
        self.filemend("status", "--check")

    def ordinary_work(self):
        self._save("minutes.pdf", pdf("revised", 41_000))
        self._save("letters/1927.pdf", pdf("found", 40_000))
        (self.collection / "maps/harbour.pdf").rename(self.collection / "maps/port.pdf")
        self.true["maps/port.pdf"] = self.true.pop("maps/harbour.pdf")
        (self.collection / "draft.pdf").unlink()
        del self.true["draft.pdf"]
        assert self._findings() == dict.fromkeys(USUAL.split(","), 1)
        self.filemend("audit", "--accept", USUAL, "--from", self.audit)
        for mirror in "copy", "offsite":
            assert self.filemend.json("replicate", "drive", mirror)["counts"]["written"] == 3

    def ransomware(self):
        for path in (self.collection / "reports").iterdir():
            path.write_bytes(random.Random(path.name).randbytes(path.stat().st_size + 16))
        assert self._findings() == {"suspect": 3}
        habit = self.filemend.json("audit", "--accept", USUAL, "--from", self.audit, status=3)
        assert habit["accepted"] == 0
        assert len(self._repair("--edited", self.collection / "reports")) == 3

    def a_disk_on_the_shelf(self):
        self.copy.unmount()
        assert self._findings() == {"offline": 1}
        self.filemend("volume", "set", "copy", "--removable")
        assert self.filemend("audit", "--budget", "2h", "--quiet").stdout == ""
        self.filemend("status", "--check", "--within", "90d", "--copies", 3)

    def a_new_nas(self):
        self.collection = self.nas.path / "collection"
        shutil.copytree(self.drive.path, self.collection, copy_function=shutil.copy)
        rot(self.collection / "letters/1925.pdf")
        self.drive.unmount()
        self.filemend("volume", "move", "drive", self.collection)
        assert self._findings() == {"corrupt": 1}
        assert self._repair() == [f"{self.bucket.url}/offsite/letters/1925.pdf"]

    def the_auditor(self):
        self.copy.mount()
        assert self.filemend("audit").stdout == "Passed: 43 intact.\n"
        volumes = self.filemend.json("volumes")
        assert len({one["storage"] for one in volumes}) == 3
        assert [one["mirror_of"] for one in volumes] == ["drive", None, "drive"]
        assert self.filemend("export", "--format", "premis").stdout.count(">recovery<") == 6

    def _findings(self):
        report = self.filemend.json("audit", "--budget", "2h", status=3)
        self.audit = report["audit"]
        return Counter(one.get("cause", one["verdict"]) for one in report["findings"])

    def _repair(self, *arguments):
        """The copy from which each file was restored."""
        return [
            one["source"]["path"] for one in self.filemend.json("repair", *arguments)["repairs"]
        ]

    def _save(self, name, data):
        """Each file has a day of its own."""
        (path := self.collection / name).parent.mkdir(exist_ok=True)
        path.write_bytes(data)
        os.utime(path, (1.7e9 + 86_411 * len(self.true),) * 2)
        self.true[name] = data


@pytest.fixture
def museum(on_each_back_end, minio, tmp_path):
    on_each_back_end.env |= environment_for(minio)
    (folder := tmp_path / "mnt").mkdir()
    with ExitStack() as stack:
        names = "drive", "copy", "nas"
        disks = [stack.enter_context(mounted_disk(folder, name=name)) for name in names]
        yield Museum(on_each_back_end, disks, Bucket(minio))


def test_no_byte_is_lost_in_a_year(museum):
    museum.one_drive()
    museum.two_more_copies()
    museum.rot_on_two_disks()
    museum.ordinary_work()
    museum.ransomware()
    museum.a_disk_on_the_shelf()
    museum.a_new_nas()
    museum.the_auditor()

    objects = {
        name: museum.bucket.call("get_object", f"offsite/{name}")["Body"].read()
        for name in museum.true
    }
    for files in tree(museum.collection), tree(museum.copy.path), objects:
        assert museum.true.items() <= files.items()
    assert pdf("minutes.pdf", 40_000) in tree(museum.copy.path).values()
    assert museum.filemend("verify").returncode == 0
