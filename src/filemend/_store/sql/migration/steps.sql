-- name: tables of format 2
ALTER TABLE edit ADD COLUMN sha1 BLOB;
CREATE TABLE lookup_sha512 (key BIGINT PRIMARY KEY);

CREATE TABLE decision (
    id BIGINT PRIMARY KEY,
    editgroup BIGINT NOT NULL REFERENCES editgroup,
    editor BIGINT NOT NULL REFERENCES editor,
    created TEXT NOT NULL,
    action TEXT NOT NULL,
    edit BIGINT,
    undo BIGINT
);
CREATE INDEX decision_by_editgroup ON decision (editgroup);

CREATE TABLE warning (
    id BIGINT PRIMARY KEY,
    job BIGINT NOT NULL REFERENCES job,
    kind TEXT NOT NULL,
    ident TEXT NOT NULL,
    stored_type TEXT,
    observed_type TEXT,
    evidence TEXT NOT NULL
);
CREATE INDEX warning_by_job ON warning (job, id);

CREATE TABLE location (
    id BIGINT PRIMARY KEY,
    file BIGINT NOT NULL,
    edit BIGINT NOT NULL,
    is_held SMALLINT NOT NULL,
    sort_key BLOB,
    path BLOB,
    member BLOB,
    position BIGINT,
    owner_id BLOB,
    name_hash BIGINT,
    id_hash BIGINT,
    modified BIGINT,
    inode BIGINT,
    checked BIGINT NOT NULL,
    result TEXT,
    confirmed BIGINT
);
CREATE INDEX location_by_file ON location (file);
CREATE INDEX location_by_path ON location (sort_key) WHERE is_held = 1 AND sort_key IS NOT NULL;
CREATE INDEX location_by_age ON location (checked, id) WHERE is_held = 1 AND sort_key IS NOT NULL;
CREATE INDEX location_by_name ON location (name_hash) WHERE name_hash IS NOT NULL;
CREATE INDEX location_by_owner_id ON location (id_hash) WHERE id_hash IS NOT NULL;
CREATE INDEX location_at_risk ON location (result) WHERE result <> 'intact';

CREATE TABLE location_edit (
    edit BIGINT NOT NULL,
    location BIGINT NOT NULL,
    is_added SMALLINT NOT NULL,
    PRIMARY KEY (edit, location)
);

CREATE TABLE root (
    id BIGINT PRIMARY KEY,
    job BIGINT NOT NULL REFERENCES job,
    root TEXT NOT NULL
);

CREATE TABLE outside_write (
    job BIGINT NOT NULL REFERENCES job,
    number BIGINT NOT NULL,
    state TEXT NOT NULL,
    target TEXT NOT NULL,
    path BLOB NOT NULL,
    before_write BLOB NOT NULL,
    after_write BLOB NOT NULL,
    PRIMARY KEY (job, number)
);

CREATE TABLE audit (
    id BIGINT PRIMARY KEY,
    report TEXT NOT NULL
);

CREATE TABLE finding (
    id BIGINT PRIMARY KEY,
    audit BIGINT NOT NULL REFERENCES audit,
    verdict TEXT NOT NULL,
    finding TEXT NOT NULL
);
CREATE INDEX finding_by_audit ON finding (audit, id);

CREATE TABLE fixity_check (
    id BIGINT PRIMARY KEY,
    checked BIGINT NOT NULL,
    result TEXT
);

-- Format 2 has a row here until its locations are made: the last edit that is done.
CREATE TABLE migration (reached BIGINT NOT NULL);
INSERT INTO migration (reached) VALUES (0);

-- name: columns of format 3
ALTER TABLE edit ADD COLUMN type_source SMALLINT;
ALTER TABLE catalog ADD COLUMN layout BIGINT;
CREATE INDEX warning_by_ident ON warning (ident) WHERE kind = 'contradicted';
CREATE TABLE intact_run (
    id BIGINT PRIMARY KEY,
    audit BIGINT NOT NULL,
    checked BIGINT NOT NULL,
    block BIGINT NOT NULL,
    locations BLOB NOT NULL
);
CREATE INDEX intact_run_by_block ON intact_run (block, checked);
CREATE TABLE written_copy (
    id BIGINT PRIMARY KEY,
    written BIGINT NOT NULL,
    source BIGINT,
    source_url BLOB,
    set_aside BLOB,
    is_repair SMALLINT NOT NULL
);
CREATE TABLE search_url (first_key BIGINT PRIMARY KEY, keys BLOB NOT NULL);
CREATE TABLE search_word (first_key BIGINT PRIMARY KEY, keys BLOB NOT NULL);
CREATE TABLE search_name (first_key BIGINT PRIMARY KEY, keys BLOB NOT NULL);

-- name: first failures
-- Format 2 has a row for each check, whose id is the location's, followed by 24 bits.
UPDATE location
SET failing_since = (
    SELECT min(checked) FROM fixity_check
    WHERE id >= location.id * 16777216 AND id < (location.id + 1) * 16777216 AND checked > (
        SELECT coalesce(max(checked), 0) FROM fixity_check
        WHERE id >= location.id * 16777216 AND id < (location.id + 1) * 16777216
          AND coalesce(result, 'unverified') = 'unverified'
    )
)
WHERE result <> 'intact' AND result <> 'unverified';

-- name: no indexes of locations
-- Their pages then take the rows that later steps make.
DROP INDEX location_by_path;
DROP INDEX location_by_age;
DROP INDEX location_by_name;
DROP INDEX location_by_owner_id;
DROP INDEX location_at_risk;

-- name: wider changed
-- SQLite's integers all have one width.
ALTER TABLE edit ALTER COLUMN changed TYPE INTEGER;

-- name: no migration table
DROP TABLE migration;

-- name: strays
CREATE TABLE stray (
    id BIGINT PRIMARY KEY,
    volume BIGINT NOT NULL REFERENCES volume,
    path BLOB NOT NULL,
    path_hash BIGINT NOT NULL,
    kind TEXT NOT NULL,
    since BIGINT NOT NULL
);
CREATE INDEX stray_by_path ON stray (volume, path_hash);
