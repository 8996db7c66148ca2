-- name: keys
SELECT string_agg(CAST(key AS TEXT), ',') FROM lookup_{kind} WHERE key BETWEEN :first AND :last;

-- name: files
SELECT string_agg(CAST(key & :last AS TEXT), ',')
FROM integers(:stems) AS stem CROSS JOIN lookup_{kind}
WHERE key BETWEEN stem.value AND stem.value + :last;

-- name: any_key
SELECT 1
WHERE EXISTS (SELECT 1 FROM lookup_{kind})
   OR EXISTS (SELECT 1 FROM unsettled WHERE kind = :kind AND job <> :job);

-- name: insert
-- The WHERE keeps SQLite from reading ON CONFLICT as part of a join.
INSERT INTO lookup_{kind} (key)
SELECT value FROM integers(:keys) AS new WHERE true
ON CONFLICT DO NOTHING;

-- name: unsettled
-- Two ranges, so that the index passes over the one job's rows without reading them.
SELECT keys FROM unsettled WHERE kind = :kind AND bucket = :bucket AND job < :job
UNION ALL
SELECT keys FROM unsettled WHERE kind = :kind AND bucket = :bucket AND job > :job;

-- name: any_unsettled_of_kind
SELECT 1 FROM unsettled WHERE kind = :kind LIMIT 1;

-- name: unsettled_buckets
SELECT DISTINCT kind, bucket FROM unsettled ORDER BY kind, bucket;

-- name: bucket
SELECT keys FROM unsettled WHERE kind = :kind AND bucket = :bucket;

-- name: sizes
SELECT id, length(keys) FROM unsettled WHERE kind = :kind AND bucket = :bucket;

-- name: take
DELETE FROM unsettled WHERE id IN (SELECT value FROM integers(:ids) AS taken) RETURNING keys;
