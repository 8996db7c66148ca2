-- name: volumes
SELECT id, volume FROM volume ORDER BY id;

-- name: jobs
SELECT id FROM job;

-- name: folders
SELECT id, volume, sort_key, path, path_hash FROM folder;

-- name: names
SELECT id, sort_key, name, position, name_hash, owner_id, id_hash FROM location;

-- name: runs
SELECT id, block, locations FROM intact_run;

-- name: named
SELECT id, file, coalesce(name, sort_key), name_hash FROM location
WHERE name_hash IS NOT NULL AND sort_key IS NOT NULL;
