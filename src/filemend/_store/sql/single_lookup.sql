-- name: of_stem
FROM lookup_{kind}
CROSS JOIN file
CROSS JOIN edit
LEFT JOIN content ON content.id = edit.content
WHERE key BETWEEN :stem AND CAST(:stem AS BIGINT) + :last
  AND file.id = key & :last AND edit.id = file.head;
