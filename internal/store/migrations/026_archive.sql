-- +goose Up
-- What keeps the collection of chunks apart from the puts. See docs/backup-format.md.

-- One row. Holds and collections take their numbers from clock. collection is the number
-- of the latest one while that is unfinished, and otherwise 0.
CREATE TABLE archive_state (
    id INTEGER PRIMARY KEY,
    clock BIGINT NOT NULL,
    collection BIGINT NOT NULL
);

-- The puts in progress. A revoked hold's row stays, so that its chunks are never reused.
CREATE TABLE archive_holds (
    number BIGINT PRIMARY KEY,
    renewed_at BIGINT NOT NULL,
    revoked BOOLEAN NOT NULL DEFAULT FALSE
);

-- The refs that no collection has given up, each with the latest hold that relied on it.
CREATE TABLE archive_refs (
    ref TEXT PRIMARY KEY,
    hold BIGINT NOT NULL,
    damaged BOOLEAN NOT NULL DEFAULT FALSE
);

-- The chunks that were found missing or corrupt, which are never reused.
CREATE TABLE archive_damage (
    hash TEXT NOT NULL,
    hold BIGINT NOT NULL,
    repaired BOOLEAN NOT NULL DEFAULT FALSE,
    PRIMARY KEY (hash, hold)
);
