"""Exit statuses. Scripts depend on them."""

DONE = 0
FAILED = 1
WRONG_USAGE = 2
NEEDS_A_LOOK = 3
INTERRUPTED = 130
