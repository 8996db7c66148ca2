-- name: create
INSERT INTO editgroup (id, editor, description, extra, created)
VALUES (:id, :editor, :description, :extra, :now);

-- name: describe
UPDATE editgroup SET description = :description, extra = :extra WHERE id = :id;

-- name: submit
UPDATE editgroup SET submitted = :now WHERE id = :id;

-- name: census
SELECT count(*), count(*) FILTER (WHERE edit.file = :file)
FROM span CROSS JOIN edit
WHERE span.editgroup = :editgroup
  AND edit.id BETWEEN span.first_edit AND span.last_edit AND edit.editgroup = span.editgroup;

-- name: take_out
UPDATE edit SET editgroup = NULL WHERE id = :id;
