-- name: AdvanceJournal :one
INSERT INTO journal_heads (org, audit, events)
SELECT o.name, CAST(@audit AS BIGINT), CAST(@events AS BIGINT) FROM organizations o WHERE o.name = @org
ON CONFLICT (org) DO UPDATE SET audit = journal_heads.audit + excluded.audit, events = journal_heads.events + excluded.events
RETURNING *;

-- name: GetJournalHead :one
SELECT * FROM journal_heads WHERE org = $1;

-- name: ListJournalHeads :many
SELECT * FROM journal_heads;

-- name: InsertAuditEntry :exec
INSERT INTO audit_entries (org, id, created_at, user_id, email, token_id, token_name, actor_machine, by_operator,
    via, source, operation, machine, target, outcome, error_code, request, repeats, detail)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19);

-- name: ListAuditEntries :many
SELECT * FROM audit_entries
WHERE org = @org AND id >= @lowest AND id < @before AND created_at >= @since AND created_at < @until
    AND CAST(@machine AS TEXT) IN ('', machine, actor_machine)
    AND CAST(@person AS TEXT) IN ('', user_id, LOWER(email))
    AND CAST(@token AS TEXT) IN ('', token_id, token_name)
    AND CAST(@outcome AS TEXT) IN ('', outcome)
    AND CAST(@via AS TEXT) IN ('', via)
    AND CAST(@operation AS TEXT) IN ('', SUBSTR(operation || '.', 1, LENGTH(CAST(@operation AS TEXT))))
ORDER BY id DESC LIMIT @max_rows;

-- name: FirstAuditEntrySince :one
SELECT id FROM audit_entries WHERE org = $1 AND created_at >= $2 ORDER BY id LIMIT 1;

-- name: DeleteAuditEntries :execrows
DELETE FROM audit_entries WHERE audit_entries.org = @org AND audit_entries.id IN (
    SELECT a.id FROM audit_entries a WHERE a.org = @org AND a.id < @before ORDER BY a.id LIMIT @max_rows);

-- name: InsertJournalEvent :exec
INSERT INTO journal_events (org, id, created_at, type, machine, machine_id, labels, message, detail)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9);

-- name: ListJournalEvents :many
SELECT * FROM journal_events WHERE org = @org AND id > @after ORDER BY id LIMIT @max_rows;

-- name: ListJournalEventsBefore :many
SELECT * FROM journal_events WHERE org = @org AND id < @before ORDER BY id DESC LIMIT @max_rows;

-- name: FirstJournalEventSince :one
SELECT id FROM journal_events WHERE org = $1 AND created_at >= $2 ORDER BY id LIMIT 1;

-- name: DeleteJournalEvents :execrows
DELETE FROM journal_events WHERE journal_events.org = @org AND journal_events.id IN (
    SELECT e.id FROM journal_events e WHERE e.org = @org AND e.id < @before ORDER BY e.id LIMIT @max_rows);
