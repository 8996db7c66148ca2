"""`backfill`: reads sources whole (`reading`), then seeks the files still open (`seeking`)."""
