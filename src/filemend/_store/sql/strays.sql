-- name: any
SELECT 1 FROM stray LIMIT 1;

-- name: at
SELECT id, kind FROM stray WHERE volume = :volume AND path_hash = :hash AND path = :path;

-- name: judge_again
UPDATE stray SET kind = :kind WHERE id = :id;

-- name: forget
DELETE FROM stray WHERE id IN (SELECT value FROM integers(:ids) AS settled);

-- name: page
SELECT id, volume, path, kind, since FROM stray
WHERE id > :after AND volume + 0 IN (SELECT value FROM integers(:volumes) AS wanted)
ORDER BY id
LIMIT :limit;

-- name: by_volume
SELECT volume, count(*), min(since) FROM stray GROUP BY volume;
