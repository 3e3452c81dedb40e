-- name: InsertToken :exec
INSERT INTO tokens (hash, org, name, created_at) VALUES ($1, $2, $3, $4);

-- name: DeleteTokensNamed :exec
DELETE FROM tokens WHERE org = $1 AND name = $2;

-- name: GetToken :one
SELECT * FROM tokens WHERE hash = $1;
