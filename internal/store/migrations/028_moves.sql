-- How machines pass between the nodes of a cluster. A single host leaves the new tables empty.

-- +goose Up
-- A machine that its node has yet to take in, or to put back in the state that it was in.
CREATE TABLE arrivals (
    machine TEXT PRIMARY KEY REFERENCES machines (id) ON DELETE CASCADE,
    state   TEXT NOT NULL,
    resting TEXT NOT NULL -- the sleep that state is to end; any other overrules it
);

-- The end of the lease after which the machines of a node were last told that it is down.
CREATE TABLE outages (
    name        TEXT PRIMARY KEY,
    lease_until BIGINT NOT NULL
);

-- A machine's latest failover.
CREATE TABLE failovers (
    machine    TEXT PRIMARY KEY REFERENCES machines (id) ON DELETE CASCADE,
    from_node  TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    backup_at  BIGINT NOT NULL,
    missing    TEXT NOT NULL, -- in words, or '' for nothing
    lost       TEXT NOT NULL, -- the ids of the checkpoints that were not in the bucket, each with a space after it
    salvaged   TEXT NOT NULL  -- likewise, of those that from_node has brought back
);

-- What a node had, and the bucket lacked, when it lost a machine or a volume. It keeps
-- the files when it returns.
CREATE TABLE stranded_checkpoints (
    machine  TEXT NOT NULL REFERENCES machines (id) ON DELETE CASCADE,
    position BIGINT NOT NULL,
    node     TEXT NOT NULL,
    record   TEXT NOT NULL, -- the row of checkpoints that it is to have, as JSON
    PRIMARY KEY (machine, position)
);

CREATE TABLE stranded_volumes (
    volume  TEXT NOT NULL REFERENCES volumes (id) ON DELETE CASCADE,
    node    TEXT NOT NULL,
    version TEXT NOT NULL, -- of the file, when its last backup was taken
    writer  TEXT NOT NULL, -- the id of the machine to tell, or ''
    PRIMARY KEY (volume, node)
);
