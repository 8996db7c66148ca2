"""Fatcat's identifiers, which are UUIDs in base32 (idents) or hyphenated, and editors' tokens."""

import os
import re
import secrets
from base64 import b32decode, b32encode

from filemend._model.program import NAME

ALPHABET = b"abcdefghijklmnopqrstuvwxyz234567"
LAST_LETTERS = ALPHABET[::4]

_IDENT = re.compile(f"[{ALPHABET.decode()}]{{25}}[{LAST_LETTERS.decode()}]")
_PREFIXED = re.compile(r"([a-zA-Z]+)[_ ](.*)")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_ANY_LETTER = ALPHABET * 8
_LAST_LETTER = LAST_LETTERS * 32


def new_ident() -> str:
    """A random ident. The last letter carries three bits, as 26 letters hold two too many."""
    noise = os.urandom(26)
    return (noise[:25].translate(_ANY_LETTER) + noise[25:].translate(_LAST_LETTER)).decode()


def parse_ident(text: str) -> str | None:
    """The ident in lower case, or None if the text is not one."""
    lower = text.lower()
    return lower if _IDENT.fullmatch(lower) and text.isascii() else None


def parse_prefixed_ident(text: str, *kinds: str) -> str | None:
    """As `parse_ident`, for what a person types. One of the kinds may come first: `file_…`."""
    prefixed = _PREFIXED.fullmatch(text := text.strip())
    return parse_ident(prefixed[2] if prefixed and prefixed[1].lower() in kinds else text)


def parse_uuid(text: str) -> str | None:
    """The hyphenated UUID in lower case, or None if the text is not one."""
    lower = text.lower()
    return lower if _UUID.fullmatch(lower) else None


def ident_bytes(ident: str) -> bytes:
    """The UUID behind an ident. Fatcat sorts release ids by this, not by their text."""
    return b32decode(ident.upper() + "======")


def ident_of(raw: bytes) -> str:
    """The reverse of `ident_bytes`."""
    return b32encode(raw)[:26].decode().lower()


def format_uuid(raw: bytes) -> str:
    digits = raw.hex()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


_TOKEN = re.compile(rf"{NAME}_[A-Za-z0-9_-]{{43}}")


def new_token() -> str:
    """256 random bits, after a prefix by which a stray token can be recognised."""
    return f"{NAME}_{secrets.token_urlsafe(32)}"


def without_tokens(message: str) -> str:
    """For a message that quotes what somebody sent, which may be a token in the wrong place."""
    return _TOKEN.sub("(a token)", message)
