-- This SQL runs on SQLite and on PostgreSQL. Times are Unix milliseconds, with 0
-- for never. Disks and snapshots are ids in the pool; '' stands for none.

-- +goose Up
CREATE TABLE organizations (
    name TEXT PRIMARY KEY
);
INSERT INTO organizations (name) VALUES ('default');

CREATE TABLE nodes (
    name TEXT PRIMARY KEY
);
INSERT INTO nodes (name) VALUES ('local');

CREATE TABLE tokens (
    hash       TEXT PRIMARY KEY,
    org        TEXT NOT NULL REFERENCES organizations (name),
    name       TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE machines (
    id               TEXT PRIMARY KEY,
    org              TEXT NOT NULL REFERENCES organizations (name),
    node             TEXT NOT NULL REFERENCES nodes (name),
    name             TEXT NOT NULL,
    parent           TEXT NOT NULL, -- the name of a fork's source
    parent_id        TEXT NOT NULL,
    isolation        TEXT NOT NULL,
    isolation_reason TEXT NOT NULL,
    image            TEXT NOT NULL,
    image_digest     TEXT NOT NULL,
    cpus             BIGINT NOT NULL,
    memory_bytes     BIGINT NOT NULL,
    disk_bytes       BIGINT NOT NULL,
    processes        BIGINT NOT NULL,
    uid              BIGINT NOT NULL,
    environment      TEXT NOT NULL, -- a JSON object
    labels           TEXT NOT NULL, -- a JSON array
    state            TEXT NOT NULL,
    intent           TEXT NOT NULL, -- what start-up must finish or unwind
    disk             TEXT NOT NULL,
    snapshot         TEXT NOT NULL, -- only while hibernated
    run              TEXT NOT NULL, -- names the host resources while running or paused
    agent            TEXT NOT NULL, -- digests of what the memory, live or saved, runs on
    runtime          TEXT NOT NULL,
    boot_id          TEXT NOT NULL,
    source           TEXT NOT NULL, -- the checkpoint that the disk descends from
    checkpoints      BIGINT NOT NULL, -- how many were ever made, so that no id returns
    auto_checkpoints BIGINT NOT NULL,
    created_at       BIGINT NOT NULL,
    updated_at       BIGINT NOT NULL,
    last_running_at  BIGINT NOT NULL,
    last_paused_at   BIGINT NOT NULL,
    UNIQUE (org, name),
    UNIQUE (node, uid)
);

CREATE TABLE checkpoints (
    machine    TEXT NOT NULL REFERENCES machines (id) ON DELETE CASCADE,
    id         TEXT NOT NULL,
    position   BIGINT NOT NULL,
    comment    TEXT NOT NULL,
    automatic  BOOLEAN NOT NULL,
    source     TEXT NOT NULL,
    disk       TEXT NOT NULL,
    snapshot   TEXT NOT NULL,
    agent      TEXT NOT NULL,
    runtime    TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (machine, id)
);

CREATE TABLE events (
    machine    TEXT NOT NULL REFERENCES machines (id) ON DELETE CASCADE,
    position   BIGINT NOT NULL,
    type       TEXT NOT NULL,
    message    TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (machine, position)
);
