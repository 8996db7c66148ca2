-- name: waiting
SELECT id
FROM editgroup
WHERE job = :job AND id > :after
  AND submitted IS NOT NULL AND accepted IS NULL AND rejected IS NULL
ORDER BY id
LIMIT :limit;

-- name: is_open
SELECT 1 FROM editgroup WHERE id = :id AND accepted IS NULL AND rejected IS NULL;

-- name: reject
UPDATE editgroup SET rejected = :now
WHERE id IN (SELECT value FROM integers(:ids) AS wanted) AND accepted IS NULL AND rejected IS NULL
RETURNING id;

-- name: waiting_jobs
SELECT id
FROM job
WHERE id > :after AND EXISTS (
    SELECT 1 FROM editgroup
    WHERE editgroup.job = job.id AND submitted IS NOT NULL AND accepted IS NULL AND rejected IS NULL
)
ORDER BY id
LIMIT :limit;

-- name: count_waiting
SELECT count(*) FROM editgroup
WHERE job = :job AND submitted IS NOT NULL AND accepted IS NULL AND rejected IS NULL;

-- name: tally
SELECT count(*), count(accepted), count(rejected), count(CASE WHEN accepted >= :since THEN 1 END)
FROM editgroup
WHERE job = :job;

-- name: moved_on
SELECT edit.id, file.head
FROM span CROSS JOIN edit CROSS JOIN file
WHERE span.editgroup = :editgroup
  AND edit.id BETWEEN span.first_edit AND span.last_edit AND edit.editgroup = span.editgroup
  AND file.id = edit.file AND file.head IS DISTINCT FROM edit.prev;

-- name: listed_files
-- The edits of a job that create a file from a listing. One from a dump names its revision.
SELECT edit.id
FROM editgroup CROSS JOIN span CROSS JOIN edit
WHERE span.editgroup = :editgroup
  AND edit.id BETWEEN span.first_edit AND span.last_edit AND edit.editgroup = span.editgroup
  AND editgroup.id = :editgroup AND editgroup.job IS NOT NULL
  AND edit.prev IS NULL AND edit.revision IS NULL;

-- name: links
-- Each edit's file, and the files that it redirects to after the edit and before.
SELECT edit.id, edit.file, edit.redirect, (SELECT redirect FROM edit AS old WHERE old.id = edit.prev)
FROM span CROSS JOIN edit
WHERE span.editgroup = :editgroup
  AND edit.id BETWEEN span.first_edit AND span.last_edit AND edit.editgroup = span.editgroup
  AND EXISTS (SELECT 1 FROM span WHERE editgroup = :editgroup AND changed & :bit <> 0);

-- name: select
SELECT edit.id
FROM span CROSS JOIN edit
WHERE span.editgroup = :editgroup
  AND edit.id BETWEEN span.first_edit AND span.last_edit AND edit.editgroup = span.editgroup
  AND (
    edit.file IN (SELECT value FROM integers(:files) AS wanted)
    OR edit.mimetype = (SELECT id FROM mimetype WHERE name = :new)
    AND (SELECT mimetype FROM edit AS old WHERE old.id = edit.prev)
        = (SELECT id FROM mimetype WHERE name = :old)
    AND :old <> :new
  );

-- name: pairs
SELECT old_type.name, new_type.name,
       CASE WHEN edit.editgroup IS NULL THEN 'dropped' WHEN accepted IS NOT NULL THEN 'accepted'
            WHEN rejected IS NOT NULL THEN 'rejected' ELSE 'waiting' END,
       count(*)
FROM editgroup CROSS JOIN span CROSS JOIN edit CROSS JOIN edit AS old
CROSS JOIN mimetype AS old_type CROSS JOIN mimetype AS new_type
WHERE editgroup.job = :job AND span.editgroup = editgroup.id AND span.changed & :bit <> 0
  AND edit.id BETWEEN span.first_edit AND span.last_edit AND edit.changed & :bit <> 0
  AND old.id = edit.prev AND old_type.id = old.mimetype AND new_type.id = edit.mimetype
GROUP BY 1, 2, 3;

-- name: spanned_edits
SELECT edit.id, span.first_edit, span.changed, edit.editgroup IS NOT NULL
FROM span CROSS JOIN edit
WHERE span.editgroup = :editgroup AND edit.id BETWEEN span.first_edit AND span.last_edit;

-- name: create_like
INSERT INTO editgroup (id, editor, job, description, extra, created, submitted)
SELECT :id, editor, job, description, extra, :now, submitted FROM editgroup WHERE id = :editgroup;

-- name: move_edits
UPDATE edit SET editgroup = :editgroup WHERE id IN (SELECT value FROM integers(:ids) AS moved);

-- name: forget_spans
DELETE FROM span WHERE editgroup = :editgroup;

-- name: last_edit
SELECT max(edit.id + 0)
FROM span CROSS JOIN edit
WHERE span.editgroup = :editgroup
  AND edit.id BETWEEN span.first_edit AND span.last_edit AND edit.editgroup = span.editgroup;

-- name: decisions
-- On a job, each dropping is one row, and so is all that an editor accepted or rejected.
SELECT action, (SELECT name FROM editor WHERE editor.id = decision.editor), max(decision.created),
       count(*), min((SELECT ident FROM edit, file WHERE edit.id = decision.edit AND file.id = edit.file)),
       undo
FROM editgroup CROSS JOIN decision
WHERE editgroup.{column} = :target AND decision.editgroup = editgroup.id
GROUP BY action, decision.editor, undo, CASE WHEN action = 'dropped' THEN decision.{each} END
ORDER BY max(decision.id) DESC
LIMIT :limit;

-- name: create
INSERT INTO editgroup (id, editor, description, extra, created)
VALUES (:id, :editor, :description, :extra, :now);

-- name: describe
UPDATE editgroup SET description = :description, extra = :extra WHERE id = :id;

-- name: submit
UPDATE editgroup SET submitted = :now WHERE id = :id;

-- name: count_edits
SELECT count(*), count(*) FILTER (WHERE edit.file = :file)
FROM span CROSS JOIN edit
WHERE span.editgroup = :editgroup
  AND edit.id BETWEEN span.first_edit AND span.last_edit AND edit.editgroup = span.editgroup;

-- name: remove_edits
UPDATE edit SET editgroup = NULL WHERE id IN (SELECT value FROM integers(:ids) AS wanted);
