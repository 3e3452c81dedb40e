-- +goose Up
-- Each policy is stored once. A machine's egress column holds only the reference, so
-- that a pause does not write the rules again.
CREATE TABLE egress_policies (
    ref      TEXT PRIMARY KEY, -- {"sha256":"…"}, of the document
    document TEXT NOT NULL
);

CREATE TABLE egress_defaults (
    org TEXT PRIMARY KEY REFERENCES organizations (name) ON DELETE CASCADE,
    ref TEXT NOT NULL REFERENCES egress_policies (ref)
);

-- The addresses that a machine has resolved, and what it reached and was refused.
CREATE TABLE egress_records (
    machine TEXT PRIMARY KEY REFERENCES machines (id) ON DELETE CASCADE,
    state   TEXT NOT NULL -- JSON
);
