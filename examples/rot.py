"""Flips one bit in each named file and keeps its time, as a failing disk would."""

import os
import sys
from pathlib import Path

for path in map(Path, sys.argv[1:]):
    status, data = path.stat(), bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
