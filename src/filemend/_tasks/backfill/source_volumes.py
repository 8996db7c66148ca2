"""The volumes that a backfill makes of the folders that it reads."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from filemend._engine.task import Run
from filemend._model.errors import InputError
from filemend._model.location import LocationFilter, Root, is_under
from filemend._rules.exclusions import is_excluded
from filemend._sources.packages.discovery import root_at, with_packages
from filemend._sources.storage.addresses import address_of, is_remote, outermost
from filemend._sources.storage.registry import storage_of
from filemend._store.backends import require_sql
from filemend._store.interface import Store
from filemend._system.filesystem import STANDARD_INPUT
from filemend._tasks.rows.claimed_volumes import ClaimedVolumes, folder_of, new_volume_notes

_VOLUMES = "A volume"


class SourceVolumes(ClaimedVolumes):
    """A single file makes no volume, unless it lies at the address of one."""

    def __init__(self, run: Run[Store], sources: Sequence[str], exclude: tuple[str, ...]) -> None:
        store = require_sql(run.store, _VOLUMES)
        layout, loaded = store.volumes.layout(), {one.id for one in store.volumes.loaded()}
        addresses = (address_of(one) for one in sources if one != STANDARD_INPUT)
        folders, around = [], []
        for address in outermost(one for one in addresses if storage_of(one).has_folders):
            address = address.rstrip("/") or "/"
            if (folder := folder_of(address)) == address:
                folders.append(folder)
            elif layout.home(address, loaded).id:
                around.append(folder)
        super().__init__(run, list(dict.fromkeys([*folders, *around])))
        self.read = [
            *map(self.of_folder, around),
            *(
                volume
                for top in folders
                for volume in self.online_in(top, partial(is_excluded, top=top, patterns=exclude))
            ),
        ]

    def finish(self) -> None:
        """At the end of staging. Raises InputError if one has gone since it was claimed."""
        self.require_online(self.tests)
        self.remember([], self.read)
        self.report(self.read if self._run.job_id is None else ())

    def require_as_before(self, names: dict[str, str]) -> None:
        """`names` is what `names` gave when the job first read."""
        now = self.names()
        for address, name in names.items():
            if now.get(address) != name:
                raise InputError(f"The volume {name} is offline. Mount it, and resume the job.")

    def names(self) -> dict[str, str]:
        """By their addresses, as text that can be stored."""
        return {ascii(one.address): one.name for one in self.read}


def settle_roots(
    run: Run[Store],
    sources: Sequence[str],
    exclude: tuple[str, ...],
    files_under: Callable[[str], int],
) -> None:
    """Once the edits are made, keeps the job's volumes that have locations.

    A source counts as a loaded folder only if most of its files have one. Elsewhere the others
    were never meant for the catalog, and no audit is to call them new.
    """
    store, job = require_sql(run.store, _VOLUMES), run.job_id
    assert job is not None
    layout, loaded = store.volumes.layout(), dict[int, list[Root]]()
    waits = run.options.submit
    read = store.volumes.read_by(job)
    kept = {id for id in read if waits or store.locations.any_in(id)}
    with store.writing():
        # What is left is what other jobs have loaded.
        store.volumes.remember_roots(job, [])
        earlier = {one.id for one in store.volumes.loaded()}
        for root in store.volumes.roots():
            loaded.setdefault(root.volume, []).append(root)
        store.volumes.remember_roots(job, [], kept)
    roots = []
    for folder in (address_of(one).rstrip("/") or "/" for one in sources):
        volume = layout.home(f"{folder.rstrip('/')}/", kept).id
        own = loaded.get(volume, [])
        # Within a loaded folder, that one's kind and exclusions stand.
        if volume and not any(is_under(folder, one.path) for one in own):
            cataloged = store.locations.count_plain(LocationFilter(folder, volume=volume))
            if 0 < files_under(folder) < 2 * cataloged:
                root = (
                    Root(folder, exclude=exclude)
                    if is_remote(folder)
                    else root_at(folder, exclude, own)
                )
                roots.append(replace(with_packages(root), volume=volume))
                kept |= read.intersection(one.id for one in layout.below(folder))
    store.volumes.remember_roots(job, roots, kept - {root.volume for root in roots})
    run.notes += new_volume_notes([layout.by_id[id] for id in sorted(kept - earlier)])
