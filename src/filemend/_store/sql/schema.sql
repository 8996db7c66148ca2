-- The catalog, at the newest format version. BIGINT PRIMARY KEY and BLOB are translated for each
-- database. Times are RFC 3339 text in UTC, and booleans 0 or 1. The large tables declare no
-- foreign keys, which would halve the rate of a job: `verify` checks every reference.

CREATE TABLE catalog (
    -- Makes this catalog's revision, edit and editgroup ids differ from any other's.
    salt BLOB NOT NULL,
    created TEXT NOT NULL,
    -- A random number that changes with every volume and folder, so that readers can keep those.
    layout BIGINT
);

CREATE TABLE editor (
    id BIGINT PRIMARY KEY,
    ident TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    is_admin INTEGER NOT NULL,
    is_bot INTEGER NOT NULL,
    is_active INTEGER NOT NULL
);
CREATE UNIQUE INDEX editor_by_name ON editor (lower(name));

CREATE TABLE token (
    -- The SHA-256 of the token, which is itself stored nowhere.
    hash BLOB PRIMARY KEY,
    editor BIGINT NOT NULL REFERENCES editor,
    created TEXT NOT NULL,
    expires TEXT
);

CREATE TABLE job (
    id BIGINT PRIMARY KEY,
    kind TEXT NOT NULL,
    state TEXT NOT NULL,
    -- NULL in the journal of a remote catalog, whose editors are not here.
    editor BIGINT REFERENCES editor,
    -- The id of the job, or the ident of the editgroup, that this one reverses.
    undoes TEXT,
    -- An undo of all of its target, as against a sample.
    is_final_undo INTEGER NOT NULL,
    step BIGINT NOT NULL,
    -- JSON: the job as it is reported, and where it goes on.
    report TEXT NOT NULL,
    checkpoint TEXT NOT NULL
);
CREATE INDEX job_by_target ON job (undoes) WHERE undoes IS NOT NULL;

-- JSON: what the job was asked to do. It may be long, so it is not rewritten with each checkpoint.
CREATE TABLE recipe (
    job BIGINT PRIMARY KEY REFERENCES job,
    recipe TEXT NOT NULL
);

-- A job's first rejects of each outcome. Its rejects file has them all.
CREATE TABLE reject (
    id BIGINT PRIMARY KEY,
    job BIGINT NOT NULL REFERENCES job,
    outcome TEXT NOT NULL,
    reason TEXT NOT NULL,
    subject TEXT NOT NULL,
    line BIGINT,
    text TEXT NOT NULL
);
CREATE INDEX reject_by_job ON reject (job, id);

-- Every file whose type a job has disputed, or whose bytes it found truncated or at odds with
-- the claim that made it.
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
CREATE INDEX warning_by_ident ON warning (ident) WHERE kind = 'contradicted';

CREATE TABLE editgroup (
    id BIGINT PRIMARY KEY,
    editor BIGINT NOT NULL,
    job BIGINT,
    description TEXT,
    extra TEXT,
    created TEXT NOT NULL,
    submitted TEXT,
    rejected TEXT,
    -- The changelog: accepted groups, numbered from 1 without a gap in the order of their commits.
    changelog_index BIGINT,
    accepted TEXT
);
CREATE UNIQUE INDEX changelog ON editgroup (changelog_index) WHERE changelog_index IS NOT NULL;
CREATE INDEX editgroup_by_job ON editgroup (job, id) WHERE job IS NOT NULL;
CREATE INDEX editgroup_by_editor ON editgroup (editor, id);
CREATE INDEX editgroup_waiting ON editgroup (job, id)
    WHERE submitted IS NOT NULL AND accepted IS NULL AND rejected IS NULL;

-- Who accepted or rejected an editgroup, or dropped one of its edits.
CREATE TABLE decision (
    id BIGINT PRIMARY KEY,
    editgroup BIGINT NOT NULL REFERENCES editgroup,
    editor BIGINT NOT NULL REFERENCES editor,
    created TEXT NOT NULL,
    action TEXT NOT NULL,
    -- The edit that was dropped.
    edit BIGINT,
    -- The undo in whose name the editgroup was rejected.
    undo BIGINT
);
CREATE INDEX decision_by_editgroup ON decision (editgroup);

