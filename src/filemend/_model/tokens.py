"""The secrets by which editors prove who they are."""

import re
import secrets

from filemend._model.program import NAME

_TOKEN = re.compile(rf"{NAME}_[A-Za-z0-9_-]{{43}}")


def new_token() -> str:
    """256 random bits, after a prefix by which a stray token can be recognised."""
    return f"{NAME}_{secrets.token_urlsafe(32)}"


def without_tokens(message: str) -> str:
    """For a message that quotes what somebody sent, which may be a token in the wrong place."""
    return _TOKEN.sub("(a token)", message)
