"""Random years of a few disks, against a model that knows their true bytes.

The model does not predict what a command does. It compares the disks and the catalog before and
after, and every difference must be one that the command had leave to make.
"""

import csv
import io
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import pytest

from filemend import Catalog, ConflictError, InputError, UsageError
from tests.torture.scale import sized
from tests.torture.shelf import Disk, Shelf, is_left_beside

_EVERYDAY = "edited", "moved", "new", "missing"
_KINDS = *_EVERYDAY, "suspect", "corrupt", "differs", "lacking"
_DEEDS = {"edit": 4, "add": 2, "rename": 2, "delete": 2, "rot": 7, "truncate": 2, "encrypt": 2}
_STEPS = {
    "touch_a_file": 19,
    "back_up": 4,
    "unplug": 2,
    "plug": 4,
    "swap": 1,
    "load": 2,
    "replicate": 5,
    "move": 1,
    "retire": 1,
    "shelve": 1,
    "undo": 3,
    "audit": 9,
    "accept": 5,
    "accept_from": 5,
    "repair": 6,
    "audit_and_repair": 4,
}
_MOST_VOLUMES = 4


class Change(NamedTuple):
    """Of the digest that the catalog lists at a path. None is for no location."""

    disk: Disk
    path: str
    old: str | None
    new: str | None

    @property
    def is_true(self):
        return self.new == self.disk.digests().get(self.path)


