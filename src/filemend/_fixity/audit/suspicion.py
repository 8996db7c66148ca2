"""Looks into a file that has changed, or has taken another's place, for signs of damage."""

from filemend._model.file import File, known_size
from filemend._sources.sniff.damage_signs import sign_of_damage
from filemend._sources.storage.addresses import open_blob


def suspicion_at(address: str, was: File) -> str | None:
    """Raises OSError or ChangedError if it cannot be looked into."""
    with open_blob(address) as blob:
        return sign_of_damage(blob, was.mimetype, known_size(was))
