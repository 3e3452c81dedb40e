-- +goose Up
ALTER TABLE machines ADD COLUMN creator TEXT NOT NULL DEFAULT 'admin'; -- the name of a token
ALTER TABLE machines ADD COLUMN url_auth TEXT NOT NULL DEFAULT 'sprite';
ALTER TABLE machines ADD COLUMN url_private_access TEXT NOT NULL DEFAULT '';

-- What a machine may do to itself. Its family is the machine, made from outside,
-- from which it descends by forks from inside.
ALTER TABLE machines ADD COLUMN family TEXT NOT NULL DEFAULT '';
ALTER TABLE machines ADD COLUMN self_forks BIGINT NOT NULL DEFAULT 4;
ALTER TABLE machines ADD COLUMN self_checkpoints BIGINT NOT NULL DEFAULT 100;
UPDATE machines SET family = id;

-- JSON objects, or '' for no policy.
ALTER TABLE machines ADD COLUMN privileges TEXT NOT NULL DEFAULT '';
ALTER TABLE machines ADD COLUMN resources TEXT NOT NULL DEFAULT '';

-- Sizes that wait for the next boot, with 0 for no change.
ALTER TABLE machines ADD COLUMN next_cpus BIGINT NOT NULL DEFAULT 0;
ALTER TABLE machines ADD COLUMN next_memory_bytes BIGINT NOT NULL DEFAULT 0;
ALTER TABLE machines ADD COLUMN next_disk_bytes BIGINT NOT NULL DEFAULT 0;

-- When the next cron entry is due.
ALTER TABLE machines ADD COLUMN wake_at BIGINT NOT NULL DEFAULT 0;
-- The disk's stamp when it last held nothing that a checkpoint lacks.
ALTER TABLE machines ADD COLUMN saved_stamp BIGINT NOT NULL DEFAULT 0;

ALTER TABLE checkpoints ADD COLUMN on_sleep BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE checkpoints ADD COLUMN from_inside BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE checkpoints ADD COLUMN cpus BIGINT NOT NULL DEFAULT 0;
ALTER TABLE checkpoints ADD COLUMN memory_bytes BIGINT NOT NULL DEFAULT 0;
ALTER TABLE checkpoints ADD COLUMN disk_bytes BIGINT NOT NULL DEFAULT 0;
UPDATE checkpoints SET
    cpus = (SELECT m.cpus FROM machines m WHERE m.id = checkpoints.machine),
    memory_bytes = (SELECT m.memory_bytes FROM machines m WHERE m.id = checkpoints.machine),
    disk_bytes = (SELECT m.disk_bytes FROM machines m WHERE m.id = checkpoints.machine);
