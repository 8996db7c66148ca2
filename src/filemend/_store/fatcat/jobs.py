"""The jobs in a server's journal."""

from msgspec.structs import replace

from filemend._model.job import Checkpoint, Job
from filemend._store.fatcat.editors import UNKNOWN
from filemend._store.fatcat.edits import FatcatEdits
from filemend._store.fatcat.journal import Journal
from filemend._store.sql.database import Row
from filemend._store.sql.jobs import SqlJobs


class FatcatJobs(SqlJobs):
    def __init__(self, journal: Journal, edits: FatcatEdits) -> None:
        super().__init__(journal.db)
        self._journal = journal
        self._edits = edits

    def create(self, job: Job, recipe: bytes, *, final_undo: bool = False) -> Job:
        """An undo first has its target's last commit settled, so that none can land behind it."""
        if isinstance(job.undoes, int) and self._journal.intent(job.undoes):
            self.claim(job.undoes)
            try:
                self._edits.recover(job.undoes, finish=False)
            finally:
                self.release(job.undoes)
        return super().create(job, recipe, final_undo=final_undo)

    def checkpoint(self, job_id: int) -> Checkpoint:
        self._edits.recover(job_id, finish=True)
        return super().checkpoint(job_id)

    def _job(self, row: Row) -> Job:
        job = super()._job(row)
        if job.editor != UNKNOWN.name or job.id is None:
            return job
        return replace(job, editor=self._journal.editor_of_job(job.id) or job.editor)
