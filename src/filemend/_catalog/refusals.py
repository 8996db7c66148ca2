"""The ways in which a change by a signed-in editor is refused, which the API tells apart."""

from filemend._model.errors import ConflictError, FilemendError, NotFoundError, UsageError


class ForbiddenError(FilemendError):
    """The editor lacks the role, or does not own the editgroup."""


class CredentialsError(ForbiddenError):
    """The token is missing, unknown, expired or revoked."""


class NoEditgroupError(NotFoundError):
    """No editgroup has that ident."""


class NoEditorError(NotFoundError):
    """No editor has that ident or name."""


class ClosedError(ConflictError):
    """The editgroup can no longer be changed."""


class AcceptedError(ClosedError):
    """The editgroup has been accepted."""


class RedirectError(ConflictError):
    """Accepting the editgroup would make one redirect lead to another."""


class ConstraintError(UsageError):
    """A value is empty, is repeated, is taken, or names something that is not there."""


class StateError(UsageError):
    """A file in that state cannot be edited so."""


class EditorNameError(UsageError):
    """No editor may have that name."""
