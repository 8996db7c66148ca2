"""Tells what a container holds: ZIP, OLE, MP4, Matroska, Ogg or ASF.

In doubt the answer is the container's own type, which agrees with all that is built on it.
"""

import re
import struct
import zipfile
from collections.abc import Iterator
from contextlib import suppress

from filemend._sources.sniff.sample import (
    OLE_MAGIC,
    TAIL_BYTES,
    ZIP_MAGIC,
    Sample,
    SniffedType,
    guess,
)
from filemend._sources.wacz import ZIP_ERRORS, is_wacz, open_zip

_OOXML = "application/vnd.openxmlformats-officedocument."
_TYPE_BY_MEMBER = {
    "word/document.xml": _OOXML + "wordprocessingml.document",
    "xl/workbook.xml": _OOXML + "spreadsheetml.sheet",
    "ppt/presentation.xml": _OOXML + "presentationml.presentation",
    "FixedDocumentSequence.fdseq": "application/vnd.ms-xpsdocument",
    "FixedDocSeq.fdseq": "application/vnd.ms-xpsdocument",
    "doc.kml": "application/vnd.google-earth.kmz",
}
_DECLARED_TYPE = re.compile(rb"(?:application|image|model)/[a-z0-9.+-]{1,100}")
_MAIN_PART = re.compile(
    rb"(application/vnd\.(?:openxmlformats-officedocument|ms-(?:word|excel|powerpoint|visio))"
    rb"(?:\.\w+){1,3}?)\.main(?:\+xml)?[\"']"
)
_DEFAULT_TYPE = re.compile(rb"<(?:\w+:)?Default\s[^>]*+>")
# The main parts whose names do not follow that of their file's type.
_TYPE_BY_MAIN_PART = {
    "application/vnd.ms-word.template.macroenabledtemplate": (
        "application/vnd.ms-word.template.macroenabled.12"
    ),
}
_MAX_MEMBER_BYTES = 256 * 1024
_ZIP_END = struct.Struct("<20xH")

_OLE = "application/x-ole-storage"
_WORD, _EXCEL = "application/msword", "application/vnd.ms-excel"
_POWERPOINT, _OUTLOOK = "application/vnd.ms-powerpoint", "application/vnd.ms-outlook"
# By the first field of the root's class id.
_TYPE_BY_CLASS = {
    0x00020900: _WORD,
    0x00020906: _WORD,
    0x00020810: _EXCEL,
    0x00020820: _EXCEL,
    0x64818D10: _POWERPOINT,
    0x00020D0B: _OUTLOOK,
    0x00021201: "application/vnd.ms-publisher",
    0x00021A14: "application/vnd.visio",
    0x000C1084: "application/x-msi",
    0x74B78F3A: "application/vnd.ms-project",
}
_TYPE_BY_STREAM = {
    "worddocument": _WORD,
    "workbook": _EXCEL,
    "book": _EXCEL,
    "powerpoint document": _POWERPOINT,
    "pp40": _POWERPOINT,
    "__nameid_version1.0": _OUTLOOK,
    "__properties_version1.0": _OUTLOOK,
    "visiodocument": "application/vnd.visio",
    "matost": "application/vnd.ms-works",
    "\x05hwpsummaryinformation": "application/x-hwp",
}
# A name, the entry's kind, and the first field of its class id.
_OLE_ENTRY = struct.Struct("<64s2xB13xI44x")
_OLE_STORAGE = 1
_ENCRYPTED_OOXML = "encryptedpackage"

