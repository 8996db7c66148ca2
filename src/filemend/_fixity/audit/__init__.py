"""`audit`: compares the bytes at locations with what the catalog says lies there.

`auditing` checks the `request`, has an `audit_run` do the reading, and starts any job that follows.
The `scope` has an `area` for each online volume that it covers. Its `due_locations` go a folder at
a time to the `readers`, whose `folder_checks` return only the exceptions. `checking` takes those,
`judging` gives each its result, and the `audit_log` commits it. `scanned_files` reads archives and
the `unlisted_files`, which `moves` pairs with the absent locations in the `scratch_db`.
`accepting_findings` is the job that takes findings into the catalog.
"""
