-- +goose Up
-- How the database's own backups stand. Its times are by the database's clock.
CREATE TABLE recovery_state (
    one          BIGINT PRIMARY KEY CHECK (one = 1),
    archive      TEXT NOT NULL DEFAULT '', -- the id of the one that latest is in
    latest       TEXT NOT NULL DEFAULT '', -- the recovery point that was last begun
    pending      TEXT NOT NULL DEFAULT '', -- its parts as JSON, until the bucket names it
    covers_at    BIGINT NOT NULL DEFAULT 0, -- the bucket has all that was committed before this
    wanted_at    BIGINT NOT NULL DEFAULT 0, -- when a node last asked for a recovery point
    failure      TEXT NOT NULL DEFAULT '',
    failed_at    BIGINT NOT NULL DEFAULT 0,
    collected_at BIGINT NOT NULL DEFAULT 0
);
