-- +goose Up
-- The one bucket that the tables below refer to, once it has been reached.
CREATE TABLE bucket (
    one     BIGINT PRIMARY KEY CHECK (one = 1),
    archive TEXT NOT NULL, -- the id in its header
    url     TEXT NOT NULL  -- for messages
);

-- The files that the bucket has. None of them ever changes: a machine's disk and a volume
-- are here as copies, under ids of their own.
CREATE TABLE archived_files (
    area          TEXT NOT NULL, -- disks, snapshots or blobs
    id            TEXT NOT NULL,
    ref           TEXT NOT NULL,
    bytes         BIGINT NOT NULL, -- the space that it takes by itself
    counted_bytes BIGINT NOT NULL, -- what it adds to the disk limit while the host lacks it
    damaged       BOOLEAN NOT NULL,
    PRIMARY KEY (area, id)
);
CREATE INDEX archived_files_by_ref ON archived_files (ref);
CREATE INDEX damaged_files ON archived_files (id) WHERE damaged; -- each node asks all the time

-- A machine's last backup.
CREATE TABLE machine_backups (
    machine      TEXT PRIMARY KEY REFERENCES machines (id) ON DELETE CASCADE,
    disk         TEXT NOT NULL, -- the copy
    snapshot     TEXT NOT NULL, -- the hibernation that was stored with it and its volumes, or ''
    version      TEXT NOT NULL, -- which state of the disk it has
    offloaded    BOOLEAN NOT NULL, -- the copy is the disk, whatever the host has under the disk's id
    taken_at     BIGINT NOT NULL,
    published_at BIGINT NOT NULL,
    -- The machine's columns that go with its disk, as they were.
    disk_bytes   BIGINT NOT NULL,
    source       TEXT NOT NULL,
    head         TEXT NOT NULL,
    branch       BIGINT NOT NULL,
    position     BIGINT NOT NULL, -- of its latest checkpoint
    wake_at      BIGINT NOT NULL
);

CREATE TABLE volume_backups (
    volume       TEXT PRIMARY KEY REFERENCES volumes (id) ON DELETE CASCADE,
    disk         TEXT NOT NULL,
    version      TEXT NOT NULL,
    offloaded    BOOLEAN NOT NULL,
    taken_at     BIGINT NOT NULL,
    published_at BIGINT NOT NULL
);
