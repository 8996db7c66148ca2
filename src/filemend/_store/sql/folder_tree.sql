-- name: numbered
SELECT volume, sort_key, coalesce(path, sort_key) FROM folder WHERE id = :id;

-- name: first
SELECT id, sort_key, coalesce(path, sort_key)
FROM folder
WHERE volume = :volume AND sort_key >= :first AND sort_key < :past
ORDER BY sort_key, id
LIMIT 1;

-- name: last
SELECT sort_key
FROM folder
WHERE volume = :volume AND sort_key >= :first AND sort_key < :past
ORDER BY sort_key DESC
LIMIT 1;

-- name: spellings
SELECT id FROM folder WHERE volume = :volume AND sort_key = :key;

-- name: may_hold
-- The inner limit keeps a large folder that has lost all its locations from being read to its end.
SELECT 1
FROM (
    SELECT location.is_held, row_number() OVER () AS place
    FROM folder CROSS JOIN location
    WHERE folder.volume = :volume AND folder.sort_key >= :first AND folder.sort_key < :past
      AND location.folder = folder.id
    LIMIT :most
) AS within
WHERE is_held = 1 OR place = :most
LIMIT 1;

-- name: key_of_location
SELECT sort_key FROM location WHERE id = :id AND folder IS NOT NULL;

-- name: rows
SELECT sort_key, id, is_held
FROM location
WHERE folder = :folder AND sort_key >= :key AND (sort_key > :key OR id + 0 > :id)
ORDER BY sort_key, id
LIMIT :limit;
