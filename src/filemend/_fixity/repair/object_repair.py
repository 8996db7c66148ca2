"""Restores a location in a bucket."""

from msgspec.structs import replace

from filemend._fixity.repair.context import RepairContext
from filemend._fixity.repair.file_checks import FileChecks
from filemend._fixity.writing.copies import Copy
from filemend._fixity.writing.objects import ObjectDestination, type_to_serve
from filemend._fixity.writing.sources import FileSources
from filemend._model.fixity import INTACT
from filemend._model.repair import Repair
from filemend._store.records import StoredFile, StoredLocation


def restore_object(
    run: RepairContext,
    file: StoredFile,
    sources: FileSources,
    checks: FileChecks,
    location: StoredLocation,
) -> Repair:
    checks.require_writable(location)
    target = ObjectDestination(str(location.path))
    if target.holds(file):
        modified = target.status and target.status.modified
        return checks.right_again(replace(location, modified=modified), None)
    cause = checks.cause(location, target.status.modified) if target.status else None
    if left := checks.unless_as_audited(location, target, cause):
        return left
    if run.dry_run:
        source, _ = sources.use(location, Copy.verify)
        return checks.outcome("restored", location, source=source)
    # Whoever wrote other bytes may have given them their own type.
    kept = target.status.mimetype if target.status and location.result == "corrupt" else None
    mimetype = kept or type_to_serve(file.mimetype, allows_scriptable=False)
    source, written = sources.use(location, lambda copy: target.restore(file, copy, mimetype))
    checks.note_written(location, source, written.set_aside)
    checks.note(replace(location, modified=written.status.modified), INTACT)
    return replace(checks.outcome("restored", location, source=source), set_aside=written.set_aside)
