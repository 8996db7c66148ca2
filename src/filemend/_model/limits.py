"""Ceilings on what one row, request or file may hold. docs/reference states the main ones."""

MAX_LINE_BYTES = 16 * 1024 * 1024
# Of one file. The rest of a dump's line is for its idents, digests, size, type and scope.
MAX_CONTENT_BYTES = MAX_LINE_BYTES - 16 * 1024
MAX_NESTING = 100
MAX_SIZE = 2**63 - 1
MAX_URLS = 100_000
MAX_WORKBOOK_BYTES = 1024**3  # Unpacked.
MAX_WORKBOOK_MEMORY = 2 * 1024**3
MAX_KEYS = 5_000_000  # In one file of keys.
MAX_SCOPE_LENGTH = 1000  # Of a text field, and of a content_scope given to `set`.
MAX_TYPE_LENGTH = 1000
MAX_DOWNLOAD_BYTES = 20 * 10**9
MIN_DOWNLOAD_RATE = 1000  # Bytes a second, on average, once the time-out has passed.
MAX_REDIRECTS = 10
MAX_URLS_TRIED = 20  # Of one file, in an index or on the network.
MAX_CAPTURES_TRIED = 20  # For one file, among those that are not listed under its digest.
MAX_HEADER_BYTES = 256 * 1024
MAX_ENCODINGS = 4
MAX_CONNECTIONS = 1000  # To `serve`, at once.
MAX_REQUEST_BYTES = 16 * 1024 * 1024
MAX_FORM_BYTES = 256 * 1024
MAX_FORM_TEXT = 10_000  # Characters in one field of a form on the site.
MAX_EDITS = 10_000  # In an editgroup that is filled through the API.
KEPT_REJECTS = 1000  # Of each outcome of a job, in the catalog.
KEPT_REJECT_TEXT = 1000  # Characters of each.
MAX_PAGE = 10_000  # Entries of a history or of the changelog in one reply.
# Decompressed bytes may number the first figure, plus the second for each compressed byte.
MAX_BODY_EXPANSION = (256 * 1024**2, 200)
MAX_ARCHIVE_EXPANSION = (8 * 1024**3, 1100)
