"""The geometry of charts. Widths are in per cent and heights in pixels; templates draw them."""

from collections.abc import Sequence

from msgspec import Struct

from filemend._model.job import Job

# So that one in a million can be told from none.
_THINNEST_BAR = 0.6
_WIDEST_COLUMN = 12


class Column(Struct, frozen=True):
    job: Job
    left: float
    middle: float
    width: float
    # Heights.
    files: int
    incomplete: int


def bar_width(part: int, whole: int) -> float:
    if part <= 0 or part >= whole:
        return 100 if part > 0 else 0
    return round(min(max(100 * part / whole, _THINNEST_BAR), 100 - _THINNEST_BAR), 2)


def columns(jobs: Sequence[Job], height: int) -> list[Column]:
    """For each job, the catalog's files when it ended, and those of them with a gap."""
    most = max(job.files or 0 for job in jobs)
    step = 100 / len(jobs)
    width = min(step * 0.7, _WIDEST_COLUMN)

    def scaled(count: int | None) -> int:
        return max(round(height * count / most), 1) if count else 0

    middles = (step * (at + 0.5) for at in range(len(jobs)))
    return [
        Column(
            job,
            round(middle - width / 2, 2),
            round(middle, 2),
            round(width, 2),
            scaled(job.files),
            scaled(job.incomplete),
        )
        for job, middle in zip(jobs, middles, strict=True)
    ]
