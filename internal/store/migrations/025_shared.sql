-- What several nodes need in order to act as one. A single host leaves the new tables empty.

-- +goose Up
-- A topic is records that every node keeps in memory. Each change raises its version.
CREATE TABLE topic_versions (
    name    TEXT PRIMARY KEY,
    version BIGINT NOT NULL
);

-- Its one row names the node whose admin.token has the id "admin".
CREATE TABLE first_admin (
    node TEXT PRIMARY KEY
);

-- When a node last set out to put the policy in a record.
ALTER TABLE egress_policies ADD COLUMN wanted_at BIGINT NOT NULL DEFAULT 0;

-- One row for each machine that was admitted, for the creation rate.
CREATE TABLE creations (
    org        TEXT NOT NULL REFERENCES organizations (name) ON DELETE CASCADE,
    created_at BIGINT NOT NULL
);
CREATE INDEX creations_by_time ON creations (org, created_at);

-- A machine with a claim counts as running, whatever states it passes through.
CREATE TABLE running_claims (
    id      TEXT PRIMARY KEY,
    machine TEXT NOT NULL REFERENCES machines (id) ON DELETE CASCADE,
    node    TEXT NOT NULL
);
CREATE INDEX running_claims_by_machine ON running_claims (machine);

-- Each node that has had a subject keeps its own row of it, which outlives the node.
CREATE TABLE usage_subjects_by_node (
    org          TEXT NOT NULL REFERENCES organizations (name) ON DELETE CASCADE,
    id           TEXT NOT NULL,
    node         TEXT NOT NULL,
    kind         TEXT NOT NULL,
    name         TEXT NOT NULL,
    labels       TEXT NOT NULL, -- a JSON array
    created_at   BIGINT NOT NULL,
    deleted_at   BIGINT NOT NULL, -- or when it left the node
    stored_bytes BIGINT NOT NULL,
    stored_at    BIGINT NOT NULL, -- storage is charged up to here
    PRIMARY KEY (org, id, node)
);
INSERT INTO usage_subjects_by_node SELECT * FROM usage_subjects;
DROP TABLE usage_subjects;
ALTER TABLE usage_subjects_by_node RENAME TO usage_subjects;
