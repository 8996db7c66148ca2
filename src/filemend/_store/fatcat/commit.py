"""Commits a window: fill an editgroup, note the intent, accept, and record it.

The accept is the moment of the commit. Until the intent is noted nothing can have changed, and the
window is simply planned again. After that, the server knows what became of it. Accepting includes
the conflict check that Fatcat lacks.
"""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

from msgspec import Raw

from filemend._model.errors import CatalogError
from filemend._model.file import File
from filemend._model.history import EditBatch, Editor
from filemend._model.job import Decision
from filemend._store.fatcat.api_objects import FileUpdate, WireEdit, WireEditgroup
from filemend._store.fatcat.client import ApiRefusalError, Client, UnansweredError
from filemend._store.fatcat.files_and_editors import UNKNOWN, FatcatEditors, FatcatFiles
from filemend._store.fatcat.job_journal import Intent, Journal, lock_files
from filemend._store.interface import Commit, StaleError

# An accept whose reply was lost may still be at work, and a second one could then log twice.
_PAUSES_FOR_A_LOST_ACCEPT = (0.05, 0.15, 0.3, 0.5, 1, 1)

_GROUPS_AT_A_TIME = 100

Batch = list[list[FileUpdate]]

# What an update added to Fatcat's database in the Internet Archive's backfill.
_BYTES_OF_AN_EDIT = 1600
_MOST_LISTED = 100


class ConflictAtAcceptError(StaleError):
    """The server has a check of its own, which has found what reading the files again did not."""


def _stale_edit(ident: str) -> StaleError:
    return StaleError(f"file {ident} has changed since its edit was made")


class FatcatEditgroups:
    def __init__(self, client: Client, journal: Journal, files: FatcatFiles) -> None:
        self._client = client
        self._journal = journal
        self._files = files

    def get(self, ident: str) -> WireEditgroup | None:
        return self._client.get(f"/editgroup/{ident}", WireEditgroup)

    def read(self, ident: str) -> WireEditgroup:
        """A group that must exist."""
        if group := self.get(ident):
            return group
        raise CatalogError(
            f"{self._client.url} no longer has editgroup {ident}. Is it now another catalog than "
            f"the one whose jobs are in {self._journal.folder}?"
        )

    def note_if_accepted(self, group: WireEditgroup) -> bool:
        if group.is_accepted:
            self._journal.note_state(group.editgroup_id, "accepted", len(group.file_edits))
        return group.is_accepted

    def unaccepted(self, idents: Sequence[str]) -> list[WireEditgroup]:
        """Asks the server about these. The journal learns of those that have been accepted."""
        groups = self._client.spread(self.read, idents).values()
        return [group for group in groups if not self.note_if_accepted(group)]

    def turns_out_accepted(self, ident: str) -> bool:
        """Gives an accept that may be under way the time to end."""
        for pause in _PAUSES_FOR_A_LOST_ACCEPT:
            if not self.unaccepted([ident]):
                return True
            time.sleep(pause)
        return not self.unaccepted([ident])

    def check(self, edits: Sequence[WireEdit]) -> None:
        """Raises StaleError if a file is no longer as it was when its edit was made."""
        files = self._files.get([edit.ident for edit in edits])
        for edit in edits:
            if edit.ident not in files or not edit.follows(files[edit.ident]):
                raise _stale_edit(edit.ident)

    def accept(self, ident: str, edits: Sequence[WireEdit]) -> None:
        """Accepts the group once, directly after a check of its files, or raises StaleError."""
        with lock_files(self._journal.folder, [edit.ident for edit in edits]):
            self._client.retried(partial(self._try_to_accept, ident, edits))

    def _try_to_accept(self, ident: str, edits: Sequence[WireEdit]) -> None:
        try:
            self.check(edits)
            self._client.once("POST", f"/editgroup/{ident}/accept", Raw)
        except UnansweredError:
            if not self.turns_out_accepted(ident):
                raise
        except (StaleError, ApiRefusalError) as error:
            # What has changed the files may be this very group.
            if not self.unaccepted([ident]):
                return
            if isinstance(error, ApiRefusalError) and error.status == 409:
                raise ConflictAtAcceptError(str(error).rstrip(".")) from None
            raise
        else:
            self._journal.note_state(ident, "accepted", len(edits))

    def submit(self, ident: str, edits: Sequence[WireEdit]) -> None:
        if self._set_submitted(ident, "true"):
            self._journal.note_state(ident, "submitted", len(edits))

    def withdraw(self, ident: str) -> bool:
        """Takes a group out of review, as the API cannot close one. False if it is too late."""
        if was_open := self._set_submitted(ident, "false"):
            self._journal.note_state(ident, "rejected")
        return was_open

    def _set_submitted(self, ident: str, value: str) -> bool:
        path = f"/editgroup/{ident}?submit={value}"
        try:
            self._client.call("PUT", path, Raw, {"editgroup_id": ident})
        except ApiRefusalError:
            if self.unaccepted([ident]):
                raise
            return False
        return True


