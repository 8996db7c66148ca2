"""One table of every command: in each way, on each back end, at two sizes, and beside its peers.

`shapes.py` has the rows, `steps.py` says what a row is, `trial.py` runs them, and `table.py` works
out the ratios.
"""
