"""Cuts the power of real disks at a chosen step of a command, or right after it has ended."""

import os
import shutil
import signal
from itertools import count
from pathlib import Path
from tempfile import mkdtemp

from filemend._store.sql.sqlite import Sqlite
from tests.torture.victim import Victim

_CALLS = "fsync", "link", "symlink", "rename", "replace", "unlink", "mkdir", "rmdir", "pwrite"


class Outages:
    """A story is a class that is given a new folder on each disk, and fills them.

    It has `site`, `args` and `status`. Its `check(victim)` says that what is on the disks is whole,
    finishes the work, and gives the result.
    """

    def __init__(self, disks, log):
        self._disks = disks
        # It lies on neither disk.
        self._log = log

    def run(self, story, *, cut=(), at=None, prepare=lambda: None):
        """Gives the result, and the names of the command's steps.

        `cut` has the numbers of the disks that lose power, before the step `at` or else at the end.
        The command dies only if both do. Otherwise it goes on, and finds the disk dead.
        """
        folders = [Path(mkdtemp(dir=disk.path)) for disk in self._disks]
        told, disks = story(*folders), [self._disks[number] for number in cut]
        for disk in self._disks:
            disk.sync()
        self._log.write_text("")

        def become_mortal():
            prepare()
            _before_each_step(self._strike(disks, at))

        victim = Victim(told.site, *told.args, prepare=become_mortal)
        try:
            victim.end(told.status, *(() if at is None else (1, 3, -signal.SIGKILL)))
        finally:
            steps = self._log.read_text().split()
            for disk in disks:
                if at is None or at >= len(steps):
                    disk.cut_power()
                disk.remount()
        victim.has_ended_before_the_cut = at is None
        result = told.check(victim)
        for folder in folders:
            shutil.rmtree(folder)
        return result, steps

    def _strike(self, disks, at):
        log, steps = os.open(self._log, os.O_WRONLY | os.O_APPEND), count()

        def step(name):
            os.write(log, f"{name}\n".encode())
            if next(steps) == at:
                for disk in disks:
                    disk.cut_power()
                if len(disks) == len(self._disks):
                    os.killpg(0, signal.SIGKILL)

        return step


def any_step(steps, chance):
    """Each kind of step is as likely as any other, however rare. It is before or after one."""
    kind = chance.choice(sorted(set(steps)))
    places = [at for at, name in enumerate(steps) if name == kind]
    return chance.choice(places) + chance.randrange(2)


def _before_each_step(step):
    def preceded(name, call):
        return lambda *given, **options: (step(name), call(*given, **options))[1]

    for name in _CALLS:
        setattr(os, name, preceded(name, getattr(os, name)))
    rows, changes = Sqlite.rows, {}

    def rows_or_commit(db, sql, **parameters):
        if sql == "COMMIT" and changes.get(id(db), 0) != db._connection.total_changes():
            changes[id(db)] = db._connection.total_changes()
            step("commit")
        return rows(db, sql, **parameters)

    Sqlite.rows = rows_or_commit
