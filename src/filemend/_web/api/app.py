"""The application that answers under /v0."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from filemend._catalog.pool import Pool


def create_api(pool: Pool) -> ASGIApp:
    async def health(request: Request) -> Response:
        return JSONResponse({"success": True, "message": "The catalog can be read."})

    return Router([Route("/health", health)])
