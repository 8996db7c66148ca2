"""The page for each way in which a request can fail."""

import logging

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from filemend._catalog.refusals import ForbiddenError
from filemend._model.errors import (
    CatalogError,
    ConflictError,
    FilemendError,
    InputError,
    NotFoundError,
    UsageError,
)
from filemend._web.site.visit import may_decide, page

_log = logging.getLogger(__name__)

NO_PAGE = "There is no page at this address."

_STATUSES = (
    (NotFoundError, 404),
    (ForbiddenError, 403),
    (UsageError, 400),
    (ConflictError, 409),
    (InputError, 409),
    (FilemendError, 503),
)

_TITLES = {
    400: "That could not be understood",
    403: "Not allowed",
    404: "Not found",
    405: "Not a page",
    409: "That cannot be done now",
    413: "Too large",
    503: "The catalog cannot be used just now",
}

_EXPLANATIONS = {
    404: NO_PAGE,
    405: "This address cannot be used in that way. Changes are made with the site's buttons.",
    500: "This is a bug in filemend. The server's log has the details.",
    503: "The server's log says why.",
}


def error_page(request: Request, error: Exception) -> Response:
    if isinstance(error, FilemendError):
        status = next(status for kind, status in _STATUSES if isinstance(error, kind))
        explanation = str(error)
        if isinstance(error, CatalogError):
            _log.error("%s", error)
            # Its words may name paths and hosts.
            explanation = explanation if may_decide(request) else _EXPLANATIONS[503]
    elif isinstance(error, HTTPException):
        status, explanation = error.status_code, _EXPLANATIONS.get(error.status_code, error.detail)
    else:
        status, explanation = 500, _EXPLANATIONS[500]
    response = page(
        request,
        "error.html",
        status=status,
        title=_TITLES.get(status, "Something went wrong"),
        explanation=explanation,
    )
    response.headers.update(getattr(error, "headers", None) or {})
    return response
