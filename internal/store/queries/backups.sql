-- name: GetBucket :one
SELECT * FROM bucket;

-- name: SetBucket :exec
INSERT INTO bucket (one, archive, url) VALUES (1, $1, $2) ON CONFLICT (one) DO UPDATE SET archive = excluded.archive, url = excluded.url;

-- name: GetArchivedFile :one
SELECT * FROM archived_files WHERE area = $1 AND id = $2;

-- name: ListArchivedFiles :many
SELECT * FROM archived_files ORDER BY area, id;

-- name: PutArchivedFile :exec
INSERT INTO archived_files (area, id, ref, bytes, counted_bytes, damaged) VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT (area, id) DO UPDATE SET ref = excluded.ref, damaged = excluded.damaged;

-- name: CountArchivedFile :exec
UPDATE archived_files SET counted_bytes = $3 WHERE area = $1 AND id = $2;

-- name: DeleteArchivedFile :exec
DELETE FROM archived_files WHERE area = $1 AND id = $2;

-- name: DamagedFiles :many
SELECT id FROM archived_files WHERE damaged;

-- name: ForgetArchivedFiles :exec
DELETE FROM archived_files;

-- name: ForgetMachineBackups :exec
DELETE FROM machine_backups;

-- name: ForgetVolumeBackups :exec
DELETE FROM volume_backups;

-- Each statement sees one instant, while an id may pass from one record to another.
-- name: PruneArchivedBlobs :exec
DELETE FROM archived_files WHERE area = 'blobs' AND NOT EXISTS (
    SELECT 1 FROM (
        SELECT m.image_digest AS id FROM machines m
        UNION SELECT m.agent FROM machines m UNION SELECT m.runtime FROM machines m
        UNION SELECT c.agent FROM checkpoints c UNION SELECT c.runtime FROM checkpoints c
        UNION SELECT i.digest FROM images i UNION SELECT i.agent FROM images i UNION SELECT i.runtime FROM images i
    ) named WHERE named.id = archived_files.id
);

-- name: PruneArchivedPoolFiles :exec
DELETE FROM archived_files WHERE area <> 'blobs' AND NOT EXISTS (
    SELECT 1 FROM (
        SELECT m.snapshot AS id FROM machines m
        UNION SELECT b.disk FROM machine_backups b UNION SELECT v.disk FROM volume_backups v
        UNION SELECT c.disk FROM checkpoints c UNION SELECT c.snapshot FROM checkpoints c
        UNION SELECT i.disk FROM images i UNION SELECT i.snapshot FROM images i
    ) named WHERE named.id = archived_files.id
);

-- name: CountNamesOfPoolFile :one
SELECT COUNT(*) FROM (
    SELECT 1 AS one FROM machines m WHERE m.snapshot = $1 AND m.snapshot <> ''
    UNION ALL SELECT 1 FROM machine_backups b WHERE b.disk = $1
    UNION ALL SELECT 1 FROM volume_backups v WHERE v.disk = $1
    UNION ALL SELECT 1 FROM checkpoints c WHERE c.disk = $1
    UNION ALL SELECT 1 FROM checkpoints c WHERE c.snapshot = $1 AND c.snapshot <> ''
    UNION ALL SELECT 1 FROM images i WHERE i.disk = $1 OR i.snapshot = $1
) names;

-- name: CountUnarchivedCheckpoints :one
SELECT COUNT(*) FROM checkpoints c
WHERE c.machine = $1 AND NOT EXISTS (SELECT 1 FROM archived_files f WHERE f.area = 'disks' AND f.id = c.disk);

-- name: GetMachineBackup :one
SELECT * FROM machine_backups WHERE machine = $1;

-- name: MachineBackupsOnNode :many
SELECT machine_backups.* FROM machine_backups JOIN machines ON machines.id = machine_backups.machine WHERE machines.node = $1;

-- name: PutMachineBackup :exec
INSERT INTO machine_backups (
    machine, disk, snapshot, version, offloaded, taken_at, published_at, disk_bytes, source, head, branch, position, wake_at
) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)
ON CONFLICT (machine) DO UPDATE SET
    disk = excluded.disk, snapshot = excluded.snapshot, version = excluded.version, offloaded = excluded.offloaded,
    taken_at = excluded.taken_at, published_at = excluded.published_at, disk_bytes = excluded.disk_bytes,
    source = excluded.source, head = excluded.head, branch = excluded.branch, position = excluded.position, wake_at = excluded.wake_at;

-- name: SetMachineOffloaded :exec
UPDATE machine_backups SET offloaded = $2 WHERE machine = $1;

-- name: GetVolumeBackup :one
SELECT * FROM volume_backups WHERE volume = $1;

-- name: VolumeBackupsOnNode :many
SELECT volume_backups.* FROM volume_backups JOIN volumes ON volumes.id = volume_backups.volume WHERE volumes.node = $1;

-- name: PutVolumeBackup :exec
INSERT INTO volume_backups (volume, disk, version, offloaded, taken_at, published_at) VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT (volume) DO UPDATE SET
    disk = excluded.disk, version = excluded.version, offloaded = excluded.offloaded,
    taken_at = excluded.taken_at, published_at = excluded.published_at;

-- name: NodesWithRecords :many
SELECT m.node FROM machines m UNION SELECT v.node FROM volumes v UNION SELECT i.node FROM images i;

-- name: GetMachineOfAnyIntent :one
SELECT * FROM machines WHERE id = $1;

-- name: MachinesFromImage :many
SELECT name FROM machines WHERE org = $1 AND image = $2 AND node <> $3;

-- name: GiveMachineToNode :exec
UPDATE machines SET node = $2 WHERE id = $1;

-- name: GiveVolumeToNode :exec
UPDATE volumes SET node = $2 WHERE id = $1;

-- name: GiveImageToNode :exec
UPDATE images SET node = $3 WHERE org = $1 AND name = $2;
