-- +goose Up
-- A node's writes count only while it knows its fence. The index makes a change of the
-- fence wait for those in progress, and lets the row's other columns change meanwhile.
ALTER TABLE nodes ADD COLUMN fence BIGINT NOT NULL DEFAULT 0;
CREATE UNIQUE INDEX nodes_by_fence ON nodes (name, fence);

-- On PostgreSQL, a mark of each node's latest write. It tells a node whose commit got no
-- answer whether that happened.
CREATE TABLE last_writes (
    node TEXT PRIMARY KEY,
    mark TEXT NOT NULL
);
