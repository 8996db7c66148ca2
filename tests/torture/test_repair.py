"""`repair` is killed before each of its calls that change a disk: no bytes are ever lost."""

import os
import resource
import shutil
import signal
from itertools import count

from filemend import Catalog
from filemend._model.fixity import SET_ASIDE
from tests.support.folders import put, rot, tree
from tests.torture.scale import sized
from tests.torture.victim import Victim

_FILES = {"rots": "a" * 3_000_000, "lost/deep/file": "b" * 100, "stays": "c"}
_CALLS = "fsync", "link", "rename", "unlink", "mkdir", "utime"


def damaged_site(back_end):
    site = back_end.site()
    drive, copy = (put(site.folder / name, _FILES) for name in ("drive", "copy"))
    with Catalog(site.location, create=True) as catalog:
        catalog.load(drive, copy)
        damaged = rot(drive / "rots")
        shutil.rmtree(drive / "lost")
        catalog.audit()
    return site, drive, tree(copy) | {f".rots.1{SET_ASIDE}": damaged}


def assert_a_rerun_finishes(site, drive, expected):
    for name, held in tree(drive).items():
        if name in _FILES:
            assert held in (expected[name], expected.get(f".{name}.1{SET_ASIDE}"))
    assert (drive / "rots").exists()
    with Catalog(site.location) as catalog:
        assert all(repair.is_settled for repair in catalog.repair())
        assert tree(drive) == expected
        assert catalog.audit().passed
        assert catalog.verify() == []


def die_at_call(number):
    calls = count()

    def fatal(call):
        def wrapper(*given, **options):
            if next(calls) == number:
                os.kill(os.getpid(), signal.SIGKILL)
            return call(*given, **options)

        return wrapper

    for name in _CALLS:
        setattr(os, name, fatal(getattr(os, name)))


def test_a_killed_repair_is_finished_by_the_next(back_end, chance, did):
    stride = sized(4, 1)
    for number in count(chance.randrange(stride), stride):
        site, drive, expected = damaged_site(back_end)
        victim = Victim(site, "repair", prepare=lambda at=number: die_at_call(at))
        victim.end(0, -signal.SIGKILL)
        site.wait_for_quiet()
        assert_a_rerun_finishes(site, drive, expected)
        site.discard()
        if victim.status == 0:
            break
        did("kills of a repair", back_end.name)
    assert number > 10


def test_a_repair_that_runs_out_of_room_fails_for_that_file_alone(back_end, did):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000,) * 2)

    site, drive, expected = damaged_site(back_end)
    assert "1 failed" in Victim(site, "repair", prepare=limit).end(3).stdout
    assert tree(drive).keys() == _FILES.keys()
    assert_a_rerun_finishes(site, drive, expected)
    did("repairs without room", back_end.name)
