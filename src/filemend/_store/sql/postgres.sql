-- name: planner
-- Every statement follows keys from a short list. The planner cannot estimate those, and would
-- read whole tables where the statistics lag behind a running job. Older servers lack some of these.
SELECT name, value
FROM (VALUES
    ('enable_hashjoin', 'off'), ('enable_mergejoin', 'off'), ('enable_seqscan', 'off'),
    ('enable_bitmapscan', 'off'), ('enable_memoize', 'off'), ('join_collapse_limit', '1'),
    ('enable_material', 'off'), ('max_parallel_workers_per_gather', '0')
) AS wanted (name, value)
WHERE current_setting(name, true) IS NOT NULL;

-- name: settings
-- Those that we need otherwise than the site has them. An export waits for its reader, and a writer
-- for its turn.
SELECT name, '0'
FROM unnest(ARRAY[
    'statement_timeout', 'lock_timeout', 'transaction_timeout',
    'idle_in_transaction_session_timeout'
]) AS name
WHERE current_setting(name, true) <> '0'
UNION ALL
SELECT 'jit', 'off'
UNION ALL
SELECT 'synchronous_commit', 'on' WHERE current_setting('synchronous_commit') = 'off'
UNION ALL
-- Tables and locks are those of the first schema on the search path that holds a catalog.
SELECT 'search_path', relnamespace::regnamespace::text
FROM pg_class
WHERE oid = to_regclass('filemend_format');

-- name: stay_while_idle
-- A job holds its lock through hours of reading.
-- No setting may be left on a pooled session, so there the server's time-out can stop a job.
SELECT set_config('idle_session_timeout', '0', false)
WHERE current_setting('idle_session_timeout', true) <> '0';

-- name: session
SELECT pg_backend_pid();

-- name: catalogs_anywhere
-- A search path that names no schema after the user was chosen on purpose.
SELECT relnamespace::regnamespace::text
FROM pg_class
WHERE relname = 'filemend_format' AND strpos(current_setting('search_path'), '$user') > 0
ORDER BY 1;

-- name: tables
SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema();

-- name: columns
SELECT relname::text, array_agg(attname::text ORDER BY attnum)
FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
WHERE relkind = 'r' AND relnamespace = quote_ident(current_schema())::regnamespace
  AND relname <> 'filemend_format' AND attnum > 0 AND NOT attisdropped
GROUP BY pg_class.oid, relname
ORDER BY pg_class.oid;

-- name: lock_format
-- Whoever connects from now on waits, and then sees the new format.
LOCK TABLE filemend_format;

-- name: forget_sessions
SELECT pg_stat_clear_snapshot();

-- name: other_releases
SELECT 1
FROM pg_stat_activity
WHERE datname = current_database() AND application_name LIKE :any AND application_name <> :own;

-- name: can_migrate
SELECT current_setting('transaction_read_only') = 'off' AND pg_has_role(relowner, 'USAGE')
FROM pg_class
WHERE oid = 'content'::regclass;

-- name: column_types
SELECT attname::text, atttypid::bigint FROM pg_attribute WHERE attrelid = :name::regclass;

-- name: reset_format
CREATE TABLE IF NOT EXISTS filemend_format (version INTEGER NOT NULL);
DELETE FROM filemend_format;

-- name: size
SELECT coalesce(sum(pg_total_relation_size(oid)), 0)::bigint
FROM pg_class
WHERE relkind = 'r' AND relnamespace = quote_ident(current_schema())::regnamespace;

-- name: lock_writers
-- Advisory locks belong to the database, so the schema's name tells its catalogs apart.
SELECT pg_advisory_xact_lock(hashtext(current_schema()), :lock::integer);

-- name: lock_job
SELECT pg_try_advisory_lock(hashtext(current_schema()), :lock::integer);

-- name: unlock_job
SELECT pg_advisory_unlock(hashtext(current_schema()), :lock::integer);

-- name: job_is_locked
SELECT 1
FROM pg_locks
WHERE locktype = 'advisory'
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND classid = hashtext(current_schema())::oid
  AND objid = :lock::integer::oid
  AND granted;
