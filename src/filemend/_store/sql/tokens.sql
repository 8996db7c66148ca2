-- name: issue
INSERT INTO token (hash, editor, created, expires) VALUES (:hash, :editor, :created, :expires);

-- name: editor
SELECT ident, name, is_admin, is_bot, is_active
FROM token JOIN editor ON editor.id = token.editor
WHERE hash = :hash AND (expires IS NULL OR expires > :now);

-- name: expiry
SELECT expires FROM token WHERE hash = :hash;

-- name: end
DELETE FROM token WHERE hash = :hash;

-- name: revoke
DELETE FROM token WHERE editor = :editor;

-- name: forget_expired
DELETE FROM token WHERE expires <= :now;
