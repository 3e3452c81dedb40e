-- +goose Up
-- Any node finds a sandbox by its id, which is the first field of its record: {"id":"…
CREATE INDEX machines_by_sandbox ON machines (substr(sandbox, 8, 21)) WHERE sandbox <> '';

-- In a cluster, what a single host keeps under certificates/.
CREATE TABLE certificate_files (
    name        TEXT PRIMARY KEY,
    content     TEXT NOT NULL, -- sealed
    modified_at BIGINT NOT NULL
);
