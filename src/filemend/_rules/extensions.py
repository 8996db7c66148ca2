"""The types that extensions claim, and whether a file's own type contradicts that."""

from filemend._rules.type_correction import EMPTY, judge_type, plain_type, same_type

_OFFICE = "application/vnd.openxmlformats-officedocument"
_OPEN_DOCUMENT = "application/vnd.oasis.opendocument"
# Only extensions that have one meaning. The system's own list differs between machines.
_EXTENSIONS = {
    "application/pdf": "pdf",
    "application/postscript": "ps",
    "application/rtf": "rtf",
    "application/msword": "doc",
    "application/vnd.ms-excel": "xls",
    "application/vnd.ms-powerpoint": "ppt",
    f"{_OFFICE}.wordprocessingml.document": "docx",
    f"{_OFFICE}.spreadsheetml.sheet": "xlsx",
    f"{_OFFICE}.presentationml.presentation": "pptx",
    f"{_OPEN_DOCUMENT}.text": "odt",
    f"{_OPEN_DOCUMENT}.spreadsheet": "ods",
    f"{_OPEN_DOCUMENT}.presentation": "odp",
    "application/epub+zip": "epub",
    "application/zip": "zip",
    "application/gzip": "gz tgz",
    "application/x-bzip2": "bz2",
    "application/x-xz": "xz",
    "application/zstd": "zst",
    "application/x-tar": "tar",
    "application/x-7z-compressed": "7z",
    "application/vnd.rar": "rar",
    "application/warc": "warc",
    "application/json": "json",
    "application/xml": "xml",
    "application/ogg": "ogg oga ogv",
    "text/plain": "txt",
    "text/csv": "csv",
    "text/html": "htm html",
    "image/jpeg": "jpg jpeg",
    "image/png": "png",
    "image/gif": "gif",
    "image/tiff": "tif tiff",
    "image/bmp": "bmp",
    "image/webp": "webp",
    "image/jp2": "jp2",
    "image/heic": "heic",
    "image/svg+xml": "svg",
    "image/vnd.djvu": "djvu",
    "image/vnd.adobe.photoshop": "psd",
    "audio/mpeg": "mp3",
    "audio/wav": "wav",
    "audio/flac": "flac",
    "audio/aiff": "aif aiff",
    "audio/mp4": "m4a",
    "video/mp4": "mp4 m4v",
    "video/quicktime": "mov",
    "video/x-msvideo": "avi",
    "video/x-matroska": "mkv",
    "video/webm": "webm",
}
_TYPES = {one: mimetype for mimetype, some in _EXTENSIONS.items() for one in some.split()}


def type_of(extension: str) -> str | None:
    return _TYPES.get(extension)


def contradicts(extension: str, mimetype: str) -> bool:
    """Whether bytes of the type refute what the extension claims, as they would a stored type."""
    claimed = _TYPES.get(extension)
    if claimed is None or same_type(mimetype, EMPTY):
        return False
    return judge_type(claimed, plain_type(mimetype), "sniffed").reason is not None
