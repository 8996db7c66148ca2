"""Signing in. A browser is given a short-lived token of its own, never the one that was typed.

It is stored as any other, so it outlasts a restart and ends with `editor revoke`.
"""

from datetime import UTC, datetime, timedelta

from filemend._catalog.editing import editing
from filemend._catalog.roles import authenticate
from filemend._model.history import Editor
from filemend._store.sql.store import SqlStore

LIFETIME = timedelta(hours=12)


def sign_in(store: SqlStore, token: str) -> str:
    """A session for the token's editor, which ends no later than the token does."""
    # Strangers must not get to wait for the write lock.
    authenticate(store, token)
    with editing(store, token) as changes:
        end = datetime.now(UTC) + LIFETIME
        if expiry := store.tokens.expiry(token):
            end = min(end, datetime.fromisoformat(expiry))
        return store.tokens.issue(changes.actor, end)


def signed_in(store: SqlStore, session: str) -> Editor | None:
    return store.tokens.editor(session) if session else None


def sign_out(store: SqlStore, session: str) -> None:
    store.tokens.end(session)
