-- name: ListOAuthGrants :many
SELECT * FROM oauth_grants;

-- name: SaveOAuthGrant :exec
INSERT INTO oauth_grants (token_id, client, scope, redirect_uri, challenge, code_hash, code_expires_at, family_hash, pairs)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
ON CONFLICT (token_id) DO UPDATE SET family_hash = excluded.family_hash, pairs = excluded.pairs;
