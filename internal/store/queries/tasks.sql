-- name: InsertTask :exec
INSERT INTO tasks (machine, boot_id, name, started_at, expires_at) VALUES ($1, $2, $3, $4, $5);

-- name: ListTasks :many
SELECT * FROM tasks WHERE machine = $1 AND boot_id = $2;

-- name: DeleteTasks :exec
DELETE FROM tasks WHERE machine = $1;
