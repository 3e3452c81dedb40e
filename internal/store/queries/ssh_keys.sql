-- name: InsertSSHKey :exec
INSERT INTO ssh_keys (token_id, public_key, fingerprint, first_used_at, last_used_at) VALUES ($1, $2, $3, 0, 0);

-- name: ListSSHKeys :many
SELECT * FROM ssh_keys;

-- name: SaveSSHKeyUse :exec
UPDATE ssh_keys SET first_used_at = $2, last_used_at = $3 WHERE token_id = $1;
