"""Who edits, and whether the token allows it."""

from urllib.parse import urlencode

from msgspec import Raw

from filemend._model.errors import CatalogError, NotFoundError
from filemend._model.history import Editor
from filemend._store.fatcat.client import Client, RefusedError
from filemend._store.fatcat.journal import Journal
from filemend._store.fatcat.wire import WireEditor

# The API says whose a token is only by opening an editgroup, which could never be deleted.
UNKNOWN = Editor("", "(the token's editor)")


class FatcatEditors:
    def __init__(self, client: Client, journal: Journal) -> None:
        self._client = client
        self._journal = journal
        self._known: dict[str, Editor] = {}

    def for_job(self, name: str | None, *, submit: bool, dry_run: bool) -> Editor:
        if not dry_run:
            self._require_role(submit)
        if name in (None, "", UNKNOWN.name):
            return UNKNOWN if dry_run else self.of_token()
        query = urlencode({"username": name}, errors="replace")
        found = self._client.get(f"/editor/lookup?{query}", WireEditor)
        if found is None:
            raise NotFoundError(
                f"{self._client.url} has no editor {name!r}. Letter case matters. Without --editor "
                "and FILEMEND_EDITOR, the token's editor is used."
            )
        if submit and not dry_run and self.of_token().ident not in ("", found.editor_id):
            self._require("admin", f"is not {name}'s, and only an admin edits in another's name")
        return found.editor()

    def of_token(self) -> Editor:
        ident = self._journal.editor_of_token(self._client.token)
        return self.get(ident) if ident else UNKNOWN

    def get(self, ident: str) -> Editor:
        if ident not in self._known:
            found = self._client.get(f"/editor/{ident}", WireEditor)
            self._known[ident] = Editor(ident, found.username) if found else UNKNOWN
        return self._known[ident]

    def _require_role(self, submit: bool) -> None:
        """Otherwise the lack of it would show only at the first accept."""
        if submit:
            self._require("editor", "is not that of an active editor")
        else:
            self._require(
                "admin",
                "is not an admin's, and only an admin can accept edits. With --submit, any editor "
                "can leave them for review",
            )

    def _require(self, role: str, complaint: str) -> None:
        try:
            self._client.call("GET", f"/auth/check?role={role}", Raw, signed=True)
        except RefusedError as refusal:
            if not refusal.is_unauthorised:
                raise
            if refusal.name != "InsufficientPrivileges":
                complaint = "is wrong, revoked or expired. Check FATCAT_API_AUTH_TOKEN"
            raise CatalogError(f"The token for {self._client.url} {complaint}.") from None
