"""Ceilings on what one row, request or file may hold. docs/limits.md states them."""

MAX_LINE_BYTES = 16 * 1024 * 1024
MAX_NESTING = 100
MAX_SIZE = 2**63 - 1
MAX_URLS = 100_000
MAX_TYPE_LENGTH = 1000