CREATE TABLE annotation (
    id BIGINT PRIMARY KEY,
    editgroup BIGINT NOT NULL REFERENCES editgroup,
    editor BIGINT NOT NULL REFERENCES editor,
    created TEXT NOT NULL,
    comment TEXT,
    extra TEXT
);
CREATE INDEX annotation_by_editgroup ON annotation (editgroup, id);
CREATE INDEX annotation_by_editor ON annotation (editor, id);

CREATE TABLE file (
    id BIGINT PRIMARY KEY,
    -- The newest accepted edit: the only thing about a file that is ever overwritten.
    head BIGINT,
    -- The edit that proposed the file, if it was not accepted at once.
    draft BIGINT,
    ident TEXT NOT NULL
);

-- An edit, with the revision that it made. Without content, it redirects or deletes its file.
CREATE TABLE edit (
    id BIGINT PRIMARY KEY,
    -- The file's head when this was planned. It is accepted only if that is still the head, so
    -- following `prev` from a head gives the file's history.
    prev BIGINT,
    -- Line or offset within the origin.
    position BIGINT,
    size BIGINT,
    content BIGINT,
    -- A bit for each of the content's URLs that this revision does not have.
    dropped BIGINT,
    file INTEGER NOT NULL,
    -- NULL once the edit has been taken out of its group.
    editgroup INTEGER,
    redirect INTEGER,
    origin INTEGER,
    mimetype INTEGER,
    -- A bit for each field that differs from `prev`, and for each value that is missing.
    changed INTEGER NOT NULL,
    gaps SMALLINT,
    md5 BLOB,
    sha256 BLOB,
    -- The revision's UUID, if it was loaded or returned to. Otherwise that follows from `id`.
    revision TEXT,
    -- Only where the content has none: a file that gains its SHA-1 goes on sharing its content.
    sha1 BLOB,
    -- Who vouches for the type: 1 the bytes, 2 an editor, 3 a listing, NULL a mere claim.
    type_source SMALLINT
);
CREATE INDEX edit_by_redirect ON edit (redirect) WHERE redirect IS NOT NULL;

-- Runs of consecutive edits of one editgroup: an index of one row for a hundred edits.
CREATE TABLE span (
    first_edit BIGINT PRIMARY KEY,
    last_edit BIGINT NOT NULL,
    editgroup BIGINT NOT NULL,
    -- Every field that any of them changes.
    changed INTEGER NOT NULL
);
CREATE INDEX span_by_editgroup ON span (editgroup);

-- The fields that seldom change, which revisions share. `id` is that of the edit that brought them.
CREATE TABLE content (
    id BIGINT PRIMARY KEY,
    sha1 TEXT,
    -- JSON: content_scope, urls, release_ids and extra, as in a dump, and the optional fields.
    fields TEXT NOT NULL
);

CREATE TABLE mimetype (
    id BIGINT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE
);

-- The part of the evidence that edits share.
CREATE TABLE origin (
    id BIGINT PRIMARY KEY,
    evidence TEXT NOT NULL
);

-- How many active files have each combination of gaps and type (0 for none).
CREATE TABLE tally (
    gaps INTEGER NOT NULL,
    mimetype INTEGER NOT NULL,
    files BIGINT NOT NULL,
    PRIMARY KEY (gaps, mimetype)
);

-- What came of the last search for a file's bytes in an index or on the network.
CREATE TABLE attempt (
    file BIGINT NOT NULL,
    source TEXT NOT NULL,
    outcome TEXT NOT NULL,
    job BIGINT NOT NULL,
    PRIMARY KEY (file, source)
);

