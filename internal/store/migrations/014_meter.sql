-- +goose Up
-- A limit of -1 is none.
CREATE TABLE limits (
    org             TEXT PRIMARY KEY REFERENCES organizations (name) ON DELETE CASCADE,
    creations       BIGINT NOT NULL,
    creation_window BIGINT NOT NULL, -- milliseconds
    running         BIGINT NOT NULL,
    warm            BIGINT NOT NULL,
    disk_bytes      BIGINT NOT NULL,
    runtime         BIGINT NOT NULL  -- milliseconds a month
);

-- What usage is charged to. It outlives the machine, volume or image.
CREATE TABLE usage_subjects (
    org          TEXT NOT NULL REFERENCES organizations (name) ON DELETE CASCADE,
    id           TEXT NOT NULL,
    node         TEXT NOT NULL REFERENCES nodes (name),
    kind         TEXT NOT NULL,
    name         TEXT NOT NULL,
    labels       TEXT NOT NULL, -- a JSON array
    created_at   BIGINT NOT NULL,
    deleted_at   BIGINT NOT NULL,
    stored_bytes BIGINT NOT NULL,
    stored_at    BIGINT NOT NULL, -- storage is charged up to here
    PRIMARY KEY (org, id)
);

-- A run's counters, as far as usage_buckets has them. The two change in one
-- transaction, so that the next server neither loses nor doubles what came after.
CREATE TABLE usage_readings (
    run           TEXT PRIMARY KEY,
    node          TEXT NOT NULL REFERENCES nodes (name),
    running       BOOLEAN NOT NULL,
    read_at       BIGINT NOT NULL,
    cpu_micros    BIGINT NOT NULL,
    written_bytes BIGINT NOT NULL,
    memory_bytes  BIGINT NOT NULL
);

CREATE TABLE usage_buckets (
    org                TEXT NOT NULL REFERENCES organizations (name) ON DELETE CASCADE,
    start_at           BIGINT NOT NULL,
    span               BIGINT NOT NULL, -- an hour or a day, in milliseconds
    subject            TEXT NOT NULL,
    running_millis     BIGINT NOT NULL,
    cpu_micros         BIGINT NOT NULL,
    memory_mib_seconds BIGINT NOT NULL,
    stored_mib_seconds BIGINT NOT NULL,
    written_bytes      BIGINT NOT NULL,
    sent_bytes         BIGINT NOT NULL,
    received_bytes     BIGINT NOT NULL,
    PRIMARY KEY (org, start_at, span, subject)
);
CREATE INDEX usage_buckets_by_age ON usage_buckets (span, start_at);
