"""Bags, by RFC 8493 and the drafts 0.93 to 0.97.

Not checked: labels other than Payload-Oxum, whether tag manifests list every manifest, profiles.
"""

import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress

from filemend._model.messages import printable
from filemend._sources.packages.package import Declared, Fault, Package, algorithm_named
from filemend._sources.packages.trees import Tree

_DECLARATION, _FETCH, _PAYLOAD = "bagit.txt", "fetch.txt", "data/"
_LINE_BREAK = re.compile(r"\r\n|\r|\n")
_VERSION = re.compile(r"BagIt-Version(\s*:\s*)([0-9]{1,4})\.[0-9]+\s*", re.IGNORECASE)
_ENCODING = re.compile(r"Tag-File-Character-Encoding(\s*:\s*)([!-~]+)\s*", re.IGNORECASE)
_MANIFEST = re.compile(r"(tag)?manifest-([^/]+)\.txt")
# The star is md5sum's mark for binary mode.
_ENTRY = re.compile(r"(\S+)[ \t]+\*?(.+)")
_FETCH_ENTRY = re.compile(r"\S+[ \t]+(?:-|[0-9]+)[ \t]+(.+)")
_OXUM = re.compile(r"Payload-Oxum\s*:\s*(.*?)\s*", re.IGNORECASE)
_TOTAL = re.compile(r"0*(0|[1-9][0-9]*)\.0*(0|[1-9][0-9]*)")
_ESCAPE = re.compile("%(0A|0D|25)", re.IGNORECASE)
_LINE_BREAK_ESCAPE = re.compile("%(0A|0D)", re.IGNORECASE)