class Year:
    def __init__(self, site, chance, counts):
        self.chance, self.counts = chance, counts
        self.catalog, self.shelf = Catalog(site.location, create=True), Shelf(site.folder, chance)
        self.story = []
        # Each path with a digest that some volume has listed there, by an edit that stands.
        self.accepted = set()
        # By a job's number: the changes of its command, and for a move the two disks.
        self.jobs, self.moves = {}, {}
        # By an audit's number: the digests on each disk at that time.
        self.audits = {}
        self.quick = set()
        self.has_waived = False

    def live(self, steps):
        self.shelf.fill(drive := self.shelf.new_disk())
        self.load(drive)
        self.replicate()
        for name in self.chance.choices(list(_STEPS), list(_STEPS.values()), k=steps):
            if self.volumes() or name in ("plug", "load", "undo"):
                getattr(self, name)()
        self.settle()
        assert self.catalog.verify() == []

    def volumes(self):
        return [disk for disk in self.shelf.plugged() if disk.listed]

    def any_volume(self):
        """Most happens to the oldest."""
        return self.chance.choice([self.volumes()[0], *self.volumes()])

    def disk_named(self, name):
        return next((disk for disk in self.shelf.disks if name and disk.volume == name), None)

    def has_room(self):
        return sum(bool(disk.listed) for disk in self.shelf.disks) < _MOST_VOLUMES

    def maybe(self, share=0.5):
        return self.chance.random() < share

    def tell(self, what, *details):
        self.counts[what] += 1
        self.story.append(" ".join(map(str, [what, *details])))

    # What happens to the disks

    def touch_a_file(self):
        (deed,) = self.chance.choices(list(_DEEDS), list(_DEEDS.values()))
        if files := list((disk := self.any_volume()).files()):
            # The same few paths meet with one thing after another.
            self.tell(deed, disk, path := self.chance.choice(files + files[:3] * 3))
            getattr(self.shelf, deed)(disk, path)

    def back_up(self):
        source = self.any_volume()
        targets = [disk for disk in self.volumes() if disk is not source]
        target = self.chance.choice(targets) if targets and self.maybe(0.8) else None
        target = target or self.shelf.new_disk()
        manner = {"checksum": self.maybe(), "delete": self.maybe()}
        self.tell("back up", source, target, manner)
        self.shelf.back_up(source, target, **manner)

    def unplug(self):
        self.tell("unplug", disk := self.any_volume())
        disk.unplug()
        if self.maybe():
            disk.address.mkdir()

    def plug(self, disk=None):
        if away := [one for one in self.shelf.disks if one.listed and not one.is_plugged]:
            self.tell("plug", disk := disk or self.chance.choice(away))
            for other in self.shelf.plugged():
                if other.address == disk.address:
                    other.unplug()
            disk.plug()

    def swap(self):
        """For somebody else's disk, whose files have the same names."""
        self.tell("swap", disk := self.any_volume())
        disk.unplug()
        self.shelf.fill(self.shelf.new_disk(disk.address))

    # The commands

    def load(self, disk=None):
        disks = [one for one in self.shelf.plugged() if one.listed or self.has_room()]
        if not (disks := [one for one in disks if one.files()]):
            return
        disk = disk or self.chance.choice([one for one in disks if not one.listed] or disks)
        if disk.listed and disk not in self.online():
            return
        is_first = not disk.listed
        self.tell("load" if is_first else "load again", disk)
        _, changes = self.run(lambda: self.catalog.load(disk.address), new=disk)
        for one in changes:
            assert one.disk is disk, one
            assert one.is_true, one
            assert not one.old, ("a load has replaced what was listed", one)
        if is_first:
            disk.read, disk.damage, disk.written = {}, set(), set()
        # A load takes every path that is not listed, and judges none.
        self.allow(changes, ["new", "suspect"])

    def replicate(self):
        source = self.any_volume()
        targets = [one for one in self.shelf.disks if one.listed and one is not source]
        is_new = not targets or (self.has_room() and self.maybe(0.2))
        target = self.shelf.new_disk() if is_new else self.chance.choice(targets)
        place = target.address if is_new or self.maybe() else target.volume
        self.tell("replicate", source, place)
        names = {one.name: one.mirror_of for one in self.catalog.volumes()}
        # The undo of a load ends its volume, but leaves what a later job has listed there.
        original = self.disk_named(names.get(source.volume)) or source
        # Another disk at that address may be a mirror too.
        targets = [one for one in self.shelf.plugged() if one.address == target.address]
        _, changes = self.run(
            lambda: self.catalog.replicate(source.volume, place),
            new=target if is_new else None,
            may_write=lambda disk, path: disk in targets,
        )
        for one in changes:
            assert one.disk in targets, one
            assert one.is_true, one
            assert one.new == original.listed.get(one.path), ("it has spread other bytes", one)
        self.allow(changes, [])

    def move(self):
        old, keep_times = self.any_volume(), self.maybe()
        if not old.files():
            return
        new = self.shelf.copy(old, keep_times=keep_times)
        self.tell("volume move", old, new, {"keep_times": keep_times})
        with suppress(ConflictError, InputError, UsageError):
            job = self.catalog.move_volume(old.volume, new.address)
            self.jobs[job.id], self.moves[job.id] = [], (old, new)
            new.read, new.written = old.read, set()
            self.hand_over(old, new)
        assert self.run(lambda: None)[1] == []

    def hand_over(self, old, new):
        """Whatever differs at the first check is damage, unless an audit had read it before."""
        new.volume, new.listed, old.volume, old.listed = old.volume, old.listed, None, {}
        new.ever, new.has_moved = old.ever, True
        old.read, new.edits = {}, {one for one in old.edits if one in new.read.items()}
        new.damage = {
            one if new.read.get(one.path) == one.digest else one._replace(name="corrupt")
            for one in old.damage
            if one.path == one.was[0]
        }
        for changes in self.jobs.values():
            changes[:] = [one._replace(disk=new) if one.disk is old else one for one in changes]

    def retire(self):
        if len(disks := [one for one in self.shelf.disks if one.listed]) > 1:
            self.tell("volume retire", disk := self.chance.choice(disks))
            changes = self.give_up(disk.volume)
            assert all(one.disk is disk and not one.new for one in changes)
            self.apply(changes)
            assert not disk.listed

    def give_up(self, name):
        """It is refused only while a mirror has other bytes, and until that has been accepted."""
        retire = partial(self.catalog.retire_volume, name)
        job, changes = self.run(retire)
        if job or "would take the place" not in self.story[-1]:
            return changes
        mirrors = [
            self.disk_named(one.name) for one in self.catalog.volumes() if one.mirror_of == name
        ]
        assert any(one.listed.items() - self.disk_named(name).listed.items() for one in mirrors)
        for mirror in mirrors:
            self.run_audit([mirror], ["differs"], {"quick": True})
        job, changes = self.run(retire)
        assert job, self.story[-1]
        return changes

    def shelve(self):
        self.tell("volume set --removable", disk := self.any_volume())
        self.catalog.set_volume(disk.volume, removable=True)

    def undo(self):
        job = self.chance.choice(list(self.jobs)[-3:])
        self.tell("undo", job, self.catalog.job(job).kind)
        if job in self.moves:
            old, new = self.moves[job]
            with suppress(ConflictError, InputError, UsageError):
                if self.catalog.undo(job).counts.get("volume-changed"):
                    self.hand_over(new, old)
                    old.damage = set()
            assert self.run(lambda: None)[1] == []
            return
        _, changes = self.run(lambda: self.catalog.undo(job), is_undo=True)
        made = {(one.disk, one.path): one for one in self.jobs[job]}
        for one in changes:
            assert (one.disk, one.path) in made, ("the job did not touch that", one)
            assert one.new in (made[one.disk, one.path].old, None), one
            one.disk.written.add(one.path)
        self.apply(changes)

    def audit(self, kinds=(), **manner):
        manners = {}, {}, {"budget": self.chance.randint(1, 12)}, {"quick": True}
        manner = manner or self.chance.choice(manners)
        scope = [self.any_volume()] if self.maybe(0.25) else []
        return self.run_audit(scope, kinds, manner)

    def accept(self):
        self.audit(self.any_kinds())

    def accept_from(self):
        if self.audits:
            shown = self.chance.choice(list(self.audits)[-2:])
            self.run_audit([], self.any_kinds(), {"from_audit": shown})

    def any_kinds(self):
        kinds = _EVERYDAY if self.maybe(0.7) else _KINDS
        return [kind for kind in kinds if self.maybe(0.7)] or ["edited"]

    def run_audit(self, scope, kinds, manner):
        what = "".join(f" --{name}" for name in [*["accept"] * bool(kinds), *manner])
        self.tell(f"audit{what}".replace("_audit", ""), scope, kinds, manner)
        findings, online = [], self.online()
        self.has_waived |= "differs" in kinds
        names = [disk.volume for disk in scope]
        audit, changes = self.run(
            lambda: self.catalog.audit(*names, accept=kinds, found=findings.append, **manner)
        )
        if not audit:
            return None
        self.story += (f"    {audit.id}: {one.kind} {one.path}" for one in findings)
        shown = self.audits.get(manner.get("from_audit"))
        for one in changes:
            assert one.is_true or _is_moved_and_corrupt(one, findings), ("it is not there", one)
            if shown and (one.path, one.new) not in self.accepted and one.new and one.is_true:
                # Only an audit that reads the bytes can tell that they have rotted since.
                is_unseen = manner["from_audit"] in self.quick and one.path in one.disk.rotted
                assert is_unseen or one.new == shown[one.disk].get(one.path), ("not shown", one)
        self.allow(changes, kinds)
        if "quick" in manner:
            self.quick.add(audit.id)
        if not shown:
            self.audits[audit.id] = {disk: disk.digests() for disk in self.shelf.disks}

        covered = scope or [disk for disk in self.shelf.disks if disk.listed]
        for disk in (one for one in covered if one in online):
            digests = disk.digests()
            paths = _reported(disk, findings, manner) if manner else disk.listed
            disk.read |= {path: digests.get(path) for path in paths}
            disk.written -= {path for path in paths if digests.get(path) == disk.listed.get(path)}
            if audit.passed and not manner:
                assert digests == disk.listed, ("it has passed a disk that differs", disk)
        if audit.passed and not (manner or scope):
            self.check_mirrors()
        if audit.passed and not shown:
            self.counts["passes"] += 1
            assert not any(disk.open_damage() for disk in covered), "a pass with open damage"
        self.check_status()
        return audit

    def repair(self):
        disk, edited = self.any_volume(), self.maybe(0.3)
        path = self.chance.choice(sorted(disk.open_damage() or disk.listed))
        if self.maybe(0.4):
            self.run_repair(disk, path, edited)
        else:
            self.run_repair(disk if edited or self.maybe(0.2) else None, None, edited)

    def run_repair(self, disk=None, path=None, edited=False):
        def may_write(one, at):
            """A good copy is replaced only if it is named, and an edit only on request."""
            digest, is_named = before[one].get(at), (one.address, at) == (address, path)
            if digest and digest == one.listed.get(at):
                return is_named
            return (at, digest) not in one.edits or (edited and one.address == address)

        before, address = {one: one.digests() for one in self.shelf.disks}, disk and disk.address
        paths = [address / path if path else disk.volume] if disk else []
        self.tell("repair --edited" if edited else "repair", *paths)
        command = partial(self.catalog.repair, *paths, edited=edited)
        repairs, changes = self.run(command, may_write=may_write)
        self.story += (f"    {one.outcome} {one.location}: {one}" for one in repairs or ())
        for one in changes:
            assert one.is_true, one
            assert any(disk.listed.get(one.path) == one.new for disk in self.shelf.disks), one
        self.allow(changes, [])

    def audit_and_repair(self):
        """What has rotted is put right, if a good copy is at hand."""
        self.run_audit([], (), {})
        online = self.online()
        good = {one for disk in online for _, one in disk.digests().items() & disk.listed.items()}
        rotten = [
            (disk, one.path)
            for disk in online
            for one in disk.damage
            if one.name == "corrupt" and disk.digests().get(one.path) == one.digest
            if disk.listed.get(one.path) == one.was[1] and one.was[1] in good
        ]
        self.run_repair()
        for disk, path in rotten:
            self.counts["rotted files restored"] += 1
            assert disk.digests()[path] == disk.listed[path], ("it was not restored", disk, path)

    def settle(self):
        """No state is a dead end: whoever accepts all that is found gets a pass."""
        for disk in [one for one in self.shelf.disks if one.listed]:
            self.plug(disk) if not disk.is_plugged else None
        online = self.online()
        for name in [one.name for one in self.catalog.volumes() if one.state != "online"]:
            self.allow(self.give_up(name), _KINDS)
        if any(disk.files() for disk in online):
            for _ in range(2):
                self.run_audit([], _KINDS, {})
            assert self.run_audit([], (), {}).passed
            assert self.catalog.health().is_well

    # What must always hold

    def online(self):
        """A disk that has kept next to nothing of its files may be taken for another."""
        names = {one.name for one in self.catalog.volumes() if one.state == "online"}
        disks = [disk for disk in self.shelf.disks if disk.listed and disk.volume in names]
        assert all(disk.is_plugged for disk in disks), ("an absent disk is online", disks)
        return disks

    def run(self, command, *, new=None, may_write=lambda disk, path: False, is_undo=False):
        """Gives its result, or None if it was refused, and its changes to what is listed."""
        before = {disk: disk.everything() for disk in self.shelf.disks}
        result = None
        try:
            result = command()
        except (ConflictError, InputError, UsageError) as error:
            self.tell("refusals", error)
        self.name_volume(new)
        changes = self.changes()
        for disk in self.shelf.disks:
            self.check_writes(disk, before[disk], may_write)
        if not is_undo:
            for job in self.catalog.jobs()[:2]:
                if job.id > max(self.jobs, default=0) and job.kind not in ("undo", "volume set"):
                    self.jobs[job.id] = changes
        return result, changes

    def name_volume(self, disk):
        if disk and not disk.listed:
            for one in self.catalog.volumes():
                if one.state == "online" and one.address == str(disk.address):
                    disk.volume = one.name

    def changes(self):
        self.catalog.export(table := io.BytesIO(), format="locations")
        disks = {disk.volume: disk for disk in self.shelf.disks if disk.volume}
        listed = {disk: {} for disk in disks.values()}
        for row in csv.DictReader(table.getvalue().decode("utf-8-sig").splitlines()):
            disk = disks[row["volume"]]
            path = row["path"].removeprefix(f"{disk.address}/")
            assert path not in listed[disk], ("two files are listed at one path", disk, path)
            listed[disk][path] = row["sha1"]
        return [
            Change(disk, path, disk.listed.get(path), now.get(path))
            for disk, now in listed.items()
            for path in sorted(now | disk.listed)
            if disk.listed.get(path) != now.get(path)
        ]

    def check_writes(self, disk, before, may_write):
        after = disk.everything()
        if not (disk.is_plugged and disk.volume):
            assert after == before, ("it has written to a disk that is no volume online", disk)
        if not any(one.address == disk.address for one in self.shelf.plugged()):
            assert not any(disk.address.glob("*")), ("it has written in a mount point", disk)
        lost = Counter(one.data for one in before.values() if one.data)
        lost -= Counter(one.data for one in after.values())
        assert not lost, ("bytes are neither in place nor set aside", disk)
        known = {digest for one in self.shelf.disks for digest in one.listed.values()}
        for path in sorted(before | after):
            if before.get(path) != after.get(path) and not is_left_beside(path):
                self.counts["files written"] += 1
                assert may_write(disk, path), ("it had no leave to write", disk, path)
                assert after[path].digest in known, ("it has written unknown bytes", disk, path)
                disk.read.pop(path, None)
                disk.written.discard(path)
        # Whatever is right again may have been read.
        for path, digest in disk.listed.items():
            if disk.is_plugged and path in after and after[path].digest == digest:
                disk.read.pop(path, None)

    def allow(self, changes, kinds):
        """A mirror may follow what was accepted of another volume. All else must be named."""
        others = [disk for disk in self.shelf.disks if disk.volume]
        for one in changes:
            disk, path, old, new = one
            if (path, new) in self.accepted and new:
                continue
            if not new and any(path in dict(other.ever).keys() - other.listed for other in others):
                continue
            names = {"new", "moved"} if not old else {"edited"} if new else {"missing", "moved"}
            names |= {"suspect", "corrupt"}
            for damage in disk.damage:
                is_there = disk.digests().get(damage.path) == damage.digest
                if is_there and damage.was in disk.listed.items():
                    if (damage.path, damage.digest) == (path, new):
                        self.counts["damaged files accepted"] += 1
                        names = {damage.name, "corrupt"}
                    elif damage.was[0] == path != damage.path:
                        names -= {"missing"}
            assert names & set(kinds), ("it was accepted without its name", one)
        self.accepted |= {(one.path, one.new) for one in changes}
        self.apply(changes)

    def apply(self, changes):
        for disk, path, _, new in changes:
            self.story.append(f"    {disk} lists {path}: {new and new[:6]}")
            disk.listed.pop(path, None)
            if new:
                disk.listed[path] = new
                disk.ever.add((path, new))
                if new == disk.digests().get(path):
                    disk.read.pop(path, None)
        self.check_status()

    def check_mirrors(self):
        """Where both sides have a path, the mirror's bytes are or were its original's."""
        for volume in self.catalog.volumes() if not self.has_waived else ():
            mirror, original = self.disk_named(volume.name), self.disk_named(volume.mirror_of)
            for path in mirror.listed.keys() & original.listed.keys() if original else ():
                assert (path, mirror.listed[path]) in original.ever, ("it differs", mirror, path)

    def check_status(self):
        is_well = self.catalog.health().is_well
        self.counts["status --check"] += 1
        if is_well:
            self.counts["passes"] += 1
            for disk in self.shelf.disks:
                assert not disk.open_damage(), ("well with open damage", disk, disk.open_damage())


