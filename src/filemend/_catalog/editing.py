"""What a signed-in editor may change through a server, by the API or the site."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from filemend._catalog.catalog_reader import CatalogReader, Contents
from filemend._catalog.hidden_credentials import hidden, restored
from filemend._catalog.roles import SESSION_LIFETIME, require_role, require_self_or_admin
from filemend._engine.review import (
    accept_pair,
    conclude,
    drop_edits,
    drop_from_job,
    reject_job,
)
from filemend._model.errors import (
    AcceptedError,
    ClosedError,
    ConflictError,
    ConstraintError,
    EditorNameError,
    NotFoundError,
    RedirectError,
    UsageError,
)
from filemend._model.file import FATCAT_FIELDS, File
from filemend._model.history import Annotation, Edit, Editgroup, now
from filemend._model.job import Review
from filemend._model.limits import MAX_EDITS
from filemend._rules.edit_rules import (
    check_text,
    creation,
    deletion,
    redirection,
    replacement,
    reversion,
)
from filemend._store.interface import StaleError
from filemend._store.records import ChainError


@contextmanager
def signed_in(reader: CatalogReader, token: str) -> Iterator["Editing"]:
    """Edits as a token's editor, in a transaction, or a part of one, that an error undoes.

    Other writers are kept out, so all that a command checks stays true until it commits: that the
    token is valid, that an editgroup is open, that a file has not changed.
    """
    with reader.store.writing(), reader.store.savepoint():
        yield Editing(reader, token)


class Editing:
    """Get one from `signed_in`. A method that adds an edit gives the edit's id."""

    def __init__(self, reader: CatalogReader, token: str) -> None:
        self.reader, self._store, self._token = reader, reader.store, token
        self.actor = reader.authorize(token, "editor")

    def reject_job(self, job: int) -> Review:
        require_role(self.actor, "admin")
        return reject_job(self._store, job, self.actor.name)

    def accept_pair(self, job: int, types: tuple[str, str]) -> tuple[int, int]:
        """Says how many edits it has accepted, and how many it has left for their conflicts."""
        require_role(self.actor, "admin")
        return accept_pair(self._store, job, self.actor, types)

    def drop_from_job(self, job: int, *, types: tuple[str, str] | None, conflicts: bool) -> Review:
        require_role(self.actor, "admin")
        if not (types or conflicts):
            raise UsageError("Say which edits to drop: a pair of types, or those in conflict.")
        return drop_from_job(self._store, job, self.actor.name, (), types, conflicts)

    # Editgroups

    def open_editgroup(self, description: str | None, extra: Any, owner: str | None = None) -> str:
        """An admin may open one for another editor, whose ident is `owner`."""
        owner = owner or self.actor.ident
        require_self_or_admin(self.actor, owner)
        check_text("description", description)
        editor = self._store.accounts.get(owner)
        if editor is None:
            raise ConstraintError(f"There is no editor {owner}.")
        return self._store.reviews.create(editor, hidden(description), hidden(extra))

    def describe_editgroup(self, editgroup: str, description: str | None, extra: Any) -> None:
        self._require_editable(editgroup)
        check_text("description", description)
        self._store.reviews.describe(editgroup, hidden(description), hidden(extra))

    def submit_editgroup(self, editgroup: str, submitted: bool) -> None:
        self._require_editable(editgroup)
        self._store.reviews.submit(editgroup, submitted)

    def accept_editgroup(self, editgroup: str, seen: Contents | None = None) -> None:
        """Raises a ConflictError, and applies nothing, if one of its edits is in conflict.

        With `seen`, it must also still wait for review, and hold just those edits.
        """
        require_role(self.actor, "admin")
        with self._reviewing(editgroup, seen, is_accept=True):
            try:
                self._store.reviews.accept_one(editgroup, self.actor)
            except StaleError as error:
                refusal = RedirectError if isinstance(error, ChainError) else ConflictError
                raise refusal(
                    f"Nothing of editgroup {editgroup} was applied: {error}. "
                    "Remove that edit, or make it again, and then accept."
                ) from None

    def reject_editgroup(self, editgroup: str, seen: Contents | None = None) -> None:
        require_role(self.actor, "admin")
        with self._reviewing(editgroup, seen):
            self._store.reviews.reject([editgroup], self.actor)

    def annotate(self, editgroup: str, comment: str | None, extra: Any = None) -> Annotation:
        check_text("The comment", comment)
        self.reader.editgroup(editgroup)
        return self._store.editgroups.annotate(
            editgroup, self.actor, hidden(comment), hidden(extra)
        )

    # Edits

    def create_file(self, editgroup: str, content: File, evidence: Any) -> str:
        self._require_editable(editgroup)
        return self._add(editgroup, creation(content, evidence))

    def create_and_accept(self, editgroup: str, files: Sequence[tuple[File, Any]]) -> None:
        """Fills a new editgroup with files, each with its evidence, and accepts it."""
        require_role(self.actor, "admin")
        _check_size(len(files))
        if files:
            self._store.edits.add(editgroup, [creation(*file) for file in files])
        self.accept_editgroup(editgroup)

    def update_file(self, editgroup: str, ident: str, content: File, evidence: Any) -> str:
        """The editor may have been shown the file without its credentials, which it keeps."""
        file = self._file_to_edit(editgroup, ident)
        kept = {
            name: restored(getattr(content, name), getattr(file, name)) for name in FATCAT_FIELDS
        }
        return self._add(editgroup, replacement(file, replace(content, **kept), evidence))

    def revert_file(self, editgroup: str, ident: str, revision: str, evidence: Any) -> str:
        file = self._file_to_edit(editgroup, ident)
        earlier = self.reader.files.revision(revision)
        if earlier is None:
            raise ConstraintError(f"There is no revision {revision}.")
        return self._add(editgroup, reversion(file, earlier, evidence))

    def redirect_file(self, editgroup: str, ident: str, target: str, evidence: Any) -> str:
        file = self._file_to_edit(editgroup, ident)
        return self._add(editgroup, redirection(file, self._file(target), evidence))

    def delete_file(self, editgroup: str, ident: str) -> str:
        return self._add(editgroup, deletion(self._file_to_edit(editgroup, ident)))

    def remove_edit(self, editgroup: str, edit_id: str) -> int:
        """Takes an edit out of an open editgroup, and says how many went.

        From a submitted one it is recorded, and takes all of a merge. As in Fatcat, an editgroup
        that it empties stays open.
        """
        is_submitted = self._own_and_open(editgroup).submitted
        holder = self.reader.edit(edit_id).editgroup.ident
        if holder != editgroup:
            raise UsageError(f"Edit {edit_id} is in another editgroup, {holder}.")
        if is_submitted:
            with self._reviewing(editgroup):
                return self._store.reviews.drop(editgroup, [edit_id], self.actor, now())
        self._store.reviews.remove_edit(edit_id)
        return 1

    def drop_edit(self, editgroup: str, edit_id: str) -> int:
        """A reviewer's `remove_edit`, which also rejects a job's editgroup that it empties."""
        with self._reviewing(editgroup):
            if (job := self.reader.editgroup(editgroup).job) is None:
                return self._store.reviews.drop(editgroup, [edit_id], self.actor, now())
            store, owner = self._store, self.reader.jobs.get(job)
            return drop_edits(store, owner, [editgroup], lambda _: [edit_id], self.actor).dropped

    # Accounts

    def rename_editor(self, editor: str, name: str) -> None:
        require_self_or_admin(self.actor, editor)
        try:
            self._store.accounts.rename(self.reader.editor(editor), name)
        except UsageError as error:
            raise EditorNameError(str(error)) from None
        except ConflictError as error:
            raise ConstraintError(str(error)) from None

    def start_session(self) -> str:
        """A short-lived token for a browser, which so never keeps the one that was typed.

        It ends no later than that one. Being stored like any other, it outlasts a restart of the
        server, and ends with `editor revoke`.
        """
        end = datetime.now(UTC) + SESSION_LIFETIME
        if expiry := self._store.accounts.expiry(self._token):
            end = min(end, datetime.fromisoformat(expiry))
        return self._store.accounts.issue_token(self.actor, end)

    def end_session(self) -> None:
        self._store.accounts.end_token(self._token)

    def _add(self, editgroup: str, edit: Edit) -> str:
        size, is_repeat = self._store.reviews.count_edits(editgroup, edit.before)
        if is_repeat:
            raise ConstraintError(
                f"Editgroup {editgroup} already has an edit of file {edit.after.ident}. "
                "Remove that edit first."
            )
        _check_size(size + 1)
        return self._store.edits.add(editgroup, [edit])[0]

    def _file_to_edit(self, editgroup: str, ident: str) -> File:
        self._require_editable(editgroup)
        return self._file(ident)

    def _file(self, ident: str) -> File:
        file = self._store.files.look_up("ident", ident)
        if file is None:
            raise NotFoundError(f"There is no file {ident}.")
        return file

    def _require_editable(self, ident: str) -> None:
        """A job answers for what its editgroups hold and say."""
        job = self._own_and_open(ident).job
        if job is not None:
            raise ClosedError(
                f"Editgroup {ident} belongs to job {job}: it can only be reviewed. Open a new one."
            )

    def _own_and_open(self, ident: str) -> Editgroup:
        editgroup = self.reader.editgroup(ident)
        require_self_or_admin(self.actor, editgroup.editor.ident)
        if editgroup.accepted:
            raise AcceptedError(f"Editgroup {ident} has been accepted already.")
        if editgroup.rejected:
            raise ClosedError(f"Editgroup {ident} has been rejected. Open a new one.")
        return editgroup

    @contextmanager
    def _reviewing(
        self, ident: str, seen: Contents | None = None, *, is_accept: bool = False
    ) -> Iterator[None]:
        """Around a decision on an editgroup: keeps its job's state, if any, in step."""
        editgroup = self._own_and_open(ident)
        if seen and not (editgroup.submitted and seen == self.reader.contents(ident)):
            what = "changed" if editgroup.submitted else "been withdrawn"
            raise ConflictError(
                f"Editgroup {ident} has {what} since you saw it, so nothing was done. "
                "Look at it again."
            )
        job = self.reader.check_decision(editgroup)
        yield
        if job:
            conclude(self._store, job, has_accepted=is_accept)


def _check_size(edits: int) -> None:
    if edits > MAX_EDITS:
        raise UsageError(f"That would pass the limit of {MAX_EDITS:,} edits in an editgroup.")
