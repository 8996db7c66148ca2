"""What a job was asked to do, stored so that another process can go on with it."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct, convert, to_builtins

from filemend._engine.task import Task
from filemend._engine.work_folders import find_folder, remove_folder
from filemend._model.credentials import without_credentials
from filemend._model.errors import ConflictError, DamagedRowError, UsageError
from filemend._model.job import JobOptions
from filemend._store.interface import Store
from filemend._system.filesystem import atomic_write

T = TypeVar("T", bound=Task[Any])


# In the job's folder: its task, if that holds a credential, which no catalog may.
_PRIVATE_TASK = "task.json"
_ANYWHERE = {"scheduler": None}


class _Recipe(Struct, frozen=True):
    kind: str
    # None if it is in the job's folder, or if a catalog's upgrade has dropped it.
    task: Any
    options: JobOptions
    folder: str
    # The `identities` of the catalog in which the job began.
    catalog: list[str]


def write_recipe(
    store: Store, task: Task[Any], options: JobOptions, folder: Path
) -> tuple[str, str | None]:
    """The recipe, and what `keep_private` must keep beside it.

    The standard library's JSON keeps a path that is not UTF-8, as escapes.
    """
    recipe = _Recipe(task.kind, task, options, str(folder), store.identities())
    fields = to_builtins(recipe, enc_hook=lambda open_file_or_function: None)
    paths = {*task.input_paths(), options.rejects, options.work_dir, recipe.folder, *recipe.catalog}
    try:
        "".join(text for text in _texts(fields) if text not in paths).encode()
    except UnicodeEncodeError as error:
        text = next(text for text in _texts(fields) if error.object[error.start] in text)
        raise UsageError(f"{text!a} is not valid UTF-8, so a job cannot keep it.") from None
    # The job's report has it.
    fields["options"]["description"] = None
    if all(text == without_credentials(text) for text in _texts(fields["task"])):
        return json.dumps(fields), None
    return json.dumps(fields | {"task": None}), json.dumps(fields["task"])


def keep_private(folder: Path, task: str) -> None:
    with atomic_write(folder / _PRIVATE_TASK) as stream:
        stream.write(task.encode())


def read_task(store: Store, job_id: int, kind: type[T]) -> T:
    fields, path = _read(store, job_id).task, read_options(store, job_id)[1] / _PRIVATE_TASK
    if fields is None and not path.is_file():
        raise ConflictError(
            f"Job {job_id} cannot be resumed: an earlier release began it, or the credential of "
            "its source is gone. What it has done stays. Run its command again, or undo it."
        )
    task: T = convert(fields or json.loads(path.read_text()), kind)
    return task


def read_options(store: Store, job_id: int) -> tuple[JobOptions, Path]:
    """A job's options and its work folder, as they are for this catalog where it is now."""
    recipe = _read(store, job_id)
    return find_folder(store, recipe.options, Path(recipe.folder), recipe.catalog)


def repeats(store: Store, job_id: int, earlier_id: int) -> bool:
    """Whether a job was asked for all that an earlier one was, as far as its recipe tells."""
    later, earlier = _read(store, job_id), _read(store, earlier_id)
    is_same = not earlier.task or (later.task or {}) | _ANYWHERE == earlier.task | _ANYWHERE
    return is_same and later.kind == earlier.kind and later.options.limit is None


def remove_folder_of(store: Store, job_id: int) -> None:
    remove_folder(store, read_options(store, job_id)[1])


def _read(store: Store, job_id: int) -> _Recipe:
    try:
        return convert(json.loads(store.jobs.recipe(job_id)), _Recipe)
    except ValueError as error:
        raise DamagedRowError(f"The recipe of job {job_id} is damaged ({error}).") from None


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for part in value.items() if isinstance(value, dict) else value:
            yield from _texts(part)
