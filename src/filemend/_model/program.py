"""How the program names itself in editgroups, evidence and requests."""

NAME = "filemend"
VERSION = "0.3.0"
# Python's own 700 has it search each batch of rows for garbage again and again.
OBJECTS_BETWEEN_COLLECTIONS = 100_000
# Importing NumPy would start a thread for each core, which spins although nothing uses it.
NO_BLAS_THREADS = {"OPENBLAS_NUM_THREADS": "1"}
