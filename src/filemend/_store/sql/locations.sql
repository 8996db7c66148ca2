-- name: columns
SELECT location.id, location.file, file.ident, file.head, location.confirmed, location.volume,
       coalesce(folder.path, folder.sort_key), coalesce(location.name, location.sort_key),
       location.member, location.position, location.owner_id, location.has_url, location.epoch,
       location.has_moved, location.modified, location.checked, location.result, location.found,
       location.inode, location.uid, location.gid, location.mode, location.link, location.claim;

-- name: any
SELECT 1 FROM location LIMIT 1;

-- name: any_id
SELECT 1 FROM location WHERE id_hash IS NOT NULL LIMIT 1;

-- name: any_in
SELECT 1 FROM location
WHERE volume = :volume AND is_held = 1 AND folder IS NOT NULL
LIMIT 1;

-- name: is_plain
AND location.position IS NULL;

-- name: settled
SELECT location.sort_key,
       location.epoch = :epoch AND location.modified IS NOT NULL AND location.mode IS NOT NULL
       AND coalesce(location.result, 'intact') = 'intact' AND location.has_url = 1 AND edit.gaps = 0,
       file.ident, edit.size, location.modified
FROM folder CROSS JOIN location CROSS JOIN file CROSS JOIN edit
WHERE folder.volume = :volume AND folder.sort_key = :folder AND location.folder = folder.id
  AND location.sort_key BETWEEN :first AND :last AND location.is_held + 0 = 1
  AND location.position IS NULL AND file.id = location.file AND edit.id = file.head;

-- name: between
, location.sort_key
FROM folder CROSS JOIN location CROSS JOIN file
WHERE folder.volume = :volume AND folder.sort_key = :folder AND location.folder = folder.id
  AND location.sort_key BETWEEN :first AND :last AND location.is_held + 0 = 1
  AND location.position IS NULL AND file.id = location.file;

-- name: has_folder
SELECT 1 FROM folder WHERE volume = :volume AND sort_key = :folder LIMIT 1;

-- name: count_of_files
SELECT count(*) FROM (
    SELECT 1 FROM integers(:ids) AS wanted CROSS JOIN location WHERE location.file = wanted.value
    LIMIT :limit
) AS met;

-- name: numbered
FROM integers(:ids) AS wanted CROSS JOIN location CROSS JOIN file
LEFT JOIN folder ON folder.id = location.folder
WHERE location.id = wanted.value AND file.id = location.file;

-- name: held
FROM integers(:ids) AS wanted CROSS JOIN location CROSS JOIN file
LEFT JOIN folder ON folder.id = location.folder
WHERE location.id = wanted.value AND location.is_held + 0 = 1 AND file.id = location.file;

-- name: of_files
FROM integers(:ids) AS wanted CROSS JOIN location CROSS JOIN file
LEFT JOIN folder ON folder.id = location.folder
WHERE location.file = wanted.value AND location.is_held + 0 = 1 AND file.id = location.file;

-- name: names
SELECT file, location.volume, coalesce(folder.path, folder.sort_key),
       coalesce(location.name, location.sort_key), owner_id
FROM integers(:ids) AS wanted CROSS JOIN location LEFT JOIN folder ON folder.id = location.folder
WHERE file = wanted.value AND is_held + 0 = 1;

-- name: of_edits
, location_edit.edit, location_edit.is_added
FROM integers(:ids) AS wanted CROSS JOIN location_edit CROSS JOIN location CROSS JOIN file
LEFT JOIN folder ON folder.id = location.folder
WHERE location_edit.edit = wanted.value
  AND location.id = location_edit.location AND file.id = location.file;

-- name: added_at
SELECT location.id, editgroup.created
FROM integers(:ids) AS wanted CROSS JOIN location CROSS JOIN edit CROSS JOIN editgroup
WHERE location.id = wanted.value AND edit.id = location.edit AND editgroup.id = edit.editgroup;

