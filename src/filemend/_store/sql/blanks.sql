-- name: exist
SELECT 1 FROM tally WHERE gaps IN (:blank, :blank + :mimetype) AND files > 0 LIMIT 1;

-- name: find
-- Every active file that may have one of the SHA-1s. The last column is NULL for all but the blank
-- ones whose URLs need no more than dropping.
SELECT content.sha1, file.id, edit.id, edit.content, edit.mimetype,
       CASE WHEN edit.gaps IN (:blank, :blank + :mimetype) AND edit.dropped IS NULL
            THEN content.redundant END
FROM integers(:stems) AS stem CROSS JOIN lookup_sha1
CROSS JOIN file CROSS JOIN edit CROSS JOIN content
WHERE key BETWEEN stem.value AND stem.value + :last
  AND file.id = key & :last AND edit.id = file.head AND content.id = edit.content;