-- Look-ups. A key is a 32-bit hash followed by a 31-bit file id. See lookup_index.py.
CREATE TABLE lookup_ident (key BIGINT PRIMARY KEY);
CREATE TABLE lookup_revision (key BIGINT PRIMARY KEY);
CREATE TABLE lookup_md5 (key BIGINT PRIMARY KEY);
CREATE TABLE lookup_sha1 (key BIGINT PRIMARY KEY);
CREATE TABLE lookup_sha256 (key BIGINT PRIMARY KEY);
CREATE TABLE lookup_sha512 (key BIGINT PRIMARY KEY);
-- The other digests of files that lack a SHA-1.
CREATE TABLE lookup_bare (key BIGINT PRIMARY KEY);
-- The same, in blocks: of files' URLs, of the words of their names, and of the `name_hash` of
-- locations, whose ids those keys end in. See key_blocks.py.
CREATE TABLE search_url (first_key BIGINT PRIMARY KEY, keys BLOB NOT NULL);
CREATE TABLE search_word (first_key BIGINT PRIMARY KEY, keys BLOB NOT NULL);
CREATE TABLE search_name (first_key BIGINT PRIMARY KEY, keys BLOB NOT NULL);

-- Keys on their way into those tables, as little-endian 64-bit integers.
CREATE TABLE unsettled (
    id BIGINT PRIMARY KEY,
    kind TEXT NOT NULL,
    bucket INTEGER NOT NULL,
    -- 0 for an edit that no job made.
    job BIGINT NOT NULL,
    keys BLOB NOT NULL
);
CREATE INDEX unsettled_by_bucket ON unsettled (kind, bucket, job);

-- What is mounted, unplugged or moved as a whole. Its folders and locations are stored relative to
-- its address. What lies in no volume has 0 in a volume's place, and its whole path.
CREATE TABLE volume (
    id BIGINT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    -- JSON: the rest of `StoredVolume`.
    volume TEXT NOT NULL
);

-- What jobs have changed about volumes, for their undo. Both are JSON of the fields that differ.
CREATE TABLE volume_change (
    job BIGINT NOT NULL REFERENCES job,
    volume BIGINT NOT NULL REFERENCES volume,
    before_change TEXT NOT NULL,
    after_change TEXT NOT NULL,
    PRIMARY KEY (job, volume)
);

-- Text that users choose is BLOB here and in `location`, as it need not be UTF-8.
CREATE TABLE folder (
    id BIGINT PRIMARY KEY,
    volume BIGINT NOT NULL,
    -- What follows the volume's address: nothing, or a slash and more. It is in NFC and cut to what
    -- an index can hold. `path` is the text itself, if that differs.
    sort_key BLOB NOT NULL,
    path BLOB,
    -- The CRC-32 of the text itself, begun at the volume's id.
    path_hash BIGINT NOT NULL,
    uid BIGINT,
    gid BIGINT,
    mode INTEGER
);
CREATE INDEX folder_by_path ON folder (volume, sort_key, id);
CREATE INDEX folder_by_hash ON folder (path_hash);

-- A row stays when its file loses the location, for the history and for an undo. Times are
-- microseconds since 1970.
CREATE TABLE location (
    id BIGINT PRIMARY KEY,
    file BIGINT NOT NULL,
    -- The edit that brought the row.
    edit BIGINT NOT NULL,
    -- Whether the file has the location now.
    is_held SMALLINT NOT NULL,
    -- That of the folder, which is NULL if only the owner's id is known.
    volume BIGINT NOT NULL,
    folder BIGINT,
    -- The last part of the path, kept as a folder's path is.
    sort_key BLOB,
    name BLOB,
    member BLOB,
    position BIGINT,
    owner_id BLOB,
    -- Hashes by which the name, in any letter case, and the owner's id are found.
    name_hash BIGINT,
    id_hash BIGINT,
    -- 1 if it is shown among its file's URLs.
    has_url SMALLINT,
    -- The rest follows the checks. Their times and a pass count only while this is the volume's.
    epoch BIGINT NOT NULL,
    -- 1 if it was seen right before its volume moved, and not since.
    has_moved SMALLINT,
    modified BIGINT,
    inode BIGINT,
    uid BIGINT,
    gid BIGINT,
    mode INTEGER,
    link BLOB,
    -- 0 until the first.
    checked BIGINT NOT NULL,
    result TEXT,
    -- The file's head when all of its digests were last confirmed from these bytes.
    confirmed BIGINT,
    -- What the last check found there, if that was not the file.
    found TEXT,
    -- JSON: what the owner's table said of this id. Another claim takes a new row.
    claim TEXT,
    -- While its checks fail: the first that did. NULL stands for `checked`.
    failing_since BIGINT
);
CREATE INDEX location_by_file ON location (file);
CREATE INDEX location_by_folder ON location (folder, sort_key) WHERE folder IS NOT NULL;
CREATE INDEX location_by_age ON location (volume, epoch, checked, folder)
    WHERE is_held = 1 AND folder IS NOT NULL;