# An old QuickTime file has no file type box.
_FIRST_BOX = re.compile(
    rb"\0...(?:[fs]typ|moov|moof|wide|free|skip|pnot|sidx)|(?![ -~]{4})....mdat", re.DOTALL
)
_TYPE_BY_BRAND = {
    b"avif": "image/avif",
    b"avis": "image/avif",
    b"heic": "image/heic",
    b"heix": "image/heic",
    b"hevc": "image/heic-sequence",
    b"mif1": "image/heif",
    b"msf1": "image/heif-sequence",
    b"crx ": "image/x-canon-cr3",
    b"qt  ": "video/quicktime",
    b"M4A ": "audio/mp4",
    b"M4B ": "audio/mp4",
    b"M4P ": "audio/mp4",
    b"M4V ": "video/mp4",
}
_HANDLER = re.compile(rb"hdlr\0\0\0\0....(vide|soun)", re.DOTALL)
_MAX_BOXES = 32

_EBML_MAGIC = b"\x1a\x45\xdf\xa3"
_CODEC_KIND = re.compile(rb"\x86[\x83-\xa0]([AV])_[A-Z]")
_OGG_VIDEO = re.compile(rb"\x80theora|\x01video\0|BBCD\0|OVP80")
_OGG_AUDIO = re.compile(rb"\x01vorbis|OpusHead|\x7fFLAC|Speex   ")
_ASF_MAGIC = bytes.fromhex("3026b2758e66cf11")
_ASF_VIDEO, _ASF_AUDIO = bytes.fromhex("c0ef19bc4d5bcf11"), bytes.fromhex("409e69f84d5bcf11")


def container_verdict(sample: Sample) -> SniffedType | None:
    """None unless the file, which is not text, starts as one of these containers."""
    head = sample.head
    if head.startswith(ZIP_MAGIC):
        return _zip_verdict(sample)
    if head.startswith(OLE_MAGIC):
        return _ole_verdict(sample.excerpt)
    if _FIRST_BOX.match(head):
        return SniffedType(_mp4_type(sample))
    if head.startswith(_EBML_MAGIC):
        return SniffedType(_matroska_type(head))
    if head.startswith(b"OggS\0"):
        kind = "video" if _OGG_VIDEO.search(head) else "audio" if _OGG_AUDIO.search(head) else None
        return SniffedType(f"{kind or 'application'}/ogg")
    if head.startswith(_ASF_MAGIC):
        return SniffedType(_asf_type(head))
    return None


def holds_zip(tail: bytes) -> bool:
    """Whether a ZIP ends anywhere in a file's tail, which is enough for most readers."""
    return b"PK\x05\x06\0\0\0\0" in tail


def ends_as_zip(tail: bytes) -> bool:
    """Whether it ends with a ZIP's directory. Anything may come before a ZIP, such as a script."""
    start = tail.rfind(b"PK\x05\x06")
    if not 0 <= start <= len(tail) - _ZIP_END.size:
        return False
    (comment_size,) = _ZIP_END.unpack_from(tail, start)
    end: int = start + _ZIP_END.size + comment_size
    return len(tail.rstrip(b"\0\r\n ")) <= end <= len(tail)


def _zip_verdict(sample: Sample) -> SniffedType:
    with suppress(*ZIP_ERRORS), open_zip(sample) as container:
        names = container.namelist()
        if declared := _DECLARED_TYPE.fullmatch(_member(container, "mimetype").strip()):
            return SniffedType(declared[0].decode())
        types = _member(container, "[Content_Types].xml")
        # The default for an extension holds only for a part that has no type of its own.
        if main := _MAIN_PART.search(_DEFAULT_TYPE.sub(b"", types)) or _MAIN_PART.search(types):
            part = main[1].decode().lower()
            usual = part.replace("macroenabled", "macroenabled.12")
            return SniffedType(_TYPE_BY_MAIN_PART.get(part, usual))
        if is_wacz(names):
            return SniffedType("application/wacz")
        for name, mimetype in _TYPE_BY_MEMBER.items():
            if name in names:
                has_macros = any(each.endswith("/vbaProject.bin") for each in names)
                return SniffedType("application/zip" if has_macros else mimetype)
        if "AndroidManifest.xml" in names and ("classes.dex" in names or "resources.arsc" in names):
            return SniffedType("application/vnd.android.package-archive")
        if "META-INF/MANIFEST.MF" in names:
            # Other kinds of package are signed in the same way.
            has_classes = any(name.endswith(".class") for name in names)
            return (SniffedType if has_classes else guess)("application/java-archive")
    return SniffedType("application/zip")


