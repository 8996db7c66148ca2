"""The label that an operator gives a storage, which all the volumes on it share."""

from collections.abc import Iterable

from filemend._model.volume import Identity
from filemend._store.records import StoredVolume


def neighbours(identity: Identity | None, volumes: Iterable[StoredVolume]) -> list[StoredVolume]:
    """Those that lie on its storage, or that are labelled with the system's name for that."""
    if identity is None:
        return []
    return [
        one
        for one in volumes
        if (one.identity and one.identity.fails_with(identity))
        or (identity.storage and one.given_storage == identity.storage)
    ]


def label_on(identity: Identity | None, volumes: Iterable[StoredVolume]) -> str | None:
    """That of the newest neighbour that has one."""
    labelled = neighbours(identity, [one for one in volumes if one.given_storage])
    return max(labelled, key=lambda one: (one.seen, one.id)).given_storage if labelled else None
