"""The rows of a load's inputs that are files to catalog, and not listings.

Such a file joins the volume that holds it. It makes no volume of its folder, which may be a home.
"""

from collections.abc import Generator, Mapping
from contextlib import closing

from filemend._engine.task import Run
from filemend._formats.chunks import Row, Unusable
from filemend._model import outcomes
from filemend._model.digests import OPTIONAL_ALGORITHMS
from filemend._model.errors import InputError
from filemend._model.messages import Notice
from filemend._model.observation import Observation
from filemend._rules.location_rules import locations_of
from filemend._sources.damage import Damage, Skipped
from filemend._sources.hashing import with_usual
from filemend._sources.packages.names import is_container_name
from filemend._sources.scan.scanning import scan_files
from filemend._sources.storage.addresses import ReadOptions, SourceFile, shown
from filemend._sources.storage.registry import LOCAL
from filemend._store.sql.sql_store import SqlStore
from filemend._tasks.load.container_rows import container_rows
from filemend._tasks.load.folder_rows import FolderOptions, replaced_at
from filemend._tasks.load.suspect_rows import SuspectRows
from filemend._tasks.rows.unhashed_objects import files_at
from filemend._volumes.survey import Survey


class SingleFiles:
    def __init__(
        self, run: Run[SqlStore], inputs: Mapping[int, str], options: FolderOptions
    ) -> None:
        """`inputs` has paths by their numbers among the job's."""
        self._run, self._inputs, self._survey = run, inputs, Survey(run.store)
        self._suspects = SuspectRows(run)
        held = filter(run.store.files.may_hold, OPTIONAL_ALGORITHMS)
        algorithms = with_usual([*options.digests, *held])
        self._options = ReadOptions(algorithms, as_file=True, pronom=options.pronom)

    def is_input(self, number: int) -> bool:
        return number in self._inputs

    def filled_inputs(self) -> set[int]:
        return set(self._inputs)

    def rows(self) -> Generator[tuple[int, list[Row]]]:
        numbers = {shown(path): number for number, path in self._inputs.items()}
        files = [self._file(path) for path in dict.fromkeys(self._inputs.values())]
        with self._suspects, closing(scan_files(files)) as scan:
            for batch in scan:
                for seen in batch.observations:
                    assert seen.place
                    if value := self._checked(seen):
                        yield numbers[seen.place.source], [Row(1, value, b"")]
                failures: list[Skipped | Damage] = [*batch.skipped, *batch.damages]
                for unread in failures:
                    self._run.watch(Notice(message=str(unread)))
                    reject = Unusable(outcomes.DAMAGED, str(unread))
                    yield numbers[unread.source], [Row(1, reject, b"")]
            for seen, value in self._suspects.judged():
                assert seen.place
                yield numbers[seen.place.source], [Row(1, value, b"")]
        for file in (one for one in files if is_container_name(one.address)):
            values = container_rows(self._run, file, lambda path: False)
            yield numbers[file.name], [Row(line, one, b"") for line, one in enumerate(values, 2)]

    def _file(self, path: str) -> SourceFile:
        holder = self._survey.holder(path)
        if holder and not holder.anchor:
            raise InputError(
                f"{shown(path)} is at the address of the volume {holder.volume.name}, which is "
                f"offline: {holder.reason}. Mount it, or load the file's folder."
            )
        try:
            size = LOCAL.status(path).size
        except OSError:
            # The scan names the cause.
            size = 0
        volume = holder.volume.name if holder else None
        return SourceFile(path, size, options=self._options, volume=volume)

    def _checked(self, seen: Observation) -> Observation | Unusable | None:
        """None if it is held back."""
        location = locations_of(seen)[0]
        holders = files_at(self._run.store, str(location.path), location.volume)
        volume = self._run.store.volumes.layout().by_name.get(location.volume or "")
        if volume and not holders and self._suspects.holds_back(seen, volume.id):
            return None
        return replaced_at(str(location.path), holders, seen) or seen