class FatcatReviews:
    def __init__(self, journal: Journal, editgroups: FatcatEditgroups) -> None:
        self._journal = journal
        self._editgroups = editgroups

    def waiting(self, job_id: int, *, after: str | None = None, limit: int) -> list[str]:
        found: list[str] = []
        while room := min(limit - len(found), _GROUPS_AT_A_TIME):
            page = list(self._journal.editgroups(job_id, "submitted", after=after, limit=room))
            if not page:
                break
            for group in self._editgroups.unaccepted(page):
                if group.submitted:
                    found.append(group.editgroup_id)
                else:
                    self._journal.note_state(group.editgroup_id, "rejected")
            after = page[-1]
        return found

    def accept(self, editgroups: Sequence[str], reviewer: Editor) -> dict[str, str]:
        refusals = {}
        for ident in editgroups:
            try:
                self._editgroups.accept(ident, self._editgroups.read(ident).file_edits)
            except StaleError as error:
                refusals[ident] = str(error)
        return refusals

    def reject(self, editgroups: Sequence[str], reviewer: Editor, undo: int | None = None) -> int:
        return sum(map(self._editgroups.withdraw, editgroups))

    def decisions(self, target: int | str) -> list[Decision]:
        """Fatcat does not say who accepted an editgroup."""
        return []


