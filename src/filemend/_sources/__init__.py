"""From bytes to observations: folders, web archives, indexes and the network.

The ways in:

- `scanning.scan_parts` reads whole sources, in parallel, in parts that can be resumed.
- `records.observe_all_at` reads single records of an archive, by offset.
- `seeking.places.Places` gives the seekers that find the bytes of given files.
- `payload.observe_body` reads one HTTP body, wherever it comes from.
- `cluster.worker_pool` gives the processes that do such work, here or on a Dask cluster.
"""
