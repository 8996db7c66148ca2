"""A worker's share of a batch. It may run twice, and on a machine that lacks the volumes."""

import os
import socket
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from filemend._fixity.replicate.batch_writer import BatchWriter
from filemend._fixity.replicate.bucket_writer import BucketWriter
from filemend._fixity.replicate.folder_writer import FolderWriter
from filemend._fixity.replicate.transfers import Batch, Manner, Transfer, files_at_once
from filemend._model.table import in_parts
from filemend._sources.damage import cause_of
from filemend._sources.storage.interface import FileStatus, Writer
from filemend._sources.storage.registry import storage_of
from filemend._store.records import StoredVolume


class Share(Struct, frozen=True):
    volume: StoredVolume
    transfers: list[Transfer]
    manner: Manner
    threads: int
    # The command's. Files that another user writes could not get the same owners.
    user: int
    # For a bucket. An object and its status tell it from a namesake on another server.
    writer: Writer | None = None
    witness: tuple[str, FileStatus] | None = None

    def writer_for(self, batch: Batch) -> BatchWriter:
        if batch.is_for_bucket:
            return BucketWriter(batch, self.manner, self.threads, self.writer)
        return FolderWriter(batch, self.manner, self.threads)


class Made(NamedTuple):
    outcome: str | None
    status: FileStatus
    set_aside: str | None


class ShareReport(NamedTuple):
    host: str
    # For each transfer, what was made of it, or else a clause that says why nothing was.
    results: list[Made | str]


def write_share(share: Share) -> ShareReport:
    """This is all that a worker does, here or on a cluster."""
    results: list[Made | str] = []
    obstacle = _obstacle(share)
    for some in in_parts(share.transfers, files_at_once()):
        if not obstacle:
            batch = Batch(share.volume, list(some))
            share.writer_for(batch).write()
            if fault := batch.fault:
                obstacle = cause_of(fault) if isinstance(fault, OSError) else str(fault)
        results += (
            Made(one.outcome, one.status, one.set_aside)
            if one.status
            else str(obstacle or one.reason)
            for one in some
        )
    return ShareReport(socket.gethostname(), results)


def _obstacle(share: Share) -> str | None:
    if not share.witness:
        return None if os.geteuid() == share.user else "it runs as another user"
    address, status = share.witness
    with suppress(OSError):
        if storage_of(address).status(address) == status:
            return None
    return "it does not reach the same bucket"
