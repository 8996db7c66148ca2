"""What a job was asked to do, stored so that another process can go on with it."""

import json
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from msgspec import Struct, convert, to_builtins

from filemend._jobs.job_migration import upgrade_task
from filemend._jobs.task import Task
from filemend._jobs.work_folders import find_folder, remove_folder
from filemend._model.errors import CatalogError, DamagedRowError, UsageError
from filemend._model.job import JobOptions
from filemend._store.interface import Store

# The module and class of each kind of task.
_TASKS = {
    "load": ("loading", "Load"),
    "import": ("importing", "Import"),
    "backfill": ("backfill.backfilling", "Backfill"),
    "clean urls": ("cleaning", "CleanUrls"),
    "clean duplicates": ("cleaning", "CleanDuplicates"),
    "clean types": ("cleaning", "CleanTypes"),
    "set": ("set_fields", "Set"),
    "apply": ("apply_function", "Apply"),
    "audit": ("audit.accepting_findings", "AcceptFindings"),
    "undo": ("undo", "Undo"),
    "push": ("push.pushing", "Push"),
    "undo push": ("push.pushing", "UndoPush"),
}


class _Recipe(Struct, frozen=True):
    kind: str
    task: Any
    options: JobOptions
    folder: str
    format: int = 1
    # The `identities` of the catalog in which the job began. Format 1 has none.
    catalog: list[str] = []


def write_recipe(store: Store, task: Task[Any], options: JobOptions, folder: Path) -> str:
    """The standard library's JSON keeps a path that is not UTF-8, as escapes."""
    recipe = _Recipe(task.kind, task, options, str(folder), 2, store.identities())
    fields = to_builtins(recipe, enc_hook=lambda open_file_or_function: None)
    paths = {*task.input_paths(), options.rejects, options.work_dir, recipe.folder, *recipe.catalog}
    try:
        "".join(text for text in _texts(fields) if text not in paths).encode()
    except UnicodeEncodeError as error:
        text = next(text for text in _texts(fields) if error.object[error.start] in text)
        raise UsageError(f"{text!a} is not valid UTF-8, so a job cannot keep it.") from None
    return json.dumps(fields)


def read_task(store: Store, job_id: int) -> Task[Any]:
    recipe = _read(store, job_id)
    if recipe.kind not in _TASKS:
        raise CatalogError(f"This filemend cannot run a job of the kind {recipe.kind!r}.")
    if recipe.format == 1:
        upgrade_task(recipe.task)
    module, name = _TASKS[recipe.kind]
    task: Task[Any] = convert(recipe.task, getattr(import_module(f"filemend._jobs.{module}"), name))
    return task


def read_options(store: Store, job_id: int) -> tuple[JobOptions, Path]:
    """A job's options and its work folder, as they are for this catalog where it is now."""
    recipe = _read(store, job_id)
    return find_folder(store, recipe.options, Path(recipe.folder), recipe.catalog)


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
