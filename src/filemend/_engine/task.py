"""What a kind of job must say for the engine to run it."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from filemend._engine.plans import OverlapError, Plan, Planned
from filemend._engine.store_workers import StoreWorkers
from filemend._model.job import JobOptions
from filemend._model.messages import Watcher
from filemend._store.interface import Store

S = TypeVar("S", bound=Store)

# Fills a plan from the store and a window's payload. It must pickle, must not write, and may be
# called again for the same window, in another process or while other writers wait.
Planner = Callable[[S, Any, Plan], None]


class Window(Struct, frozen=True):
    """The rows or files of one commit."""

    payload: Any
    # How much progress it is, in the unit of `WorkSize.total`.
    size: int
    # Where the next window starts. It is stored as JSON.
    cursor: Any
    # Records more in the transaction of the window's edits, once those are in.
    with_commit: Callable[[], None] | None = None


class WorkSize(Struct, frozen=True):
    """How much work staging has found."""

    total: int | None
    # For a dry run with a limit: how much there is without it, and how long it takes to stage.
    whole: int | None = None
    whole_stage_seconds: float | None = None


class Run(Generic[S]):
    """What a task works with."""

    def __init__(
        self, store: S, options: JobOptions, job_id: int | None, folder: Path, watch: Watcher
    ) -> None:
        self.store = store
        self.options = options
        self.job_id = job_id
        # For the job's own files. It outlives a crash, and is removed when the job ends.
        self.folder = folder
        self.watch = watch
        self.workers = StoreWorkers(store)
        # What must end when the job stops, although its error may be kept for long.
        self.closing = ExitStack()
        self.is_resumed = False
        # Sentences for the report, which the task adds as it stages or finishes.
        self.notes: list[str] = []
        self.empty_inputs: list[str] = []
        self.mirror_findings = 0
        # The task's own record of what it has staged, as JSON. It is stored when staging ends,
        # and whenever the task calls `save_staged`.
        self.staged: Any = None
        self.save_staged: Callable[[], None] = lambda: None

    @property
    def editgroup_size(self) -> int:
        return min(self.options.batch_size, self.store.traits.largest_editgroup)

    @property
    def window_size(self) -> int:
        """Rows in a window: whole editgroups, but no more than half a second's rate."""
        return self.rows_in_a_window(weight=1)

    def rows_in_a_window(self, weight: int) -> int:
        """If the plan for each takes so many times the usual memory."""
        editgroups = self.store.traits.window // weight // self.editgroup_size
        size = max(editgroups, 1) * self.editgroup_size
        rate = self.options.rate
        return size if rate is None else max(min(size, int(rate / 2)), 1)


class Task(Struct, Generic[S], frozen=True):
    """A kind of job, on a `Store` or a `SqlStore`.

    Its fields are what the user asked for, and are stored for `resume`. One that only this process
    can use, such as an open file, is None after that.
    """

    kind: ClassVar[str]
    # Must be true of a task on a `SqlStore`. The engine checks it.
    needs_sql: ClassVar[bool] = False

    def description(self) -> str:
        """What its editgroups say, unless the user says otherwise."""
        raise NotImplementedError

    def check(self, store: S) -> None:
        """Raises if the job cannot start at all."""

    def stage(self, run: Run[S]) -> WorkSize:
        """Reads what can be read before the first edit. After a crash it is called again."""
        raise NotImplementedError

    def windows(self, run: Run[S], cursor: Any) -> Iterator[Window]:
        """The windows from a cursor on; from the start if it is None."""
        raise NotImplementedError

    def planner(self, run: Run[S]) -> Planner[S]:
        raise NotImplementedError

    def conclude(self, run: Run[S]) -> dict[str, int]:
        """Changes what no edit does, in the commit that follows the last window. Gives outcomes."""
        return {}

    def finish(self, run: Run[S]) -> None:
        """Does what is left once every window is committed. After a crash it is called again."""

    def plans_ahead(self) -> bool:
        """Whether windows are quick to make, so that several may wait for their commit."""
        return True

    def can_stage_again(self) -> bool:
        """False if the input will be gone once this process has ended."""
        return True

    def input_paths(self) -> tuple[str, ...]:
        return ()

    def input_names(self) -> list[str]:
        """Its listings, as messages and evidence name them."""
        return []

    def undoes(self) -> int | str | None:
        return None


class WindowPlanner(Struct, Generic[S], frozen=True):
    """Takes one window as far as it can go without the write lock."""

    planner: Planner[S]
    editgroup_size: int
    keeps_all_rejects: bool

    def __call__(self, store: S, window: Window) -> Planned:
        started = time.monotonic()
        try:
            planned = self._planned(store, window, encodes_early=True)
        except OverlapError:
            planned = self._planned(store, window, encodes_early=False)
        return replace(planned, seconds=time.monotonic() - started)

    def _planned(self, store: S, window: Window, encodes_early: bool) -> Planned:
        plan = Plan(store, keeps_all_rejects=self.keeps_all_rejects, encodes_early=encodes_early)
        self.planner(store, window.payload, plan)
        return plan.finish(self.editgroup_size)


def plan_windows(
    run: Run[S], task: Task[S], cursor: Any
) -> tuple[WindowPlanner[S], Iterator[tuple[Window, Planned]]]:
    """The planner, and each window with its plan. Workers plan ahead while the caller commits."""
    planner = WindowPlanner(task.planner(run), run.editgroup_size, run.options.rejects is not None)
    alone = not task.plans_ahead() or run.options.rate is not None
    if isinstance(windows := task.windows(run, cursor), Generator):
        run.closing.callback(windows.close)
    return planner, run.workers.map(planner, windows, alone=alone)
