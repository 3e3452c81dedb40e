-- name: InsertLinkShell :exec
INSERT INTO link_shells (link, machine, session, started_at) VALUES ($1, $2, $3, $4);

-- name: ListLinkShells :many
SELECT s.link, s.machine, s.session, s.started_at, m.org, m.name
FROM link_shells s JOIN machines m ON m.id = s.machine WHERE m.node = $1 ORDER BY s.started_at;

-- name: DeleteLinkShell :exec
DELETE FROM link_shells WHERE link = $1 AND machine = $2 AND session = $3 AND started_at = $4;
