-- +goose Up
CREATE TABLE volumes (
    id          TEXT PRIMARY KEY, -- and its disk in the pool
    org         TEXT NOT NULL REFERENCES organizations (name),
    node        TEXT NOT NULL REFERENCES nodes (name),
    name        TEXT NOT NULL,
    size_bytes  BIGINT NOT NULL,
    vm_written  BOOLEAN NOT NULL, -- a VM has had it writable, so the host never mounts it
    cloned_from TEXT NOT NULL, -- in a fork's clone, the name that its source had
    cloned_for  TEXT NOT NULL, -- and the id of the copy
    created_at  BIGINT NOT NULL,
    UNIQUE (org, name)
);

-- JSON arrays, or '' for none: the volumes that the memory, live or saved, has
-- mounted, and those of the next boot. Together they are the machine's locks.
ALTER TABLE machines ADD COLUMN volumes TEXT NOT NULL DEFAULT '';
ALTER TABLE machines ADD COLUMN next_volumes TEXT NOT NULL DEFAULT '';
