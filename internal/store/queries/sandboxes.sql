-- name: LatestEventsOfMachine :many
SELECT * FROM journal_events WHERE machine_id = @machine_id ORDER BY id DESC LIMIT @max_rows;
