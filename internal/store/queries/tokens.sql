-- name: InsertToken :exec
INSERT INTO tokens (hash, org, name, created_at, id, parent, user_id, role, operator, limits, expires_at, revoked_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12);

-- name: GetToken :one
SELECT * FROM tokens WHERE hash = $1;

-- name: ListTokens :many
SELECT * FROM tokens;

-- name: RevokeToken :exec
UPDATE tokens SET revoked_at = $2 WHERE id = $1;

-- name: DeleteToken :exec
DELETE FROM tokens WHERE id = $1;

-- name: TokensWithMachines :many
SELECT DISTINCT creator_token FROM machines;

-- name: GetFirstAdmin :one
SELECT node FROM first_admin;

-- name: InsertFirstAdmin :exec
INSERT INTO first_admin (node) VALUES ($1);
