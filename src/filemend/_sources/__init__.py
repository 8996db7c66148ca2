"""From bytes to observations: folders, web archives, indexes and the network.

The ways in:

- `scanning.scan_parts` reads whole sources, in parallel, in parts that can be resumed.
- `records.observe_at` and `observe_all_at` read single records of an archive, by offset.
- `payload.observe_body` reads one HTTP body, wherever it comes from.
- `cluster.worker_pool` gives the processes that do such work, here or on a Dask cluster.
"""
