-- name: InsertURLGrant :exec
INSERT INTO url_grants (hash, id, kind, org, token, session, machine, port, created_at, expires_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10);

-- name: ListURLGrants :many
SELECT * FROM url_grants WHERE expires_at > $1 ORDER BY created_at;

-- name: DeleteURLGrant :exec
DELETE FROM url_grants WHERE hash = $1;

-- name: DeleteExpiredURLGrants :exec
DELETE FROM url_grants WHERE expires_at <= $1;
