"""The volumes as users see them: each with its state and its figures."""

from msgspec.structs import replace

from filemend._model.volume import Volume, VolumeState
from filemend._store.records import StoredVolume, findings_among
from filemend._store.sql.sql_store import SqlStore
from filemend._volumes.survey import Survey


def volumes_of(store: SqlStore, *, retired: bool = False) -> list[Volume]:
    """In order of address, with the retired ones last. It writes nothing."""
    survey = Survey(store)
    volumes, originals = [], {mirror.id: one for one, mirror in store.mirrors.pairs()}
    strays = store.strays.by_volume()
    for volume in survey.volumes.values():
        found = survey.presence(volume)
        state: VolumeState = "online" if found.anchor else "offline"
        shown = _volume(store, volume, state, found.reason, found.advice)
        if volume.id in strays:
            shown = replace(shown, findings=shown.findings + strays[volume.id].count)
        if original := originals.get(volume.id):
            counts = store.mirrors.counts(volume)
            findings = shown.findings + findings_among(counts)
            shown = replace(
                shown, mirror_of=original.name, behind=counts["behind"], findings=findings
            )
        volumes.append(shown)
    others = (one for one in store.volumes.layout().by_id.values() if one.id not in survey.volumes)
    given_up = sorted((one for one in others if retired and one.retired), key=lambda one: one.name)
    return volumes + [_volume(store, one, "retired", None, None) for one in given_up]


def _volume(
    store: SqlStore,
    volume: StoredVolume,
    state: VolumeState,
    reason: str | None,
    advice: str | None,
) -> Volume:
    return Volume(
        name=volume.name,
        address=volume.address or "/",
        storage=volume.storage,
        state=state,
        reason=reason,
        advice=advice,
        is_removable=volume.is_removable,
        **store.volumes.totals(volume)._asdict(),
    )
