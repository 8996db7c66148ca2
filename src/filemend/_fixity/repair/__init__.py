"""Restores locations.

`repairing` is the run, over a `scope`. `file_repair` decides for each location of a file, and has
`local_repair` or `object_repair` restore it, within what `file_checks` allows. `mirror_repair` is
the run's job for what mirrors lack.
"""
