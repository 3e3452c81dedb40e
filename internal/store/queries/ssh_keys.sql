-- name: InsertSSHKey :exec
INSERT INTO ssh_keys (token_id, public_key, fingerprint, first_used_at, last_used_at) VALUES ($1, $2, $3, 0, 0);

-- name: ListSSHKeys :many
SELECT * FROM ssh_keys;

-- Another node may have stored an earlier first use, or a later last one.
-- name: SaveSSHKeyUse :exec
UPDATE ssh_keys SET
    first_used_at = CASE WHEN first_used_at = 0 OR first_used_at > $2 THEN $2 ELSE first_used_at END,
    last_used_at = CASE WHEN last_used_at < $3 THEN $3 ELSE last_used_at END
WHERE token_id = $1;
