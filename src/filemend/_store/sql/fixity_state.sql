-- name: failed
SELECT count(*), min(coalesce(failing_since, nullif(checked, 0)))
FROM {range} AND result || '' IN ({failed});

-- name: ages
-- A check of another epoch was made elsewhere.
WITH held AS NOT MATERIALIZED (
    SELECT epoch, checked, result FROM location
    WHERE volume = :volume AND is_held = 1 AND folder IS NOT NULL
)
SELECT (SELECT checked FROM held
        WHERE epoch = :epoch AND checked > 0
          AND coalesce(result, '') NOT IN ('unverified', 'unfetched')
        ORDER BY checked LIMIT 1),
       (SELECT count(*) FROM held WHERE epoch < :epoch)
       + (SELECT count(*) FROM held WHERE epoch > :epoch)
       + (SELECT count(*) FROM held WHERE epoch = :epoch AND checked = 0),
       (SELECT count(*) FROM held WHERE epoch = :epoch AND checked > 0 AND checked < :since);

-- name: without_verdict
-- `ages` takes these for what their times say.
SELECT volume, epoch, result, checked > 0, checked < :since, count(*)
FROM location
WHERE result <> 'intact' AND result IN ('unverified', 'unfetched')
  AND is_held + 0 = 1 AND folder + 0 IS NOT NULL
GROUP BY 1, 2, 3, 4, 5;

-- name: failed_by_volume
SELECT volume + 0, result, count(*)
FROM location
WHERE result <> 'intact' AND result IN ({failed}) AND is_held + 0 = 1
GROUP BY 1, 2;

-- name: is_common
SELECT 1 FROM location WHERE result <> 'intact' AND result = :result LIMIT 1 OFFSET :most;

-- name: with_result
SELECT location.id
FROM location CROSS JOIN folder
WHERE result <> 'intact' AND result = :result AND is_held + 0 = 1
  AND :volume IN (-1, location.volume + 0) AND folder.id = location.folder + 0 {rest}
ORDER BY {order}
LIMIT :limit;

-- name: by_path
folder.volume + 0, folder.sort_key, location.sort_key, location.id;

-- name: by_number
location.id;

-- name: after
AND ({order}) > (
    SELECT {order} FROM location CROSS JOIN folder
    WHERE location.id = :after AND folder.id = location.folder
);

-- name: by_age
SELECT volume, epoch, checked, folder, id
FROM location
WHERE is_held = 1 AND folder IS NOT NULL AND volume = :volume
  AND (epoch, checked, folder) >= (:epoch, :checked, :folder)
  AND (epoch, checked, folder, id) > (:epoch, :checked, :folder, :id)
  AND (epoch, checked) < (:last_epoch, :past)
ORDER BY epoch, checked, folder, id
LIMIT :limit;

-- name: with_an_id
SELECT id_hash, id, is_held = 1 AND folder IS NULL
FROM location
WHERE id_hash IS NOT NULL AND id_hash >= :hash AND (id_hash > :hash OR id + 0 > :id)
ORDER BY id_hash, id
LIMIT :limit;