def _is_moved_and_corrupt(change, findings):
    """Accepting such a move lists the true digest at the new path, and leaves it to be repaired."""
    path = str(change.disk.address / change.path)
    kinds = {one.kind for one in findings if one.path == path}
    return kinds >= {"moved", "corrupt"} and change.new in change.disk.listed.values()


def _reported(disk, findings, manner):
    """Of a slice, only that is known to have been read. A quick audit can be sure of a loss."""
    findings = [one for one in findings if one.kind not in ("differs", "lacking")]
    paths = [one.old_path or one.path for one in findings if one.volume == disk.volume]
    paths = {path.removeprefix(f"{disk.address}/") for path in paths} & disk.listed.keys()
    digests = disk.digests()
    if "budget" not in manner:
        return paths - digests.keys() if "quick" in manner else set()
    return {one for one in paths if digests.get(one) != disk.listed[one]}


@pytest.mark.parametrize("part", range(sized(2, 60)))
def test_no_year_hides_damage_or_loses_bytes(back_end, part, chance, did):
    year = Year(back_end.site(), chance, counts := Counter())
    with year.catalog:
        try:
            year.live(sized(60, 120) if back_end.name == "sqlite" else sized(30, 60))
        finally:
            print(*year.story, sep="\n")
    for kind, count in counts.items():
        did("events in years of disks", kind, count)
