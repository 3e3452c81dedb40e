-- +goose Up
-- A task holds its machine awake, for as long as the machine has that boot id.
CREATE TABLE tasks (
    machine    TEXT NOT NULL REFERENCES machines (id) ON DELETE CASCADE,
    boot_id    TEXT NOT NULL,
    name       TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (machine, name)
);