class Bag(Package):
    kind = "bag"

    def __init__(self, path: str, tree: Tree | None = None) -> None:
        super().__init__(path, tree)
        self.encoding = "utf-8"
        # Whether its version is below 1.0.
        self.is_draft = True
        # The algorithm of each, by its name.
        self.manifests: dict[str, str] = {}
        self.tag_manifests: dict[str, str] = {}
        # How a manifest spells each name, where that differs.
        self.spellings: dict[str, str] = {}
        self._totals: dict[str, str] = {}
        # The tag files that have been parsed, until they are verified.
        self._parsed: dict[str, bytes | None] = {}

    @staticmethod
    def is_marked_by(names: set[str]) -> bool:
        manifests = filter(None, map(_MANIFEST.fullmatch, names))
        return _DECLARATION in names or (
            "data" in names and any(algorithm_named(one[2]) for one in manifests)
        )

    def is_tag_file(self, name: str) -> bool:
        return not name.startswith(_PAYLOAD)

    def total_fault(self) -> Fault | None:
        """None if a listed file is absent. One that is not listed may be counted or not."""
        if not self._totals or self.is_refused:
            return None
        try:
            listed = [self._tree.size(self.path_of(name)) for name in self.payload]
        except OSError:
            return None
        every = list(listed)
        for name in self.unlisted_names():
            with suppress(OSError):
                every.append(self._tree.size(self.path_of(name)))
        right = {(str(sum(sizes)), str(len(sizes))) for sizes in (listed, every)}
        for stated, source in self._totals.items():
            if not (total := _TOTAL.fullmatch(stated)) or total.groups() not in right:
                found = f"{sum(listed)}.{len(listed)}"
                reason = f"Payload-Oxum {found} on disk, but {stated} is declared"
                return Fault("changed", self.path_of(source), reason)
        return None

    def _read(self) -> None:
        self._read_declaration()
        for found in filter(None, map(_MANIFEST.fullmatch, sorted(self.files))):
            if algorithm := self._known(found[2]):
                (self.tag_manifests if found[1] else self.manifests)[found[0]] = algorithm
        if not self.manifests:
            self._malformed("", "the bag has no payload manifest of a known algorithm")
        listed = {one: self._read_manifest(one, self.payload) for one in self.manifests}
        for source, names in listed.items():
            if not self.is_draft and (omitted := self.payload.keys() - names):
                self._malformed(source, f"it omits {printable(min(omitted))}")
        for source in self.tag_manifests:
            self._read_manifest(source, self.tag_files)
        if _FETCH in self.files:
            self._read_fetch_list()
        if not (self.payload or self._tree.is_folder(self.path_of("data"))):
            self.faults.append(Fault("missing", self.path_of("data"), "every bag has this folder"))
        # Until 0.95 it had the second name.
        for source in filter(self.files.__contains__, ("bag-info.txt", "package-info.txt")):
            totals = (_OXUM.fullmatch(line) for _, line in self._lines(source))
            self._totals |= {total[1]: source for total in totals if total}
            break
        for name in self.tag_files:
            self._verify_tag_file(name, self._parsed.get(name))
        self._parsed.clear()

    def _contents(self, name: str) -> bytes | None:
        self._parsed[name] = data = super()._contents(name)
        return data

    def _read_declaration(self) -> None:
        if (data := self._contents(_DECLARATION)) is None:
            return
        first, _, second = _LINE_BREAK.sub("\n", data.decode("latin-1")).partition("\n")
        version, encoding = _VERSION.fullmatch(first), _ENCODING.fullmatch(second)
        self.is_draft = not (version and int(version[2]))
        if not (version and encoding and (self.is_draft or version[1] == encoding[1] == ": ")):
            expected = "'BagIt-Version: M.N' and 'Tag-File-Character-Encoding: NAME'"
            self._malformed(_DECLARATION, f"it is not just the lines {expected}")
        if encoding:
            try:
                "".encode(encoding[2])
                self.encoding = encoding[2]
            except (LookupError, UnicodeError):
                self._malformed(_DECLARATION, f"its encoding {encoding[2]} is unknown")

    def _read_manifest(self, source: str, files: dict[str, Declared]) -> set[str]:
        """Gives the names that it lists."""
        algorithm, listed = (self.manifests | self.tag_manifests)[source], dict[str, int]()
        for number, line in self._lines(source):
            if not (entry := _ENTRY.fullmatch(line)):
                self._malformed(source, f"line {number} is not a digest and a path")
                continue
            name = self._name(entry[2])
            if name.startswith("~") or (files is self.payload and self.is_tag_file(name)):
                self._malformed(source, f"line {number} has a path that is out of its scope")
                continue
            self._declare(files, source, name, algorithm, entry[1])
            listed[name] = times = listed.get(name, 0) + 1
            if times == 2 and not self.is_draft:
                self._malformed(source, f"it lists {printable(name)} twice")
            if name != entry[2]:
                self.spellings[name] = entry[2]
        return set(listed)

    def _read_fetch_list(self) -> None:
        for number, line in self._lines(_FETCH):
            entry = _FETCH_ENTRY.fullmatch(line)
            # In the drafts, a leading slash stands for the bag's own folder.
            name = entry and self._name(entry[1].removeprefix("/" if self.is_draft else ""))
            if name and name in self.payload:
                self.optional.add(name)
            else:
                self._malformed(_FETCH, f"line {number} is not a URL, a length and a listed path")

    def _name(self, written: str) -> str:
        """Tools differ on whether they escape `%`, so the files that are there decide."""
        written = written.removeprefix("./")
        if "%" not in written and written in self.files:
            return written
        by_rfc, by_drafts = (
            escape.sub(lambda found: chr(int(found[1], 16)), written)
            for escape in (_ESCAPE, _LINE_BREAK_ESCAPE)
        )
        spellings = (
            (by_drafts, by_rfc, written.replace("\\", "/"))
            if self.is_draft
            else (by_rfc, by_drafts)
        )
        return self._on_disk(*spellings, written, written.rstrip())

    def _lines(self, source: str) -> Iterator[tuple[int, str]]:
        """Those that are not blank, with their numbers."""
        try:
            text = (self._contents(source) or b"").decode(self.encoding, "surrogateescape")
            data = os.fsencode(text.removeprefix("\ufeff"))
        except UnicodeError:
            self._malformed(source, f"it is not in {self.encoding}, as {_DECLARATION} says")
            return
        # A list of the lines could take many times the memory of the text.
        lines = io.TextIOWrapper(io.BytesIO(data), sys.getfilesystemencoding(), "surrogateescape")
        for number, line in enumerate(lines, 1):
            if not line.isspace():
                yield number, line.removesuffix("\n")
