"""The work of a scan, cut into slices that any process on any machine can read.

A large archive is cut at arbitrary offsets, so that all cores share it. The reader of such a slice
has to guess where its first record starts; `scanning` checks the guess against the slice before.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from filemend._model.limits import MAX_SIZE
from filemend._model.observation import Observation, Place
from filemend._sources.archives.reader import Archive, Finding, open_archive
from filemend._sources.blobs import Blob, read_chunks
from filemend._sources.faults import Damage, DamageError, unreadable
from filemend._sources.payload import observe_body
from filemend._sources.storage import Skipped, StoredFile, open_blob
from filemend._sources.zips import is_wacz, open_member, open_zip, warc_names


class Position(NamedTuple):
    """Where a record starts: in which WARC of a WACZ, and at which position of its stream."""

    member: int = 0
    offset: int = 0
    skip: int = 0


START = Position()
END = Position(MAX_SIZE)


class Slice(Struct, frozen=True, gc=False):
    """The records of a file that start from `start` on and before `stop`, or a plain file."""

    file: StoredFile
    start: Position = START
    stop: Position = END
    # `start` is only where to begin looking for a record.
    is_guess: bool = False


class Harvest(Struct):
    """What was found from `start` up to `end`, where reading goes on. END finishes the file."""

    # None if the slice was a guess, and no record was found in it.
    start: Position | None
    end: Position
    findings: list[Finding]


# What could not be listed as a file only keeps its place in the order.
Item = Slice | Damage | Skipped


class Task(Struct, frozen=True):
    """One call's worth of slices."""

    items: list[Item]
    as_files: bool
    # Once it has found this many things, a task leaves the rest of its archives unread.
    max_findings: int


def read_task(task: Task) -> list[Harvest]:
    """A harvest for each slice. This is all that a worker does, here or on a cluster."""
    harvests = []
    room = task.max_findings
    for item in task.items:
        if isinstance(item, Slice):
            harvests.append(_read_slice(item, task.as_files, room))
            room -= len(harvests[-1].findings)
    return harvests


def cut_points(file: StoredFile, step: int) -> list[Position]:
    """Where to cut an archive into slices of about `step` bytes. Other files cannot be cut."""
    points: list[Position] = []
    # Whatever is wrong with the file, the reader of its first slice will report it.
    with suppress(OSError, DamageError), open_blob(file.address) as blob:
        for index, archive in _archives(blob, file.name, 0):
            if isinstance(archive, Archive):
                inner = archive.stream.blob
                size = inner.size if inner.seeks_cheaply() else 1
                points.extend(Position(index, offset) for offset in range(0, size, step))
    return points[1:]


def _read_slice(piece: Slice, as_files: bool, room: int) -> Harvest:
    file = piece.file
    harvest = Harvest(None if piece.is_guess else piece.start, piece.start, [])
    try:
        with open_blob(file.address) as blob:
            if as_files or not _read_archives(blob, piece, harvest, room):
                harvest.findings.append(_observe_file(blob, file))
                harvest.end = END
    except OSError as error:
        harvest.findings.append(unreadable(file.name, error))
        harvest.end = END
    return harvest


def _observe_file(blob: Blob, file: StoredFile) -> Observation:
    return observe_body(
        read_chunks(blob), chunked=False, encoding=None, place=Place(file.name), urls=file.urls
    )


def _read_archives(blob: Blob, piece: Slice, harvest: Harvest, room: int) -> bool:
    """Fills the harvest. False if the file is no archive."""
    is_archive = piece.start != START
    for index, archive in _archives(blob, piece.file.name, piece.start.member):
        is_archive = True
        harvest.end = max(harvest.end, Position(index))
        if harvest.end >= piece.stop:
            return True
        if isinstance(archive, Damage):
            harvest.findings.append(archive)
            continue
        try:
            if not _read_records(archive, piece.stop, harvest, room):
                return True
        except OSError as error:
            offset = harvest.end.offset
            harvest.findings.append(unreadable(piece.file.name, error, offset, archive.member))
    harvest.end = END
    return is_archive


def _read_records(archive: Archive, stop: Position, harvest: Harvest, room: int) -> bool:
    """Reads on from the harvest's end. True if that finishes the archive."""
    index, offset, skip = harvest.end
    if harvest.start is None:
        if not archive.guess_start(offset, stop.offset if stop.member == index else MAX_SIZE):
            return False
        harvest.start = Position(index, *archive.stream.position)
    else:
        with suppress(DamageError):  # The next record meets it again.
            archive.stream.seek(offset, skip)
    while archive.has_record():
        harvest.end = Position(index, *archive.stream.position)
        if harvest.end >= stop or len(harvest.findings) >= room:
            return False
        harvest.findings += archive.read_on()
    return True


def _archives(blob: Blob, name: str, first: int) -> Iterator[tuple[int, Archive | Damage]]:
    """The file as an archive, or the archives in a WACZ from `first` on, or nothing."""
    is_named_wacz = name.lower().endswith(".wacz")
    if not blob.read(0, 4).startswith(b"PK\x03\x04") and not is_named_wacz:
        try:
            if archive := open_archive(blob, name):
                yield 0, archive
        except DamageError as error:
            yield 0, Damage(name, 0, str(error))
        return

    try:
        container = open_zip(blob)
    except OSError:
        if is_named_wacz:
            raise
        return
    names = container.namelist()
    members = warc_names(names) if is_named_wacz or is_wacz(names) else []
    if is_named_wacz and not members:
        yield 0, Damage(name, None, "this WACZ holds no WARC under archive/")
    for index, member in enumerate(members[first:], first):
        try:
            if archive := open_archive(open_member(blob, container, member), name, member):
                yield index, archive
        except (OSError, DamageError) as error:
            yield index, Damage(name, None, str(error), member)
