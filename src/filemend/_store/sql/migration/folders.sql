-- name: set_aside
DROP INDEX location_by_file;
ALTER TABLE location RENAME TO old_location;

-- name: free_the_name_of_the_key
ALTER INDEX location_pkey RENAME TO old_location_pkey;

-- name: tables
CREATE TABLE folder (
    id BIGINT PRIMARY KEY,
    volume BIGINT NOT NULL,
    sort_key BLOB NOT NULL,
    path BLOB,
    path_hash BIGINT NOT NULL,
    uid BIGINT,
    gid BIGINT,
    mode INTEGER
);
CREATE INDEX folder_by_path ON folder (volume, sort_key, id);
CREATE INDEX folder_by_hash ON folder (path_hash);
CREATE TABLE location (
    id BIGINT PRIMARY KEY,
    file BIGINT NOT NULL,
    edit BIGINT NOT NULL,
    is_held SMALLINT NOT NULL,
    volume BIGINT NOT NULL,
    folder BIGINT,
    sort_key BLOB,
    name BLOB,
    member BLOB,
    position BIGINT,
    owner_id BLOB,
    name_hash BIGINT,
    id_hash BIGINT,
    has_url SMALLINT,
    epoch BIGINT NOT NULL,
    has_moved SMALLINT,
    modified BIGINT,
    inode BIGINT,
    uid BIGINT,
    gid BIGINT,
    mode INTEGER,
    link BLOB,
    checked BIGINT NOT NULL,
    result TEXT,
    confirmed BIGINT,
    found TEXT,
    claim TEXT,
    failing_since BIGINT
);
CREATE INDEX location_by_file ON location (file);
CREATE INDEX location_by_folder ON location (folder, sort_key) WHERE folder IS NOT NULL;
CREATE INDEX location_by_age ON location (volume, epoch, checked, folder)
    WHERE is_held = 1 AND folder IS NOT NULL;
CREATE INDEX location_by_owner_id ON location (id_hash) WHERE id_hash IS NOT NULL;
CREATE INDEX location_at_risk ON location (result) WHERE result <> 'intact';

-- name: old_rows
-- With the revision that each came with, which says whether it has a URL.
SELECT old.id, coalesce(old.path, old.sort_key), edit.content, edit.dropped, old.position, old.file,
       old.edit, old.is_held, old.member, old.owner_id, old.name_hash, old.id_hash, old.modified,
       old.inode, old.checked, old.result, old.confirmed
FROM old_location AS old
LEFT JOIN edit ON edit.id = old.edit
WHERE old.id > :start AND old.id <= :end
ORDER BY old.id;

-- name: contents
SELECT id, fields FROM integers(:ids) AS wanted CROSS JOIN content WHERE id = wanted.value;

-- name: folders
SELECT id, volume, coalesce(path, sort_key)
FROM integers(:hashes) AS wanted CROSS JOIN folder
WHERE path_hash = wanted.value;

-- name: forget
DELETE FROM old_location WHERE id > :start AND id <= :end;

-- name: finish
DROP TABLE old_location;

-- name: sizes
SELECT coalesce(path, sort_key), is_held * length(sort_key), owner_id IS NOT NULL,
       coalesce(length(member), 0) + coalesce(length(owner_id), 0)
FROM {table};
