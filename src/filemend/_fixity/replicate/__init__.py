"""Makes and updates mirrors.

`replicating` is the job, which lists what `destinations` lets it copy. `copying` takes that list a
batch of `transfers` at a time, and commits them. In between, `dispatching` gives each transfer one
of its `transfer_sources` and one of the `mirror_folders`, and has a `folder_writer` or a
`bucket_writer` carry it out. Those two need no catalog, and so run in any worker.
"""
