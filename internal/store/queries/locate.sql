-- name: LocateMachine :one
SELECT * FROM machines WHERE org = $1 AND name = $2;