class Drafts:
    """A group cannot be deleted, so one is opened only when the job has no open one to use."""

    def __init__(
        self,
        client: Client,
        journal: Journal,
        editors: FatcatEditors,
        files: FatcatFiles,
        editgroups: FatcatEditgroups,
    ) -> None:
        self._client = client
        self._journal = journal
        self._editors = editors
        self._files = files
        self._editgroups = editgroups
        # The server may have opened a group whose ident never reached the journal.
        self.may_have_orphans = False
        # What each edit of the last commit was made from, so that a new plan can keep most.
        self._sent: dict[str, FileUpdate] = {}

    def write(self, commit: Commit) -> dict[str, list[WireEdit]]:
        """Puts the batch's edits on the server, and gives them by editgroup."""
        assert commit.job.id is not None
        earlier, self._sent = self._sent, {}
        written: dict[str, list[WireEdit]] = {}
        for proposals in commit.batch:
            ident, is_new = self._client.retried(partial(self._next_open, commit, len(written)))
            kept = {} if is_new else self._keep_only(ident, proposals, earlier)
            written[ident] = self._fill(ident, proposals, kept)
        return written

    def forget_sent(self) -> None:
        """Has the next commit make all of its edits again."""
        self._sent = {}

    def empty(self, job: int) -> None:
        """Takes out the edits that a job has left in groups it did not use in the end."""
        for ident in self._journal.editgroups(job, "open"):
            with suppress(StaleError):
                self._keep_only(ident, (), {})

    def _next_open(self, commit: Commit, taken: int) -> tuple[str, bool]:
        """An open editgroup beyond the first `taken`, and whether it is sure to be empty."""
        job, authorship = commit.job.id, commit.authorship
        assert job is not None
        # Job numbers are a journal's own, so the time tells this job from others of that number.
        extra = authorship.extra | {"started": commit.job.created}
        opened = None
        while True:
            editor = authorship.editor if authorship.editor != UNKNOWN else self._editors.of_token()
            if self.may_have_orphans and editor != UNKNOWN:
                self._adopt_orphans(job, editor.ident, extra)
            if spare := list(self._journal.editgroups(job, "open"))[taken:]:
                return spare[0], spare[0] == opened
            body = {"description": authorship.description, "extra": extra}
            if authorship.editor != UNKNOWN:
                body["editor_id"] = editor.ident
            try:
                group = self._client.once("POST", "/editgroup", WireEditgroup, body)
            except UnansweredError:
                self.may_have_orphans = True
                raise
            if editor == UNKNOWN:
                self._journal.note_editor_of_token(self._client.token, group.editor_id)
            self._note_opened(job, group)
            opened = group.editgroup_id

    def _adopt_orphans(self, job: int, editor: str, extra: Any) -> None:
        path = f"/editor/{editor}/editgroups?limit={_MOST_LISTED}"
        for group in self._client.get(path, list[WireEditgroup]) or ():
            if group.extra == extra and not group.is_accepted and not group.submitted:
                self._note_opened(job, group)
        self.may_have_orphans = False

    def _note_opened(self, job: int, group: WireEditgroup) -> None:
        self._journal.note_opened(job, group.editgroup_id, self._editors.get(group.editor_id).name)

    def _keep_only(
        self, ident: str, proposals: Sequence[FileUpdate], earlier: Mapping[str, FileUpdate]
    ) -> dict[str, WireEdit]:
        """Removes the group's edits, but for those known to be what is proposed now."""
        wanted = {proposal.before.ident: proposal for proposal in proposals}
        kept, unwanted = {}, []
        for edit in self._read_open(ident).file_edits:
            proposal = wanted.get(edit.ident)
            if proposal and proposal == earlier.get(edit.edit_id) and edit.follows(proposal.before):
                kept[edit.ident] = edit
            else:
                unwanted.append(edit.edit_id)
        self._client.spread(partial(self._remove, ident), unwanted)
        return kept

    def _fill(
        self, ident: str, proposals: Sequence[FileUpdate], kept: dict[str, WireEdit]
    ) -> list[WireEdit]:
        wanted = {proposal.before.ident: proposal for proposal in proposals}
        replies = self._client.spread(
            lambda file: self._send(ident, wanted[file]), wanted.keys() - kept
        )
        refusals = {file: one for file, one in replies.items() if isinstance(one, ApiRefusalError)}
        edits = kept | {file: one for file, one in replies.items() if isinstance(one, WireEdit)}
        if refusals:
            # A repeat is refused if the first try arrived and only its reply was lost.
            edits = {edit.ident: edit for edit in self._read_open(ident).file_edits}
        if edits.keys() - wanted:
            raise StaleError(f"editgroup {ident} has gained an edit that was not planned")
        self._sent |= {edit.edit_id: wanted[file] for file, edit in edits.items()}
        self._check(wanted, edits)
        for file in wanted.keys() - edits:
            raise refusals.get(file) or CatalogError(f"The edit of {file} has left group {ident}.")
        return list(edits.values())

    def _check(self, wanted: Mapping[str, FileUpdate], edits: Mapping[str, WireEdit]) -> None:
        """Raises StaleError unless each edit was made on the file that it was planned from."""
        for file, edit in edits.items():
            if not edit.follows(wanted[file].before):
                raise _stale_edit(file)
        # An edit tells nothing of a file that was not active, and a refusal may mean a change too.
        unsure = [f for f, one in wanted.items() if f not in edits or one.before.state != "active"]
        for file, now in self._files.get(unsure).items():
            if _version(now) != _version(wanted[file].before):
                raise _stale_edit(file)

    def _send(self, editgroup: str, proposal: FileUpdate) -> WireEdit | ApiRefusalError:
        path = f"/editgroup/{editgroup}/file/{proposal.before.ident}"
        try:
            if proposal.body is None:
                return self._client.call("DELETE", path, WireEdit)
            return self._client.call("PUT", path, WireEdit, Raw(proposal.body))
        except ApiRefusalError as refusal:
            if refusal.is_unauthorised:
                raise
            return refusal

    def _remove(self, editgroup: str, edit_id: str) -> None:
        try:
            self._client.call("DELETE", f"/editgroup/{editgroup}/file/edit/{edit_id}", Raw)
        except ApiRefusalError as refusal:
            if not refusal.is_miss:
                raise

    def _read_open(self, ident: str) -> WireEditgroup:
        group = self._editgroups.read(ident)
        if self._editgroups.note_if_accepted(group):
            raise StaleError(f"editgroup {ident} was accepted while it was being filled")
        return group


