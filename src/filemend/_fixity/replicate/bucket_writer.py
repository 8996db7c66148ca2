"""Carries out transfers to a bucket."""

from filemend._fixity.replicate.batch_writer import BatchWriter
from filemend._fixity.replicate.transfers import Batch, Manner, Transfer
from filemend._fixity.writing.copies import Copy
from filemend._fixity.writing.objects import ObjectDestination, type_to_serve
from filemend._model.outcomes import ADOPTED, WRITTEN
from filemend._sources.storage.interface import Writer


class BucketWriter(BatchWriter):
    def __init__(self, batch: Batch, manner: Manner, threads: int, writer: Writer | None) -> None:
        """The command's `writer` spares a worker its own trial of the server."""
        super().__init__(batch, manner, threads)
        self._writer = writer
        self._targets: dict[Transfer, ObjectDestination] = {}

    def _write(self) -> None:
        self._copy_all(self._is_needed, self._put)

    def _is_needed(self, transfer: Transfer) -> bool:
        self._targets[transfer] = target = ObjectDestination(transfer.path, self._writer)
        if target.status and target.holds(transfer.wanted):
            transfer.outcome, transfer.status = ADOPTED, target.status
        elif target.status:
            transfer.require_replaceable(target)
        return not transfer.outcome

    def _put(self, transfer: Transfer, copy: Copy) -> None:
        mimetype = type_to_serve(transfer.mimetype, allows_scriptable=self.manner.allows_scriptable)
        written = self._targets[transfer].restore(transfer.wanted, copy, mimetype)
        transfer.outcome, transfer.status = WRITTEN, written.status
        transfer.set_aside = written.set_aside
