-- name: GetVolumeByID :one
SELECT * FROM volumes WHERE id = $1;