class FatcatEdits:
    def __init__(self, journal: Journal, drafts: Drafts, editgroups: FatcatEditgroups) -> None:
        self._journal = journal
        self._drafts = drafts
        self._editgroups = editgroups
        self._job: int | None = None

    def mark(self) -> None:
        return None

    def located(self, edits: EditBatch) -> EditBatch:
        """Fatcat keeps no locations."""
        none = [()] * len(edits)
        details = edits.details.replace(added_locations=none, removed_locations=none)
        return EditBatch(edits.before, edits.after, edits.changed, details)

    def encode(self, edits: EditBatch) -> list[FileUpdate]:
        return list(map(FileUpdate.of, edits.edits()))

    def prepare(
        self, encoded: Sequence[list[FileUpdate]], sizes: Sequence[int], mark: None
    ) -> Batch:
        proposals = chain.from_iterable(encoded)
        return [list(islice(proposals, size)) for size in sizes]

    def growth(self, batch: Batch) -> int:
        return sum(map(len, batch)) * _BYTES_OF_AN_EDIT

    def commit(self, commit: Commit) -> None:
        self._job = commit.job.id
        written = self._drafts.write(commit)
        submit, kept = commit.authorship.submit, (list(commit.rejects), list(commit.warnings))
        intent = Intent(list(written), submit, commit.job, commit.checkpoint, *kept)
        if written:
            self._journal.intend(intent)
        self._complete(intent, written)

    def settle(self) -> None:
        if self._job is not None:
            self._drafts.empty(self._job)
        self._job = None

    def recover(self, job: int, *, finish: bool) -> None:
        """Records a job's last commit if it took effect. If not, finishes or else forgets it."""
        self._job = job
        self._drafts.may_have_orphans = True
        intent = self._journal.intent(job)
        if intent is None:
            return
        left = self._editgroups.unaccepted(intent.editgroups)
        if intent.submit:
            for group in left:
                if group.submitted:
                    self._journal.note_state(group.editgroup_id, "submitted", len(group.file_edits))
            left = [group for group in left if not group.submitted]
        elif left and self._editgroups.turns_out_accepted(left[0].editgroup_id):
            del left[0]
        if left and not finish:
            self._journal.drop(intent)
            return
        with suppress(StaleError):
            self._complete(intent, {group.editgroup_id: group.file_edits for group in left})

    def _complete(self, intent: Intent, groups: Mapping[str, Sequence[WireEdit]]) -> None:
        conclude = self._editgroups.submit if intent.submit else self._editgroups.accept
        try:
            # A window seldom fills more than one group. Begin only if all are likely to go in.
            # If a file changes between two accepts all the same, no edit is lost or repeated, but
            # the new plan counts the rows that are in already as having nothing to change.
            self._editgroups.check([edit for edits in list(groups.values())[1:] for edit in edits])
            for ident, edits in groups.items():
                conclude(ident, edits)
        except StaleError as error:
            self._journal.drop(intent)
            if isinstance(error, ConflictAtAcceptError):
                self._drafts.forget_sent()
            raise
        self._journal.fulfil(intent)


def _version(file: File) -> tuple[str, str | None, str | None]:
    return file.state, file.revision, file.redirect
