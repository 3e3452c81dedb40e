-- name: InsertWebhook :exec
INSERT INTO webhooks (id, org, name, origin, sealed_url, sealed_secret, types, by_operator, created_at, position,
    delivered, abandoned, attempts, last_success_at, last_failure_at, last_error)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16);

-- name: GetWebhook :one
SELECT * FROM webhooks WHERE id = $1;

-- name: FindWebhook :one
SELECT * FROM webhooks WHERE org = $1 AND name = $2;

-- name: ListWebhooks :many
SELECT * FROM webhooks WHERE org = $1 ORDER BY name;

-- name: ListAllWebhooks :many
SELECT * FROM webhooks;

-- name: SaveWebhookProgress :execrows
UPDATE webhooks SET position = $2, delivered = $3, abandoned = $4, attempts = $5,
    last_success_at = $6, last_failure_at = $7, last_error = $8
WHERE id = $1;

-- name: DeleteWebhook :exec
DELETE FROM webhooks WHERE id = $1;
