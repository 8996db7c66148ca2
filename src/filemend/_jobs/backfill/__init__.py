"""`backfill`: reads sources whole (`reading`), then seeks the files still open (`seeking`).

`planning` turns what either of them finds into edits.
"""
