-- +goose Up
-- A node's writes count only while it knows its fence. The index makes a change of the
-- fence wait for those in progress, and lets the row's other columns change meanwhile.
ALTER TABLE nodes ADD COLUMN fence BIGINT NOT NULL DEFAULT 0;
CREATE UNIQUE INDEX nodes_by_fence ON nodes (name, fence);

-- On PostgreSQL, a mark of each node's latest write. It tells a node whose commit got no
-- answer whether that happened.
CREATE TABLE last_writes (
    node   TEXT PRIMARY KEY,
    mark   TEXT NOT NULL,
    writes BIGINT NOT NULL DEFAULT 0 -- counts the durable ones, as a file of the node does
);

-- A node belongs to the cluster while it has a key. A removed node's row stays, for the
-- records that name it.
ALTER TABLE nodes ADD COLUMN public_key TEXT NOT NULL DEFAULT ''; -- SHA-256, in hex
ALTER TABLE nodes ADD COLUMN draining BOOLEAN NOT NULL DEFAULT FALSE;
-- What its server says as it starts.
ALTER TABLE nodes ADD COLUMN role TEXT NOT NULL DEFAULT 'all';
ALTER TABLE nodes ADD COLUMN region TEXT NOT NULL DEFAULT '';
ALTER TABLE nodes ADD COLUMN address TEXT NOT NULL DEFAULT '';
ALTER TABLE nodes ADD COLUMN version TEXT NOT NULL DEFAULT '';
ALTER TABLE nodes ADD COLUMN failover_after BIGINT NOT NULL DEFAULT 0; -- milliseconds
-- Its lease, by the database's clock, and what it reports with each renewal.
ALTER TABLE nodes ADD COLUMN holder TEXT NOT NULL DEFAULT ''; -- the watchdog that answers for it
ALTER TABLE nodes ADD COLUMN lease_until BIGINT NOT NULL DEFAULT 0;
ALTER TABLE nodes ADD COLUMN seen_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE nodes ADD COLUMN serving BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE nodes ADD COLUMN report TEXT NOT NULL DEFAULT '{}'; -- a JSON object

-- One row, once a cluster has been founded.
CREATE TABLE clusters (
    one           BIGINT PRIMARY KEY CHECK (one = 1),
    authority     TEXT NOT NULL, -- a certificate, as PEM
    authority_key TEXT NOT NULL, -- sealed
    leader        TEXT NOT NULL,
    leader_until  BIGINT NOT NULL
);

CREATE TABLE join_tokens (
    hash       TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL,
    public_key TEXT NOT NULL -- of the node that has used it, which may repeat its join
);
