"""One run of a command that changes the catalog, or that writes outside it."""

from typing import Any, Literal

from msgspec import Struct

from filemend._model.errors import UsageError

JobState = Literal[
    "running", "accepting", "interrupted", "failed", "submitted", "done", "rejected", "undone"
]

# Those from which `resume` goes on.
STOPPED: tuple[JobState, ...] = "interrupted", "failed"

WarningKind = Literal["disputed", "truncated", "contradicted"]
MAX_BATCH_SIZE = 100_000

# The kinds of job that write outside the catalog. Only an operator may run them, never a server.
PUSH, UNDO_PUSH = "push", "undo push"
PUSH_KINDS = PUSH, UNDO_PUSH
SET_VOLUME, MOVE_VOLUME, RETIRE_VOLUME = "volume set", "volume move", "volume retire"
VOLUME_KINDS = SET_VOLUME, MOVE_VOLUME, RETIRE_VOLUME
# These write copies of files. Their undo changes only the catalog.
REPLICATE, FILL_MIRROR = "replicate", "repair"
# The kind that accepts an audit's findings, each of which may take several edits.
AUDIT = "audit"
# The kind that accepts the differences between a mirror and its original.
WAIVE = "waive"

# One that is `begun` may have been made, in part or not at all.
WriteState = Literal["begun", "made", "unmade"]
# The write-ahead log holds a job's newest pages a second time, up to about this much.
_LOG_BYTES = 300_000_000


class JobOptions(Struct, frozen=True, kw_only=True):
    """What every job takes."""

    description: str | None = None
    # A name. By default the token's editor, or else one named after the system user.
    editor: str | None = None
    # Plan everything, change nothing, and forecast the real run.
    dry_run: bool = False
    # The first N rows, or the next N files not yet tried.
    limit: int | None = None
    # Leave the edits for review.
    submit: bool = False
    # Edits in each editgroup.
    batch_size: int = 100
    # Rows a second.
    rate: float | None = None
    # A file for the rows that could not be applied.
    rejects: str | None = None
    # The folder for the job's spool.
    work_dir: str | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.batch_size <= MAX_BATCH_SIZE:
            raise UsageError(f"The batch size must be from 1 to {MAX_BATCH_SIZE:,}.")
        if "\0" in (self.description or ""):
            raise UsageError("A description cannot hold a NUL character.")
        if self.limit is not None and self.limit < 0:
            raise UsageError("The limit cannot be negative.")
        if self.rate is not None and not 0 < self.rate < float("inf"):
            raise UsageError("The rate must be a number above 0.")


class Forecast(Struct, frozen=True, kw_only=True):
    """What the whole job is expected to take. With a limit, it is scaled up from the sample."""

    rows: int
    counts: dict[str, int]
    edits: int
    seconds: float
    growth_bytes: int
    # None where the catalog's disk cannot be seen from here.
    free_bytes: int | None
    # A few of the edits, each with `ident`, `diff` and `evidence`.
    examples: list[dict[str, Any]]


class Reversal(Struct, frozen=True, kw_only=True):
    """How far a job or an editgroup has been undone."""

    # `pending` while an undo runs, waits for review or is to be resumed. `restored` once every
    # undo of it has been undone in turn.
    state: Literal["pending", "partial", "complete", "restored"]
    # The job that made it so.
    job: int
    # An undo of all of it has taken effect, so it can never again be resumed or reviewed.
    closed: bool = False