def _member(container: zipfile.ZipFile, name: str) -> bytes:
    """The start of a member. Nothing if it is absent, or lies outside the sample."""
    with suppress(KeyError, *ZIP_ERRORS):
        if container.getinfo(name).compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            with container.open(name) as member:
                return member.read(_MAX_MEMBER_BYTES)
    return b""


def _ole_verdict(directory: bytes) -> SniffedType:
    whole_entries = directory[: len(directory) - len(directory) % _OLE_ENTRY.size]
    entries = list(_OLE_ENTRY.iter_unpack(whole_entries))
    names = {name.decode("utf-16-le", "replace").partition("\0")[0].lower() for name, *_ in entries}
    if _ENCRYPTED_OOXML in names:
        return SniffedType(_OLE)
    if entries and (mimetype := _TYPE_BY_CLASS.get(entries[0][2])):
        return SniffedType(mimetype)
    found = {_TYPE_BY_STREAM[name] for name in names & _TYPE_BY_STREAM.keys()}
    # With several, one document is embedded in another, and names do not tell which in which.
    if len(found) != 1:
        return SniffedType(_OLE)
    may_be_embedded = any(kind == _OLE_STORAGE for _, kind, _ in entries)
    return (guess if may_be_embedded else SniffedType)(found.pop())


def _mp4_type(sample: Sample) -> str:
    head = sample.head
    if head[4:8] not in (b"ftyp", b"styp"):
        return "application/mp4" if head[4:8] in (b"moof", b"sidx") else "video/quicktime"
    brand, brands = head[8:12], head[8 : min(int.from_bytes(head[:4]), 256)]
    if brand in (b"mif1", b"msf1"):
        brand = next((exact for exact in (b"avif", b"heic") if exact in brands), brand)
    if brand in _TYPE_BY_BRAND:
        return _TYPE_BY_BRAND[brand]
    subtype = {b"3gp": "3gpp", b"3g2": "3gpp2"}.get(brand[:3], "mp4")
    # Only the whole list of tracks shows that none is video.
    tracks = {kind for movie in _movie_boxes(sample) for kind in _HANDLER.findall(movie)}
    if tracks == {b"soun"}:
        return f"audio/{subtype}"
    seen = tracks | {*_HANDLER.findall(head), *_HANDLER.findall(sample.tail(TAIL_BYTES))}
    is_video = b"vide" in seen or b"avc1" in brands or subtype != "mp4"
    return f"video/{subtype}" if is_video else "application/mp4"


def _movie_boxes(sample: Sample) -> Iterator[bytes]:
    """The boxes that list the tracks, if they lie wholly within the sample."""
    offset = 0
    with suppress(OSError, struct.error):
        for _ in range(_MAX_BOXES):
            size, kind = struct.unpack(">I4s", sample.read(offset, 8))
            if size == 1:
                (size,) = struct.unpack(">Q", sample.read(offset + 8, 8))
            if kind == b"moov" and size <= TAIL_BYTES:
                yield sample.read(offset, size)
            offset += size
            if not size or offset >= sample.size:
                return


def _matroska_type(head: bytes) -> str:
    subtype = "webm" if b"webm" in head[:64] else "x-matroska"
    return f"{'audio' if set(_CODEC_KIND.findall(head)) == {b'A'} else 'video'}/{subtype}"


def _asf_type(head: bytes) -> str:
    if _ASF_VIDEO in head:
        return "video/x-ms-wmv"
    return "audio/x-ms-wma" if _ASF_AUDIO in head else "application/vnd.ms-asf"
