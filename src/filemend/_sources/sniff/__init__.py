"""Tells a file's type from its bytes alone.

Text and the common binary formats are told here, in microseconds. Only other binary files go to a
port of libmagic, which takes up to milliseconds.
"""

from filemend._sources.sniff.sample import Sample, SniffedType
from filemend._sources.sniff.sniffer import sniff, starts_plainly

__all__ = ["Sample", "SniffedType", "sniff", "starts_plainly"]
