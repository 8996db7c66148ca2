"""Reads a posted form, and makes sure that it came from one of our own pages."""

import hmac
from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from filemend._catalog.refusals import ForbiddenError
from filemend._model.errors import UsageError
from filemend._model.limits import MAX_FORM_BYTES, MAX_FORM_TEXT

_MOST_FIELDS = 20


async def read_form(request: Request) -> dict[str, str]:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_FORM_BYTES:
                raise HTTPException(413, f"A form may hold at most {MAX_FORM_BYTES:,} bytes.")
        fields = parse_qsl(body.decode(), errors="strict", max_num_fields=_MOST_FIELDS)
    except (ValueError, ClientDisconnect):
        raise UsageError("The form could not be read. Load its page again.") from None
    form = {name: value.replace("\r\n", "\n").strip() for name, value in fields}
    if any(len(value) > MAX_FORM_TEXT for value in form.values()):
        raise UsageError(f"A field may hold at most {MAX_FORM_TEXT:,} characters.")
    return form


def csrf_token(cookie: str) -> str:
    """What every form carries. Another site can neither read the cookie nor derive this."""
    return hmac.new(cookie.encode(errors="replace"), b"csrf", "sha256").hexdigest()


def check_csrf(request: Request, form: dict[str, str], cookie: str) -> None:
    # Cookies are shared between the ports of a host, so a neighbour could plant one. Its pages
    # cannot forge this header.
    is_ours = request.headers.get("sec-fetch-site", "same-origin") in ("same-origin", "none")
    matches = hmac.compare_digest(form.get("csrf", "").encode(), csrf_token(cookie).encode())
    if not (cookie and is_ours and matches):
        raise ForbiddenError(
            "This form is out of date, or did not come from this site, so nothing was changed. "
            "Load its page again, with cookies allowed."
        )
