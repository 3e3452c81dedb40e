-- name: MeteredOrgs :many
SELECT name FROM organizations ORDER BY name;

-- name: AllLimits :many
SELECT * FROM limits;

-- name: PutLimits :exec
INSERT INTO limits (org, creations, creation_window, running, warm, disk_bytes, runtime)
VALUES ($1, $2, $3, $4, $5, $6, $7)
ON CONFLICT (org) DO UPDATE SET
    creations = excluded.creations, creation_window = excluded.creation_window, running = excluded.running,
    warm = excluded.warm, disk_bytes = excluded.disk_bytes, runtime = excluded.runtime;

-- name: CreationsSince :many
SELECT s.org, s.id, s.created_at FROM usage_subjects s WHERE s.deleted_at = 0 AND s.kind = 'machine' AND s.created_at > $1
UNION SELECT s.org, s.id, s.created_at FROM usage_subjects s WHERE s.deleted_at > $1 AND s.kind = 'machine' AND s.created_at > $1
UNION SELECT m.org, m.id, m.created_at FROM machines m WHERE m.created_at > $1
ORDER BY 3;

-- name: PresentUsageSubjects :many
SELECT * FROM usage_subjects WHERE node = $1 AND deleted_at = 0;

-- name: ListUsageSubjects :many
SELECT * FROM usage_subjects WHERE org = $1 AND (deleted_at = 0 OR deleted_at >= $2);

-- name: PutUsageSubject :exec
INSERT INTO usage_subjects (org, id, node, kind, name, labels, created_at, deleted_at, stored_bytes, stored_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
ON CONFLICT (org, id, node) DO UPDATE SET
    name = excluded.name, labels = excluded.labels, created_at = excluded.created_at,
    deleted_at = excluded.deleted_at, stored_bytes = excluded.stored_bytes, stored_at = excluded.stored_at;

-- name: DeleteUsageSubjects :exec
DELETE FROM usage_subjects WHERE deleted_at > 0 AND deleted_at < $1;

-- name: UsageReadingsOnNode :many
SELECT * FROM usage_readings WHERE node = $1;

-- name: PutUsageReading :exec
INSERT INTO usage_readings (run, node, running, read_at, cpu_micros, written_bytes, memory_bytes)
VALUES ($1, $2, $3, $4, $5, $6, $7)
ON CONFLICT (run) DO UPDATE SET
    running = excluded.running, read_at = excluded.read_at, cpu_micros = excluded.cpu_micros,
    written_bytes = excluded.written_bytes, memory_bytes = excluded.memory_bytes;

-- name: DeleteUsageReading :exec
DELETE FROM usage_readings WHERE run = $1;

-- name: AddUsage :exec
INSERT INTO usage_buckets (
    org, start_at, span, subject, running_millis, cpu_micros, memory_mib_seconds, stored_mib_seconds,
    written_bytes, sent_bytes, received_bytes
) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
ON CONFLICT (org, start_at, span, subject) DO UPDATE SET
    running_millis = usage_buckets.running_millis + excluded.running_millis,
    cpu_micros = usage_buckets.cpu_micros + excluded.cpu_micros,
    memory_mib_seconds = usage_buckets.memory_mib_seconds + excluded.memory_mib_seconds,
    stored_mib_seconds = usage_buckets.stored_mib_seconds + excluded.stored_mib_seconds,
    written_bytes = usage_buckets.written_bytes + excluded.written_bytes,
    sent_bytes = usage_buckets.sent_bytes + excluded.sent_bytes,
    received_bytes = usage_buckets.received_bytes + excluded.received_bytes;

-- name: RuntimeSince :one
SELECT CAST(COALESCE(SUM(running_millis), 0) AS BIGINT) FROM usage_buckets WHERE org = $1 AND start_at >= $2;

-- name: SumUsage :many
SELECT subject, CAST(start_at - start_at % CAST(sqlc.arg(step) AS BIGINT) AS BIGINT) AS period,
    CAST(SUM(running_millis) AS BIGINT) AS running_millis, CAST(SUM(cpu_micros) AS BIGINT) AS cpu_micros,
    CAST(SUM(memory_mib_seconds) AS BIGINT) AS memory_mib_seconds, CAST(SUM(stored_mib_seconds) AS BIGINT) AS stored_mib_seconds,
    CAST(SUM(written_bytes) AS BIGINT) AS written_bytes, CAST(SUM(sent_bytes) AS BIGINT) AS sent_bytes,
    CAST(SUM(received_bytes) AS BIGINT) AS received_bytes
FROM usage_buckets
WHERE org = sqlc.arg(org) AND start_at >= sqlc.arg(since) AND start_at < sqlc.arg(until)
GROUP BY 1, 2
LIMIT sqlc.arg(max_rows);

-- name: TakeOldUsage :many
DELETE FROM usage_buckets WHERE (org, start_at, span, subject) IN (
    SELECT b.org, b.start_at, b.span, b.subject FROM usage_buckets b WHERE b.span = $1 AND b.start_at < $2 LIMIT $3
) RETURNING *;
