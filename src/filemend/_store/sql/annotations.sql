-- name: add
INSERT INTO annotation (id, editgroup, editor, created, comment, extra)
VALUES (:id, :editgroup, :editor, :created, :comment, :extra);

-- name: select
SELECT annotation.id, editgroup, created, comment, extra,
       editor.ident, editor.name, is_admin, is_bot, is_active
FROM annotation JOIN editor ON editor.id = annotation.editor
WHERE annotation.{column} = :number;