-- name: restated
SELECT old.id
FROM integers(:ids) AS wanted CROSS JOIN location AS old CROSS JOIN edit CROSS JOIN editgroup
WHERE old.id = wanted.value AND edit.id = old.edit AND editgroup.id = edit.editgroup AND EXISTS (
    SELECT 1 FROM location AS later CROSS JOIN edit AS its CROSS JOIN editgroup AS its_group
    WHERE later.id_hash = old.id_hash AND later.id > old.id AND later.owner_id = old.owner_id
      AND later.is_held + 0 = 1 AND later.claim IS NOT NULL AND later.file <> old.file
      AND coalesce(later.folder, 0) = coalesce(old.folder, 0)
      AND later.sort_key IS NOT DISTINCT FROM old.sort_key
      AND its.id = later.edit AND its_group.id = its.editgroup AND its_group.job > editgroup.job
);

-- name: at_path
, location.is_held
FROM folder CROSS JOIN location CROSS JOIN file CROSS JOIN edit CROSS JOIN editgroup
WHERE folder.volume = :volume AND folder.sort_key = :folder AND location.folder = folder.id
  AND location.sort_key = :key AND location.position IS NULL AND file.id = location.file
  AND edit.id = location.edit AND editgroup.id = edit.editgroup AND editgroup.accepted IS NOT NULL;

-- name: once_named
FROM integers(:ids) AS named CROSS JOIN location
CROSS JOIN file CROSS JOIN edit CROSS JOIN editgroup CROSS JOIN folder
WHERE location.id = named.value AND location.is_held + 0 = 0 AND file.id = location.file
  AND edit.id = location.edit AND editgroup.id = edit.editgroup AND editgroup.accepted IS NOT NULL
  AND folder.id = location.folder
LIMIT :limit;

-- name: some_folders
-- Their hashes scatter them over the volume. The inner limit has SQLite sort before it tests.
SELECT id
FROM (
    SELECT id, path_hash + 0 AS hash FROM folder WHERE volume = :volume
    ORDER BY hash LIMIT 9223372036854775807
) AS scattered
WHERE EXISTS (
    SELECT 1 FROM location
    WHERE folder = scattered.id AND is_held + 0 = 1 AND coalesce(result, '') <> :but
)
ORDER BY hash
LIMIT :limit;

-- name: some_in_folder
, edit.size
FROM folder CROSS JOIN location CROSS JOIN file CROSS JOIN edit
WHERE folder.id = :folder AND location.folder = folder.id AND location.is_held + 0 = 1
  AND coalesce(location.result, '') <> :but AND file.id = location.file AND edit.id = file.head
LIMIT :limit;

-- name: sizes_of_namesakes
, edit.size
FROM integers(:ids) AS named CROSS JOIN location CROSS JOIN folder CROSS JOIN file CROSS JOIN edit
WHERE location.id = named.value AND location.volume + 0 = :volume AND location.is_held + 0 = 1
  AND folder.id = location.folder AND file.id = location.file AND edit.id = file.head
LIMIT :limit;

-- name: apply
UPDATE location SET is_held = location_edit.is_added
FROM location_edit CROSS JOIN edit
WHERE location_edit.edit BETWEEN :first AND :last
  AND edit.id = location_edit.edit AND edit.editgroup IS NOT NULL
  AND location.id = location_edit.location AND location.is_held <> location_edit.is_added;

-- name: note_status
-- A check of another epoch was made elsewhere, and so is forgotten.
UPDATE location
SET modified = :modified, inode = :inode, uid = :uid, gid = :gid, mode = :mode, link = :link,
    has_moved = :has_moved, epoch = :epoch,
    checked = CASE WHEN epoch = :epoch THEN checked ELSE 0 END,
    result = CASE WHEN result = 'unfetched' AND CAST(:modified AS BIGINT) IS NOT NULL THEN NULL
                  WHEN epoch = :epoch OR result NOT IN ('intact', 'unverified') THEN result END
WHERE id = :id;

-- name: mark_edits
UPDATE edit SET changed = changed | :bit WHERE id IN (SELECT value FROM integers(:ids) AS marked);

-- name: mark_spans
UPDATE span SET changed = changed | :bit
WHERE first_edit IN (
    SELECT (SELECT max(first_edit) FROM span AS own WHERE own.first_edit <= marked.value)
    FROM integers(:ids) AS marked
);
