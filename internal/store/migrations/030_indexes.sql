-- +goose Up
-- Which records name a file of the pool. Most have no snapshot, and pay nothing for those indexes.
CREATE INDEX machines_by_snapshot ON machines (snapshot) WHERE snapshot <> '';
CREATE INDEX checkpoints_by_disk ON checkpoints (disk);
CREATE INDEX checkpoints_by_snapshot ON checkpoints (snapshot) WHERE snapshot <> '';
CREATE INDEX machine_backups_by_disk ON machine_backups (disk);
CREATE INDEX volume_backups_by_disk ON volume_backups (disk);
CREATE INDEX images_by_disk ON images (disk);
CREATE INDEX images_by_snapshot ON images (snapshot);

-- Which saved memory needs a program.
CREATE INDEX checkpoints_by_agent ON checkpoints (agent) WHERE agent <> '';
CREATE INDEX checkpoints_by_runtime ON checkpoints (runtime) WHERE runtime <> '';

-- What a destroy, and a cluster's fork from inside, look for.
CREATE INDEX volumes_by_clone ON volumes (cloned_for);
CREATE INDEX machines_by_family ON machines (org, family);

-- A destroyed machine's subject stays for over a year, and start-up wants only the others.
CREATE INDEX usage_subjects_by_end ON usage_subjects (deleted_at);
