"""The steps to each format, in order. Together they must add up to schema.sql."""

from filemend._store.sql.database import Database, statements
from filemend._store.sql.migration import (
    claims,
    contents,
    first_locations,
    folders,
    late_urls,
    repairs,
    reports,
    search_index,
    type_sources,
    volumes,
)
from filemend._store.sql.migration.step import Step

_SQL = statements(__file__)


def _script(name: str, *, on_sqlite: bool = True) -> Step:
    """The statements of that name in steps.sql."""

    def advance(db: Database, reached: int) -> tuple[int, int]:
        if on_sqlite or not db.is_embedded:
            db.define(_SQL[name])
        return 0, 0

    return Step(name, advance)


STEPS: dict[int, list[Step]] = {
    2: [_script("tables of format 2"), contents.STEP],
    3: [
        # PostgreSQL rewrites a table for this. Coming first, a failure leaves the old format.
        _script("wider changed", on_sqlite=False),
        _script("columns of format 3"),
        _script("no indexes of locations"),
        # Format 2 may have been left before or in the middle of this.
        first_locations.STEP,
        _script("no migration table"),
        # This reads the recipes that the next one strips.
        type_sources.STEP,
        reports.JOBS,
        reports.AUDITS,
        repairs.STEP,
        late_urls.STEP,
        volumes.STEP,
        folders.STEP,
        claims.STEP,
        _script("first failures"),
        _script("strays"),
        *search_index.STEPS,
    ],
}
