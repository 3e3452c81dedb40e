-- A machine's checkpoints form a tree. parent, head and fork_point name the nearest
-- checkpoint that a disk descends from, or '' for the machine's beginning; a deletion
-- passes them on to its own parent. Each restore begins a branch, which is a straight
-- line, so a point and a branch say between which two checkpoints a fork left.

-- +goose Up
ALTER TABLE checkpoints ADD COLUMN parent TEXT NOT NULL DEFAULT '';
ALTER TABLE checkpoints ADD COLUMN branch BIGINT NOT NULL DEFAULT 0;
-- The target of the restore that made it, which may have been deleted since.
ALTER TABLE checkpoints ADD COLUMN undoes TEXT NOT NULL DEFAULT '';

ALTER TABLE machines ADD COLUMN head TEXT NOT NULL DEFAULT '';
ALTER TABLE machines ADD COLUMN branch BIGINT NOT NULL DEFAULT 1;
-- These three are in the terms of the machine parent_id. fork_branch is 0 for a fork
-- that lies on none, and fork_checkpoint is the checkpoint that it is a copy of, if any.
ALTER TABLE machines ADD COLUMN fork_point TEXT NOT NULL DEFAULT '';
ALTER TABLE machines ADD COLUMN fork_branch BIGINT NOT NULL DEFAULT 0;
ALTER TABLE machines ADD COLUMN fork_checkpoint TEXT NOT NULL DEFAULT '';
CREATE INDEX machines_by_parent ON machines (parent_id) WHERE parent_id <> '';

-- The rest works out what earlier records prove. Which of their checkpoints share a
-- branch is not among that, so each gets its own.
UPDATE checkpoints SET branch = -position;
UPDATE checkpoints SET undoes = SUBSTR(comment, LENGTH('before restoring ') + 1)
WHERE automatic AND comment LIKE 'before restoring %';

-- A step leads to a checkpoint, or to a machine as it is, from the checkpoint before.
-- It is plain if it cannot hide a restore: there has been none yet, or no automatic
-- checkpoint is missing from it. Otherwise only the source is a certain ancestor.
CREATE TABLE steps (
    machine TEXT NOT NULL,
    branch  BIGINT NOT NULL,
    began   BIGINT NOT NULL,
    ended   BIGINT NOT NULL,
    plain   BOOLEAN NOT NULL,
    parent  TEXT NOT NULL,
    source  TEXT NOT NULL,
    PRIMARY KEY (machine, branch)
);
INSERT INTO steps (machine, branch, began, ended, plain, parent, source)
SELECT machine, branch, COALESCE(LAG(created_at) OVER earlier, 0), created_at,
    source = '' OR autos - own = COALESCE(LAG(autos) OVER earlier, 0), COALESCE(LAG(leads_to) OVER earlier, ''), source
FROM (
    SELECT machine, branch, position, created_at, source,
        CASE WHEN automatic THEN CAST(SUBSTR(id, 6) AS BIGINT) ELSE position - CAST(SUBSTR(id, 2) AS BIGINT) END AS autos,
        CASE WHEN automatic THEN 1 ELSE 0 END AS own,
        CASE WHEN undoes = '' THEN id ELSE undoes END AS leads_to
    FROM checkpoints
    UNION ALL
    SELECT id, branch, checkpoints + auto_checkpoints + 1, 9223372036854775807, source, auto_checkpoints, 0, '' FROM machines
) points
WINDOW earlier AS (PARTITION BY machine ORDER BY position);
UPDATE steps SET parent = source WHERE NOT plain;
UPDATE steps SET parent = '' WHERE NOT EXISTS (SELECT 1 FROM checkpoints c WHERE c.machine = steps.machine AND c.id = steps.parent);

UPDATE checkpoints SET parent = (SELECT s.parent FROM steps s WHERE s.machine = checkpoints.machine AND s.branch = checkpoints.branch);
UPDATE machines SET head = (SELECT s.parent FROM steps s WHERE s.machine = machines.id AND s.branch = machines.branch);
UPDATE machines SET fork_branch = COALESCE((
    SELECT MAX(s.branch) FROM steps s
    WHERE s.machine = machines.parent_id AND s.plain AND s.began < machines.created_at AND machines.created_at < s.ended
    GROUP BY s.machine HAVING COUNT(*) = 1
), 0);
UPDATE machines SET fork_point = (SELECT s.parent FROM steps s WHERE s.machine = machines.parent_id AND s.branch = machines.fork_branch)
WHERE fork_branch <> 0;
DROP TABLE steps;