CREATE INDEX location_by_owner_id ON location (id_hash) WHERE id_hash IS NOT NULL;
CREATE INDEX location_at_risk ON location (result) WHERE result <> 'intact';

-- The locations that each edit adds or removes.
CREATE TABLE location_edit (
    edit BIGINT NOT NULL,
    location BIGINT NOT NULL,
    is_added SMALLINT NOT NULL,
    PRIMARY KEY (edit, location)
);

-- The volumes that jobs have read, and which folders of them.
CREATE TABLE root (
    id BIGINT PRIMARY KEY,
    job BIGINT NOT NULL REFERENCES job,
    volume BIGINT NOT NULL REFERENCES volume,
    -- JSON: the path as a folder has it, the kind and the exclusions. NULL for a file system that
    -- was mounted within such a folder.
    root TEXT
);

-- The differences that jobs have accepted, each between a location of an original and one of its
-- mirror.
CREATE TABLE waiver (
    original BIGINT NOT NULL,
    mirror BIGINT NOT NULL REFERENCES volume,
    job BIGINT NOT NULL REFERENCES job,
    -- 0 if the mirror lacks the path.
    mirrored BIGINT NOT NULL,
    PRIMARY KEY (original, mirror, job)
);

-- What the last comparison of a mirror with its original came to.
CREATE TABLE comparison (
    mirror BIGINT PRIMARY KEY REFERENCES volume,
    -- A hash of all that it depends on but the edits, and how far those had come.
    stamp TEXT NOT NULL,
    changelog_index BIGINT NOT NULL,
    -- JSON: the differences by kind.
    counts TEXT NOT NULL
);

-- What `push` and its undo write. A row is stored before its write is begun.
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
    -- JSON: the run as it is reported.
    report TEXT NOT NULL
);

CREATE TABLE finding (
    id BIGINT PRIMARY KEY,
    audit BIGINT NOT NULL REFERENCES audit,
    verdict TEXT NOT NULL,
    -- JSON.
    finding TEXT NOT NULL
);
CREATE INDEX finding_by_audit ON finding (audit, id);

-- The checks that were not intact, and all of those that format 2 recorded.
CREATE TABLE fixity_check (
    -- The location's id, followed by 24 bits of the audit's: a location's checks need no index.
    id BIGINT PRIMARY KEY,
    checked BIGINT NOT NULL,
    -- NULL for `intact`.
    result TEXT
);

-- Locations that an audit found intact at one time. A row of `fixity_check` overrules this.
CREATE TABLE intact_run (
    id BIGINT PRIMARY KEY,
    audit BIGINT NOT NULL,
    checked BIGINT NOT NULL,
    -- Their ids without the last 16 bits, and those bits of each as a little-endian integer.
    block BIGINT NOT NULL,
    locations BLOB NOT NULL
);
CREATE INDEX intact_run_by_block ON intact_run (block, checked);

-- The bytes that `repair` and `replicate` have written at a location.
CREATE TABLE written_copy (
    -- The location's id, followed by 24 bits that grow with each of its writes.
    id BIGINT PRIMARY KEY,
    written BIGINT NOT NULL,
    -- The id of the location that was read, or else its URL or path.
    source BIGINT,
    source_url BLOB,
    -- The whole path that the bytes which were there before were given.
    set_aside BLOB,
    is_repair SMALLINT NOT NULL
);

-- Open findings that no location shows: a suspect or undeclared new file, or a package's fault.
CREATE TABLE stray (
    id BIGINT PRIMARY KEY,
    volume BIGINT NOT NULL REFERENCES volume,
    -- What follows the volume's address, and its CRC-32.
    path BLOB NOT NULL,
    path_hash BIGINT NOT NULL,
    kind TEXT NOT NULL,
    since BIGINT NOT NULL
);
CREATE INDEX stray_by_path ON stray (volume, path_hash);
