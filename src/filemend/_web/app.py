"""One application for a catalog: the API under /v0, and the web site everywhere else."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.responses import RedirectResponse
from starlette.routing import BaseRoute, Mount, Route

from filemend._catalog.pages.background import Background
from filemend._catalog.pool import Pool
from filemend._web.api.app import mounted_api
from filemend._web.site.app import create_site


def create_app(location: str) -> Starlette:
    """Raises a FilemendError at once if there is no SQLite or PostgreSQL catalog there."""
    pool = Pool(location)
    background = Background(pool.location)

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        try:
            yield
        finally:
            background.close()
            pool.close()

    routes: list[BaseRoute] = [
        mounted_api(pool),
        Route("/v0", RedirectResponse("/v0/openapi.json")),
        Mount("", create_site(pool, background)),
    ]
    return Starlette(routes=routes, lifespan=lifespan)
