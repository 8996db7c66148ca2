"""Which active files a command is about. All conditions must hold."""

from msgspec import Struct

from filemend._model.file import VALUE_FIELDS, File, field_bit, gaps


class Selection(Struct, frozen=True):
    # Pairs of a field and the value that it must have.
    equals: tuple[tuple[str, str | int], ...] = ()
    missing: tuple[str, ...] = ()
    # Any one of the five values is missing.
    incomplete: bool = False
    min_size: int | None = None
    max_size: int | None = None
    url_parts: tuple[str, ...] = ()
    # Idents or digests, of which a file must have one. The store looks them up.
    keys: tuple[str, ...] | None = None

    @property
    def required_gaps(self) -> int:
        return sum(field_bit(name) for name in set(self.missing) if name in VALUE_FIELDS)

    def matches(self, file: File) -> bool:
        """Whether a file meets every condition but `keys`."""
        return (
            file.state == "active"
            and all(_holds(getattr(file, name), value) for name, value in self.equals)
            and all(_lacks(file, name) for name in self.missing)
            and (not self.incomplete or gaps(file) != 0)
            and (self.min_size is None or (file.size is not None and file.size >= self.min_size))
            and (self.max_size is None or (file.size is not None and file.size <= self.max_size))
            and all(any(part in url.url for url in file.urls) for part in self.url_parts)
        )

    def among(self, files: list[File]) -> list[File]:
        """The files that match, of some that are all active."""
        return files if self == EVERYTHING else list(filter(self.matches, files))


EVERYTHING = Selection()


def _holds(stored: object, value: str | int) -> bool:
    return value in stored if isinstance(stored, tuple) else stored == value


def _lacks(file: File, name: str) -> bool:
    return bool(gaps(file) & field_bit(name)) if name in VALUE_FIELDS else not getattr(file, name)