class Job(Struct, frozen=True, kw_only=True):
    """A job, as far as it has come. A dry run has a forecast, and no id."""

    id: int | None = None
    kind: str
    state: JobState
    editor: str
    description: str
    created: str
    updated: str
    undoes: int | str | None = None
    undone_by: int | None = None
    reversal: Reversal | None = None
    # `total` and each outcome seen.
    counts: dict[str, int] = {}
    # Files changed, by field.
    changes: dict[str, int] = {}
    # Each `Effect` of its edits, for its summary. Empty for a job of an earlier release.
    effects: dict[str, int] = {}
    # Files whose type was replaced, by old and then by new type.
    corrections: dict[str, dict[str, int]] = {}
    # Files whose type was kept although their bytes suggest another: by stored, then by that type.
    disputes: dict[str, dict[str, int]] = {}
    # Files whose bytes end early.
    truncated: int = 0
    # What else the operator should know of the run, such as the encoding of an input.
    notes: list[str] = []
    # The inputs that had no row, such as an empty folder or a table with only its header.
    empty_inputs: list[str] = []
    # The paths that differ or are lacking in the mirrors that it has found.
    mirror_findings: int = 0
    edits: int = 0
    editgroups: int = 0
    # Progress, in the job's own unit (rows or files). `total` is None while it is unknown.
    done: int = 0
    total: int | None = None
    # Seconds spent on `stage`, `apply` and in `total`.
    timings: dict[str, float] = {}
    bytes_before: int | None = None
    bytes_after: int | None = None
    # The catalog's files, and those of them with a gap, when the job ended.
    files: int | None = None
    incomplete: int | None = None
    error: str | None = None
    forecast: Forecast | None = None


class Checkpoint(Struct, frozen=True):
    """Where a job goes on after an interruption. It commits with the job's edits."""

    # Counts the checkpoints, so that a process that has fallen behind cannot write one.
    step: int = 0
    phase: Literal["stage", "apply", "finish", "clean", "review"] = "stage"
    # What the task has staged, and where its next window starts, both in its own terms.
    staged: Any = None
    cursor: Any = None
    rejects_bytes: int = 0
    # Who began to accept it.
    reviewer: str | None = None

    @property
    def has_come_to_review(self) -> bool:
        """Whether `accept` has begun on the job. If so, `resume` finishes that."""
        return self.phase == "review"


class Reject(Struct, frozen=True, gc=False, kw_only=True):
    """A row that could not be applied, or a file that was left alone, and why."""

    outcome: str
    reason: str
    # The input's name and the line in it; or a file's ident, and no line.
    subject: str
    line: int | None = None
    # As one line of the rejects file.
    text: str = ""

    def __str__(self) -> str:
        place = self.subject if self.line is None else f"{self.subject}, line {self.line}"
        return f"{place}: {self.outcome}: {self.reason}"


def place_of(reject: Reject) -> tuple[str, int]:
    """Rejects are kept and listed in this order."""
    return reject.subject, reject.line or 0


class FileWarning(Struct, frozen=True, gc=False, kw_only=True):
    """A doubt that a job has raised about a file. It changes neither outcome nor exit status."""

    kind: WarningKind
    ident: str
    # The type that the file had, and the one that its bytes suggest.
    stored_type: str | None
    observed_type: str | None
    # Where the bytes were read, as for an edit. If they contradict it, `found` has their values.
    evidence: Any


class Review(Struct, frozen=True, kw_only=True):
    """What came of accepting, rejecting or dropping. Editgroups in conflict stay waiting."""

    accepted: int = 0
    rejected: int = 0
    # Why each editgroup was skipped, by its ident.
    skipped: dict[str, str] = {}
    # Edits, where the other counts are of editgroups.
    dropped: int = 0
    # Sentences on what accepting has done to other jobs.
    consequences: list[str] = []


class Decision(Struct, frozen=True, kw_only=True):
    """Who accepted or rejected some editgroups, or dropped some edits."""

    action: Literal["accepted", "rejected", "dropped"]
    editor: str
    # Of the last of them.
    time: str
    count: int
    # The file whose edit was dropped, if it is only one.
    file: str | None = None
    # The undo in whose name they were rejected.
    undo: int | None = None


class Write(Struct, frozen=True):
    """What is made, and put back, as one: an object's type, or all the tag files of a bag."""

    # The name of the kind of target that can make it.
    target: str
    path: str
    # What is there before and after it, in the target's own terms.
    before: bytes
    after: bytes

    def reversed(self) -> "Write":
        return Write(self.target, self.path, self.after, self.before)


def room_for(growth: float) -> float:
    """The free space that a job needs to grow the catalog by so many bytes."""
    return growth + min(growth, _LOG_BYTES)


def target_name(target: int | str | None) -> str:
    """Of an undo: a job's id, or an editgroup's ident."""
    return f"{'job' if isinstance(target, int) else 'editgroup'} {target}"
