-- name: folder_columns
-- The count includes locations that files have lost, so the index alone gives it.
SELECT id, sort_key, coalesce(path, sort_key), uid, gid, mode,
       (SELECT count(*) FROM location WHERE location.folder = folder.id);

-- name: folders_under
FROM folder
WHERE volume = :volume AND sort_key >= :key AND sort_key < :past
  AND (sort_key > :key OR id > :id) AND (sort_key = :own OR sort_key >= :inside)
ORDER BY sort_key, id
LIMIT :limit;

-- name: folders_at
FROM folder WHERE volume = :volume AND sort_key = :key;

-- name: status_columns
SELECT location.folder, location.id, coalesce(location.name, location.sort_key),
       CASE WHEN location.checked >= :due_before AND location.epoch = :epoch
                 AND location.result = 'intact' THEN 2
            WHEN location.position IS NULL THEN 0
            ELSE 1 END,
       CASE WHEN edit.gaps & 1 = 0 THEN edit.size END,
       CASE WHEN location.epoch = :epoch THEN location.modified END,
       location.inode, location.link;

-- name: check_columns
, location.uid, location.gid, location.mode,
CASE WHEN location.confirmed = file.head AND location.epoch = :epoch THEN edit.sha256 END,
location.file, file.head;

-- name: rows
FROM integers(:ids) AS wanted CROSS JOIN location CROSS JOIN file CROSS JOIN edit
WHERE location.{key} = wanted.value AND location.is_held + 0 = 1 AND location.id + 0 <= :last
  AND file.id = location.file AND edit.id = file.head;

-- name: plain_files_in
SELECT file, id, folder, coalesce(name, sort_key)
FROM integers(:ids) AS wanted CROSS JOIN location
WHERE folder = wanted.value AND is_held + 0 = 1 AND position IS NULL;

-- name: numbers_in
SELECT id FROM location WHERE folder = :folder AND is_held + 0 = 1 ORDER BY sort_key;

-- name: numbers_at
SELECT id FROM location WHERE folder = :folder AND sort_key = :key AND is_held + 0 = 1;

-- name: names_in
SELECT coalesce(name, sort_key) FROM location WHERE folder = :folder AND is_held + 0 = 1;
