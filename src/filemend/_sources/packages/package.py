"""What bags and OCFL objects share: a folder that declares its files and their digests."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from filemend._model.digests import ALGORITHMS
from filemend._model.fixity import FindingKind
from filemend._model.location import normal_form
from filemend._model.messages import printable
from filemend._model.observation import Observation
from filemend._model.repair import SET_ASIDE, UNFINISHED
from filemend._sources.damage import LEADS_OUTSIDE, UNREADABLE, cause_of
from filemend._sources.packages.names import most_bytes_of
from filemend._sources.packages.trees import HASHES, Link, Tree, digests_in, tree_at

UNLISTED = "no manifest lists it"
_MOST_FLAWS = 1000
_BY_LABEL = {name.replace("_", ""): name for name in HASHES}
_DIGEST = {name: re.compile(f"[0-9a-f]{{{2 * new().digest_size}}}") for name, new in HASHES.items()}

# Lower-case hex, by algorithm.
Declared = dict[str, str]


class Fault(NamedTuple):
    """Something wrong with a package. The reason is a clause about the path."""

    verdict: FindingKind
    path: str
    reason: str

    def __str__(self) -> str:
        return printable(f"{self.path}: {self.reason}")


class _RefusedError(Exception):
    """Its argument is the fault for which a package is read no further."""


class Package:
    """A name is a path within the package. Only `read` fills the attributes.

    All that belongs to it and is no payload is a tag file, in an OCFL object too.
    """

    # As `Root.kind` has it.
    kind: ClassVar[str]

    def __init__(self, path: str, tree: Tree | None = None) -> None:
        self.path = path
        self._top = path.rstrip("/")
        self._tree = tree or tree_at(path)
        self.payload: dict[str, Declared] = {}
        # Those that another tag file gives digests for, and which of them do not have those.
        self.tag_files: dict[str, Declared] = {}
        self._unsound: set[str] = set()
        # The tag files from which any digest was taken.
        self.sources: set[str] = set()
        # Whether it passes a limit. It then declares nothing, and has that one fault.
        self.is_refused = False
        # The payload that need not be there.
        self.optional: set[str] = set()
        self.faults: list[Fault] = []
        # The algorithms that it uses and that cannot be computed here.
        self.unknown_algorithms: set[str] = set()
        self._is_read = False
        self._flaws = 0

    @staticmethod
    def is_marked_by(names: set[str]) -> bool:
        """Whether a folder with these entries is such a package, if only a damaged one."""
        raise NotImplementedError

    def is_tag_file(self, name: str) -> bool:
        """Whether a file belongs here although it is no payload."""
        raise NotImplementedError

    def may_hold_package(self, name: str) -> bool:
        """Whether a folder is searched for packages. A bag within a bag is only payload."""
        return False

    def total_fault(self) -> Fault | None:
        """How the payload differs from the total that the package states."""
        return None

    def read(self) -> None:
        """Reads and checks all but the payload, once."""
        if self._is_read:
            return
        self._is_read = True
        try:
            self._read()
        except _RefusedError as refusal:
            self.is_refused, self.faults = True, list(refusal.args)
            self.payload, self.tag_files, self.optional = {}, {}, set()

    def declared(self, name: str) -> Declared:
        self.read()
        return self.payload.get(name) or self.tag_files.get(name, {})

    def fault_at(self, path: str) -> Fault | None:
        """Of a tag file, such as a wrong total."""
        self.read()
        faults = () if self.name_of(path) in self.payload else (*self.faults, self.total_fault())
        return next((one for one in faults if one and one.path == path), None)

    def tag_names(self) -> list[str]:
        """Of the tag files that are there, less what `repair` keeps among them."""
        names = filter(self.is_tag_file, self.files - self.payload.keys())
        return sorted(name for name in names if not name.endswith((SET_ASIDE, UNFINISHED)))

    def sound_tag_names(self) -> list[str]:
        """Of the tag files that are to be cataloged as they are."""
        self.read()
        names = () if self.is_refused else self.tag_names()
        return [one for one in names if not (one in self._unsound or self.leads_outside(one))]

    def unlisted_names(self) -> list[str]:
        """Of the files that lie among the payload, although no manifest lists them."""
        self.read()
        names = () if self.is_refused else self.files - self.payload.keys()
        return sorted(name for name in names if not self.is_tag_file(name))

    def observations(
        self, is_excluded: Callable[[str], bool]
    ) -> Iterator[tuple[str, Observation] | Fault]:
        """By name, the payload and any damaged tag file, as they are declared.

        A file is read only if a catalog keeps none of its digests.
        """
        self.read()
        damaged = sorted(self._unsound.intersection(self.tag_files).difference(self.payload))
        for name in *self.payload, *damaged:
            if is_excluded(self.path_of(name)):
                continue
            declared = self.declared(name)
            kept: dict[str, Any] = {one: declared[one] for one in ALGORITHMS if one in declared}
            if not kept:
                found = self.verify(name, declared, also=["sha256"])
                if isinstance(found, Fault):
                    yield found
                    continue
                kept = {"sha256": found["sha256"]}
            for id in self._ids(name) if name in self.payload else [None]:
                yield name, Observation(**kept, id=id)

    def verify(self, name: str, declared: Declared, also: Iterable[str] = ()) -> Declared | Fault:
        """Reads a file. Gives its digests, unless one is not as declared."""
        try:
            found = self._tree.digests(self._opened(name), (*declared, *also))
        except OSError as error:
            return self._unread(name, error)
        return self._compared(name, found, declared)

    def path_of(self, name: str) -> str:
        return f"{self._top}/{name}"

    def declares(self, path: str, digests: Iterable[str]) -> bool:
        """Whether the path is to hold these bytes. Other bytes there are corrupt, never edited."""
        return not set(digests).isdisjoint(self.declared(self.name_of(path)).values())

    def omits(self, path: str) -> bool:
        """Whether no file is to lie there."""
        name = self.name_of(path)
        return not (self.declared(name) or self.is_tag_file(name))

    def name_of(self, path: str) -> str:
        return "/".join(path.split("/")[self._top.count("/") + 1 :])

    def leads_outside(self, name: str) -> bool:
        """Whether by its spelling or through a link. It need not exist."""
        return not is_plain_path(name) or self._tree.leaves(self._top, name)

    @cached_property
    def files(self) -> set[str]:
        """All that is there but folders. No link is followed."""
        files = set()
        for one in self._tree.files_under(self._top, self.may_hold_package):
            if isinstance(one, str):
                files.add(one)
            else:
                self.faults.append(self._unread(*one))
        return files

    # For each kind of package

    def _read(self) -> None:
        raise NotImplementedError

    def _ids(self, name: str) -> Iterable[str | None]:
        """One for each location that a payload file is."""
        return [None]

    def _contents(self, name: str) -> bytes | None:
        """Those of a file that is parsed. If it cannot be read, that is a fault."""
        try:
            self._require_small(name)
            return b"".join(self._tree.chunks(self._opened(name)))
        except OSError as error:
            self.faults.append(self._unread(name, error))
            return None

    def _require_small(self, name: str) -> None:
        if self._tree.size(self._opened(name)) > (most := most_bytes_of(name)):
            self._refuse(name, f"it passes the limit of {most >> 20} MiB")

    def _refuse(self, name: str, reason: str) -> None:
        reason += ", so its package is not read"
        raise _RefusedError(Fault("unreadable", self.path_of(name), reason))

    def _malformed(self, name: str, reason: str) -> None:
        self._flaws += 1
        if self._flaws > _MOST_FLAWS:
            self._refuse(name, f"{reason}. That passes the limit of {_MOST_FLAWS:,} flaws")
        self.faults.append(Fault("unreadable", self.path_of(name), reason))

    def _verify_tag_file(self, name: str, parsed: bytes | None) -> None:
        """One that has been parsed is judged by those very bytes, and is not read again."""
        declared = self.tag_files[name]
        if parsed is None:
            found = self.verify(name, declared)
        else:
            found = self._compared(name, digests_in(iter([parsed]), declared), declared)
        if isinstance(found, Fault):
            self.faults.append(found)
            self._unsound.add(name)

    def _compared(self, name: str, found: Declared, declared: Declared) -> Declared | Fault:
        reason = difference(found, declared)
        return Fault("changed", self.path_of(name), reason) if reason else found

    def _declare(
        self, files: dict[str, Declared], source: str, name: str, algorithm: str, digest: str
    ) -> None:
        """Takes one entry of the file `source` into `files`, or else notes its fault."""
        digest = digest.lower()
        self.sources.add(source)
        if name not in self._plain_files and name not in files and self.leads_outside(name):
            self._malformed(source, f"the path {printable(name)} may lead outside")
        elif not _DIGEST[algorithm].fullmatch(digest):
            self._malformed(source, f"what it gives for {printable(name)} is no {algorithm}")
        elif files.setdefault(name, {}).setdefault(algorithm, digest) != digest:
            self._malformed(source, f"it gives {printable(name)} a second, different {algorithm}")

    def _known(self, label: str) -> str | None:
        algorithm = algorithm_named(label)
        if algorithm is None:
            self.unknown_algorithms.add(label)
        return algorithm

    def _on_disk(self, *spellings: str) -> str:
        """The name of the file that one of them means, in NFC or NFD, or else the first."""
        for name in spellings:
            if name in self.files:
                return name
        found = (self._by_normal_form.get(normal_form(name)) for name in spellings)
        return next(filter(None, found), spellings[0])

    @cached_property
    def _plain_files(self) -> set[str]:
        """The listing has come to these by no link, so none leads outside."""
        return {name for name in self.files if type(name) is not Link and is_plain_path(name)}

    @cached_property
    def _by_normal_form(self) -> dict[str, str]:
        return {normal_form(name): name for name in sorted(self.files) if not name.isascii()}

    def _opened(self, name: str) -> str:
        """The path of a file that may be opened."""
        if self.leads_outside(name):
            raise OSError(LEADS_OUTSIDE)
        return self.path_of(name)

    def _unread(self, name: str, error: OSError) -> Fault:
        if isinstance(error, FileNotFoundError):
            return Fault("missing", self.path_of(name), "its bag or object requires it")
        return Fault("unreadable", self.path_of(name), f"{UNREADABLE} ({cause_of(error)})")


def difference(found: Mapping[str, str | None], declared: Declared) -> str | None:
    """How some bytes differ from what is declared, in the digests that both have."""
    for algorithm, digest in declared.items():
        if found.get(algorithm) not in (None, digest):
            return f"{algorithm} {found[algorithm]} on disk, but {digest} is declared"
    return None


def is_plain_path(name: str) -> bool:
    """Whether it is relative, and each of its parts is a name."""
    return "\0" not in name and {"", ".", ".."}.isdisjoint(name.split("/"))


def algorithm_named(label: str) -> str | None:
    """None for one that cannot be computed here."""
    return _BY_LABEL.get("".join(filter(str.isalnum, label.lower())))


def digest_of(data: bytes, algorithm: str) -> str:
    return str(HASHES[algorithm](data).hexdigest())
