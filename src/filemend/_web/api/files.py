"""The routes of files and their edits. Handlers bear the names that Fatcat's clients use."""

from typing import Any

from msgspec.structs import replace

from filemend._catalog.editing import Editing
from filemend._catalog.reading import Reading
from filemend._model.errors import NotFoundError, UsageError
from filemend._model.file import File
from filemend._web.api.bodies import BatchBody, FileBody
from filemend._web.api.editgroups import in_full, open_editgroup, unknown_group_as_in_fatcat
from filemend._web.api.errors import ApiError
from filemend._web.api.operations import Operations
from filemend._web.api.parameters import BeforeEdit, Ident, Limit, Md5, Sha1, Sha256, Uuid
from filemend._web.api.replies import EditgroupReply, EditReply, FileReply, HistoryReply, Success
from filemend._web.api.syntax import read_ident, read_uuid

operations = Operations()


@operations.add("GET /file/lookup", quick=True)
def lookup_file(
    reading: Reading, md5: Md5 = None, sha1: Sha1 = None, sha256: Sha256 = None
) -> FileReply:
    """Find an active file by exactly one digest.

    If several share it, this gives one of them.
    """
    digests = [digest for digest in (md5, sha1, sha256) if digest]
    if len(digests) != 1:
        message = "Give exactly one of md5, sha1 and sha256."
        raise ApiError(400, "MissingOrMultipleExternalId", message)
    file = reading.file_with(digests[0])
    if file is None:
        raise NotFoundError(f"No active file has the digest {digests[0]}.")
    return FileReply.of(file)


@operations.add("GET /file/rev/{rev_id}")
def get_file_revision(reading: Reading, rev_id: Uuid) -> FileReply:
    """Read a revision, accepted or not."""
    file = reading.revision(rev_id)
    if file is None:
        raise ApiError(404, "NotFound", f"There is no revision {rev_id}.")
    return replace(FileReply.of(file), ident=None, state=None)


@operations.add("GET /file/edit/{edit_id}")
def get_file_edit(reading: Reading, edit_id: Uuid) -> EditReply:
    """Read an edit, accepted or not."""
    return EditReply.of(reading.edit(edit_id))


@operations.add("GET /file/{ident}", quick=True)
def get_file(reading: Reading, ident: Ident) -> FileReply:
    """Read a file in any state.

    A redirect shows the revision and content of its target. A deleted file has neither.
    """
    file = reading.file(ident)
    if file is None:
        raise ApiError(404, "NotFound", f"There is no file {ident}.")
    return FileReply.of(file)


@operations.add("GET /file/{ident}/history")
def get_file_history(
    reading: Reading, ident: Ident, limit: Limit = 50, before_edit: BeforeEdit = None
) -> list[HistoryReply]:
    """List a file's accepted edits, newest first."""
    return list(map(HistoryReply.of, reading.history(ident, before_edit, limit)))


@operations.add("GET /file/{ident}/redirects")
def get_file_redirects(reading: Reading, ident: Ident) -> list[str]:
    """List the idents that redirect to a file."""
    return reading.redirects_to(ident)


@operations.add("POST /editgroup/auto/file/batch", role="admin", status=201)
def create_file_auto_batch(editing: Editing, body: BatchBody) -> EditgroupReply:
    """Create files in a new editgroup and accept it: all of them, or none."""
    editgroup = open_editgroup(editing, body.editgroup)
    editing.create_and_accept(editgroup, list(map(_to_create, body.entity_list)))
    return in_full(editing.reading, editing.reading.editgroup(editgroup))


@operations.add("POST /editgroup/{editgroup_id}/file", role="editor", status=201)
def create_file(editing: Editing, editgroup_id: Ident, body: FileBody) -> EditReply:
    """Propose a new file, which is `wip` until the editgroup is accepted."""
    with unknown_group_as_in_fatcat(editing):
        edit_id = editing.create_file(editgroup_id, *_to_create(body))
    return get_file_edit(editing.reading, edit_id)


@operations.add("DELETE /editgroup/{editgroup_id}/file/edit/{edit_id}", role="editor")
def delete_file_edit(editing: Editing, editgroup_id: Ident, edit_id: Uuid) -> Success:
    """Take an edit out of an open editgroup."""
    with unknown_group_as_in_fatcat(editing):
        editing.remove_edit(editgroup_id, edit_id)
    return Success(True, f"Edit {edit_id} has been removed.")


@operations.add("PUT /editgroup/{editgroup_id}/file/{ident}", role="editor")
def update_file(editing: Editing, editgroup_id: Ident, ident: Ident, body: FileBody) -> EditReply:
    """Propose a new revision, a redirect, or a return to a stored revision."""
    with unknown_group_as_in_fatcat(editing):
        if body.state is None and body.redirect is not None:
            target = read_ident("redirect", body.redirect)
            edit_id = editing.redirect_file(editgroup_id, ident, target, body.edit_extra)
        elif body.state is None and body.revision is not None:
            revision = read_uuid("revision", body.revision)
            edit_id = editing.revert_file(editgroup_id, ident, revision, body.edit_extra)
        else:
            edit_id = editing.update_file(editgroup_id, ident, body.content(), body.edit_extra)
    return get_file_edit(editing.reading, edit_id)


@operations.add("DELETE /editgroup/{editgroup_id}/file/{ident}", role="editor")
def delete_file(editing: Editing, editgroup_id: Ident, ident: Ident) -> EditReply:
    """Propose to delete a file. Its ident and history stay."""
    with unknown_group_as_in_fatcat(editing):
        edit_id = editing.delete_file(editgroup_id, ident)
    return get_file_edit(editing.reading, edit_id)


def _to_create(body: FileBody) -> tuple[File, Any]:
    if body.redirect is not None:
        raise UsageError("A new file cannot be a redirect.")
    return body.content(), body.edit_extra
