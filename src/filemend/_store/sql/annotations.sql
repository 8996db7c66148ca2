-- name: add
INSERT INTO annotation (id, editgroup, editor, created, comment, extra)
VALUES (:id, :editgroup, :editor, :created, :comment, :extra);

-- name: columns
SELECT annotation.id, annotation.editgroup, annotation.created, comment, annotation.extra,
       editor.ident, editor.name, is_admin, is_bot, is_active;

-- name: on
-- The + 0 keeps the database from walking all annotations in order, in search of a few.
FROM editgroup CROSS JOIN annotation CROSS JOIN editor
WHERE editgroup.{column} = :target AND annotation.editgroup = editgroup.id
  AND annotation.id < :before AND editor.id = annotation.editor
ORDER BY annotation.id + 0 DESC
LIMIT :limit;

-- name: by
FROM annotation JOIN editor ON editor.id = annotation.editor
WHERE annotation.editor = :editor;
