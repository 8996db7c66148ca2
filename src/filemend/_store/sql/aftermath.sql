-- name: accepted_spans
SELECT span.first_edit, span.last_edit
FROM editgroup CROSS JOIN span
WHERE editgroup.{column} = :target AND editgroup.id % :stride = 0
  AND accepted IS NOT NULL AND span.editgroup = editgroup.id;

-- name: idents
SELECT file.ident
FROM integers(:edits) AS wanted CROSS JOIN edit CROSS JOIN file
WHERE edit.id = wanted.value AND edit.editgroup IS NOT NULL AND file.id = edit.file;

-- name: undone_by
SELECT max(id) FROM job WHERE undoes = :target AND is_final_undo = 1 AND state <> 'rejected';

-- name: rejects
SELECT id, outcome, reason, subject, line, text
FROM reject
WHERE job = :job AND id > :after AND :outcome IN (outcome, '')
ORDER BY id
LIMIT :limit;

-- name: rejected_outcomes
SELECT DISTINCT outcome FROM reject WHERE job = :job;
