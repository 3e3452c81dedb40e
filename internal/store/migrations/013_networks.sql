-- +goose Up
-- Who is on a network is in the machines' records.
CREATE TABLE networks (
    org        TEXT NOT NULL REFERENCES organizations (name) ON DELETE CASCADE,
    name       TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (org, name)
);

-- A machine's number gives its address on every network, for as long as it lives.
CREATE TABLE peer_numbers (
    machine TEXT PRIMARY KEY REFERENCES machines (id) ON DELETE CASCADE,
    number  BIGINT NOT NULL
);

-- It only rises, so that an address never passes to another machine.
CREATE TABLE peer_counters (
    org    TEXT PRIMARY KEY REFERENCES organizations (name) ON DELETE CASCADE,
    issued BIGINT NOT NULL
);
