-- A database of schema 7, as "sqlite3 roost.db .dump" printed it after a real run that
-- left rows in every table. Every later build must open it, so it is never edited.
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE goose_db_version (
		id INTEGER PRIMARY KEY AUTOINCREMENT,
		version_id INTEGER NOT NULL,
		is_applied INTEGER NOT NULL,
		tstamp TIMESTAMP DEFAULT (datetime('now'))
	);
INSERT INTO goose_db_version VALUES(1,0,1,'2026-12-25 15:11:09');
INSERT INTO goose_db_version VALUES(2,1,1,'2026-12-25 15:11:09');
INSERT INTO goose_db_version VALUES(3,2,1,'2026-12-25 15:11:09');
INSERT INTO goose_db_version VALUES(4,3,1,'2026-12-25 15:11:09');
INSERT INTO goose_db_version VALUES(5,4,1,'2026-12-25 15:11:09');
INSERT INTO goose_db_version VALUES(6,5,1,'2026-12-25 15:11:09');
INSERT INTO goose_db_version VALUES(7,6,1,'2026-12-25 15:11:09');
INSERT INTO goose_db_version VALUES(8,7,1,'2026-12-25 15:11:09');
CREATE TABLE organizations (
    name TEXT PRIMARY KEY
);
INSERT INTO organizations VALUES('default');
CREATE TABLE nodes (
    name TEXT PRIMARY KEY
);
INSERT INTO nodes VALUES('local');
CREATE TABLE tokens (
    hash       TEXT PRIMARY KEY,
    org        TEXT NOT NULL REFERENCES organizations (name),
    name       TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
INSERT INTO tokens VALUES('19b6b81b15942a02207928ac2447363486163f6a0f88207892cd6c55a912d00b','default','admin',1798211469780);
CREATE TABLE machines (
    id               TEXT PRIMARY KEY,
    org              TEXT NOT NULL REFERENCES organizations (name),
    node             TEXT NOT NULL REFERENCES nodes (name),
    name             TEXT NOT NULL,
    parent           TEXT NOT NULL, -- the name of a fork's source
    parent_id        TEXT NOT NULL,
    isolation        TEXT NOT NULL,
    isolation_reason TEXT NOT NULL,
    image            TEXT NOT NULL,
    image_digest     TEXT NOT NULL,
    cpus             BIGINT NOT NULL,
    memory_bytes     BIGINT NOT NULL,
    disk_bytes       BIGINT NOT NULL,
    processes        BIGINT NOT NULL,
    uid              BIGINT NOT NULL,
    environment      TEXT NOT NULL, -- a JSON object
    labels           TEXT NOT NULL, -- a JSON array
    state            TEXT NOT NULL,
    intent           TEXT NOT NULL, -- what start-up must finish or unwind
    disk             TEXT NOT NULL,
    snapshot         TEXT NOT NULL, -- only while hibernated
    run              TEXT NOT NULL, -- names the host resources while running or paused
    agent            TEXT NOT NULL, -- digests of what the memory, live or saved, runs on
    runtime          TEXT NOT NULL,
    boot_id          TEXT NOT NULL,
    source           TEXT NOT NULL, -- the checkpoint that the disk descends from
    checkpoints      BIGINT NOT NULL, -- how many were ever made, so that no id returns
    auto_checkpoints BIGINT NOT NULL,
    created_at       BIGINT NOT NULL,
    updated_at       BIGINT NOT NULL,
    last_running_at  BIGINT NOT NULL,
    last_paused_at   BIGINT NOT NULL, creator TEXT NOT NULL DEFAULT 'admin', url_auth TEXT NOT NULL DEFAULT 'sprite', url_private_access TEXT NOT NULL DEFAULT '', family TEXT NOT NULL DEFAULT '', self_forks BIGINT NOT NULL DEFAULT 4, self_checkpoints BIGINT NOT NULL DEFAULT 100, privileges TEXT NOT NULL DEFAULT '', resources TEXT NOT NULL DEFAULT '', next_cpus BIGINT NOT NULL DEFAULT 0, next_memory_bytes BIGINT NOT NULL DEFAULT 0, next_disk_bytes BIGINT NOT NULL DEFAULT 0, wake_at BIGINT NOT NULL DEFAULT 0, saved_stamp BIGINT NOT NULL DEFAULT 0, image_config TEXT NOT NULL DEFAULT '', volumes TEXT NOT NULL DEFAULT '', next_volumes TEXT NOT NULL DEFAULT '',
    UNIQUE (org, name),
    UNIQUE (node, uid)
);
INSERT INTO machines VALUES('c84301dd-7170-4127-b0b3-eaf386ebdeb7','default','local','web','','','gvisor','set by the server''s isolation setting','base','00dc39cedbbfc83cb5cf3abcc26faef95f2b8bcaf409bc57849f331102ea89e2',2,536870912,107374182400,4096,2071195179,'{"MODE":"test"}','["team-a"]','hibernated','','d4bshkrsajbxk7jloqtptztpor','xnyiuseg53mmnaa4ceqi5ltfgw','','79d1965d7be7845b9bd450baa87e1a8c9bc67eb7df106317b7c3a78d6696376b','b2237a548577fb40b798683388ce00574d02150dec361bc381bcbc8c82cabcac','49a1a2f8-654d-4e4d-a184-474d30d95644','v2',2,1,1798211470053,1798211477631,1798211477457,1798211477457,'admin','sprite','','c84301dd-7170-4127-b0b3-eaf386ebdeb7',2,100,'','',0,0,0,0,-1,'','','');
INSERT INTO machines VALUES('8561d9c6-5187-4d44-a352-3024a9fcab68','default','local','store','','','gvisor','set by the server''s isolation setting','base','00dc39cedbbfc83cb5cf3abcc26faef95f2b8bcaf409bc57849f331102ea89e2',2,1073741824,107374182400,4096,2021506409,'null','null','stopped','','kuu7dt5sqy74u7s27inoar4tlt','','','79d1965d7be7845b9bd450baa87e1a8c9bc67eb7df106317b7c3a78d6696376b','b2237a548577fb40b798683388ce00574d02150dec361bc381bcbc8c82cabcac','d0f9843e-40d3-488f-941c-9c0adef0e1b9','',0,0,1798211470279,1798211477408,1798211477408,0,'admin','sprite','','8561d9c6-5187-4d44-a352-3024a9fcab68',4,100,'','',0,0,0,0,0,'','[{"volume":"data","path":"/data","id":"e5ax4urv2ikhymgaxobqwh5osh"}]','[{"volume":"data","path":"/data","id":"e5ax4urv2ikhymgaxobqwh5osh"}]');
INSERT INTO machines VALUES('366b8199-7842-4184-9cde-1340cbee3bb9','default','local','copy','web','c84301dd-7170-4127-b0b3-eaf386ebdeb7','gvisor','set by the server''s isolation setting','base','00dc39cedbbfc83cb5cf3abcc26faef95f2b8bcaf409bc57849f331102ea89e2',2,536870912,107374182400,4096,2009911496,'{"MODE":"test"}','["team-a"]','stopped','','jroyzwhdosfmp2kd5gdtrcheqn','','','79d1965d7be7845b9bd450baa87e1a8c9bc67eb7df106317b7c3a78d6696376b','b2237a548577fb40b798683388ce00574d02150dec361bc381bcbc8c82cabcac','796c4ebb-f5a6-467f-821b-8396938af09b','v1',1,1,1798211473941,1798211476333,1798211476333,0,'admin','public','','366b8199-7842-4184-9cde-1340cbee3bb9',2,100,'','',0,0,0,0,0,'','','');
CREATE TABLE checkpoints (
    machine    TEXT NOT NULL REFERENCES machines (id) ON DELETE CASCADE,
    id         TEXT NOT NULL,
    position   BIGINT NOT NULL,
    comment    TEXT NOT NULL,
    automatic  BOOLEAN NOT NULL,
    source     TEXT NOT NULL,
    disk       TEXT NOT NULL,
    snapshot   TEXT NOT NULL,
    agent      TEXT NOT NULL,
    runtime    TEXT NOT NULL,
    created_at BIGINT NOT NULL, on_sleep BOOLEAN NOT NULL DEFAULT FALSE, from_inside BOOLEAN NOT NULL DEFAULT FALSE, cpus BIGINT NOT NULL DEFAULT 0, memory_bytes BIGINT NOT NULL DEFAULT 0, disk_bytes BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (machine, id)
);
INSERT INTO checkpoints VALUES('c84301dd-7170-4127-b0b3-eaf386ebdeb7','v1',1,'build passes',0,'','raqcojf4hiditbwivosfytsji6','','','',1798211473677,0,0,2,536870912,107374182400);
INSERT INTO checkpoints VALUES('c84301dd-7170-4127-b0b3-eaf386ebdeb7','v2',2,'',0,'v1','awcx2rt2oxudrmun2lq53e2ixt','awcx2rt2oxudrmun2lq53e2ixt','79d1965d7be7845b9bd450baa87e1a8c9bc67eb7df106317b7c3a78d6696376b','b2237a548577fb40b798683388ce00574d02150dec361bc381bcbc8c82cabcac',1798211473884,0,0,2,536870912,107374182400);
INSERT INTO checkpoints VALUES('366b8199-7842-4184-9cde-1340cbee3bb9','v1',1,'',0,'','cdbf3buueap67fmssh77zaywpp','','','',1798211474798,0,0,2,536870912,107374182400);
INSERT INTO checkpoints VALUES('366b8199-7842-4184-9cde-1340cbee3bb9','auto-1',2,'before restoring v1',1,'v1','bojiw3lbaffhwvj2s3ras656h7','','','',1798211474840,0,0,2,536870912,107374182400);
INSERT INTO checkpoints VALUES('c84301dd-7170-4127-b0b3-eaf386ebdeb7','auto-1',3,'before sleeping',1,'v2','j3pi7x5buje3zni4au2dcy5mkn','','','',1798211477500,1,0,2,536870912,107374182400);
CREATE TABLE events (
    machine    TEXT NOT NULL REFERENCES machines (id) ON DELETE CASCADE,
    position   BIGINT NOT NULL,
    type       TEXT NOT NULL,
    message    TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (machine, position)
);
INSERT INTO events VALUES('366b8199-7842-4184-9cde-1340cbee3bb9',1,'crashed','the machine''s runtime ended; its disk is kept, and the next use boots from it',1798211476293);
CREATE TABLE tasks (
    machine    TEXT NOT NULL REFERENCES machines (id) ON DELETE CASCADE,
    boot_id    TEXT NOT NULL,
    name       TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (machine, name)
);
INSERT INTO tasks VALUES('c84301dd-7170-4127-b0b3-eaf386ebdeb7','49a1a2f8-654d-4e4d-a184-474d30d95644','build',1798211470569,1798215070569);
CREATE TABLE url_grants (
    hash       TEXT PRIMARY KEY,
    id         TEXT NOT NULL,
    kind       TEXT NOT NULL,
    org        TEXT NOT NULL REFERENCES organizations (name),
    token      TEXT REFERENCES tokens (hash) ON DELETE CASCADE, -- of a session
    session    TEXT REFERENCES url_grants (hash) ON DELETE CASCADE, -- of a pass
    machine    TEXT REFERENCES machines (id) ON DELETE CASCADE, -- of a pass or a share
    port       BIGINT NOT NULL, -- 0 for the machine's main URL
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
INSERT INTO url_grants VALUES('6257d3a8140c4d9caddcca21db363ec227cbd7af44a005a80d19543716170672','zadvxztn','share','default',NULL,NULL,'c84301dd-7170-4127-b0b3-eaf386ebdeb7',8080,1798211476040,1829747476040);
INSERT INTO url_grants VALUES('6f43cece0e5df6f0c8aa0224addb7850a76424768cf59529f0ba7ad899aaf298','onet6ssx','session','default','19b6b81b15942a02207928ac2447363486163f6a0f88207892cd6c55a912d00b',NULL,NULL,0,1798211476127,1798816276127);
INSERT INTO url_grants VALUES('fb2edd7d65b52a3c1370fcc6e91001d8f67b45d0f8151b6fb41df1f1841f64cb','4hdahawl','pass','default',NULL,'6f43cece0e5df6f0c8aa0224addb7850a76424768cf59529f0ba7ad899aaf298','c84301dd-7170-4127-b0b3-eaf386ebdeb7',0,1798211476134,1798816276127);
CREATE TABLE published_ports (
    machine      TEXT NOT NULL REFERENCES machines (id) ON DELETE CASCADE,
    host_address TEXT NOT NULL,
    host_port    BIGINT NOT NULL,
    port         BIGINT NOT NULL, -- in the machine
    created_at   BIGINT NOT NULL,
    PRIMARY KEY (machine, host_port)
);
INSERT INTO published_ports VALUES('c84301dd-7170-4127-b0b3-eaf386ebdeb7','127.0.0.1',15432,5432,1798211476065);
CREATE TABLE images (
    org          TEXT NOT NULL REFERENCES organizations (name),
    name         TEXT NOT NULL,
    node         TEXT NOT NULL REFERENCES nodes (name),
    digest       TEXT NOT NULL,
    config       TEXT NOT NULL, -- a JSON object
    source       TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    -- The rest is '' or 0 except in a template, which has it from a machine.
    disk         TEXT NOT NULL,
    snapshot     TEXT NOT NULL,
    agent        TEXT NOT NULL,
    runtime      TEXT NOT NULL,
    base         TEXT NOT NULL, -- the name that digest had
    isolation    TEXT NOT NULL,
    cpus         BIGINT NOT NULL,
    memory_bytes BIGINT NOT NULL,
    disk_bytes   BIGINT NOT NULL,
    processes    BIGINT NOT NULL,
    environment  TEXT NOT NULL,
    privileges   TEXT NOT NULL,
    resources    TEXT NOT NULL,
    PRIMARY KEY (org, name)
);
INSERT INTO images VALUES('default','starter','local','00dc39cedbbfc83cb5cf3abcc26faef95f2b8bcaf409bc57849f331102ea89e2','','saved from web',1798211475998,'ojc7p6o5nwpasb4p3mxjgvfsd4','ojc7p6o5nwpasb4p3mxjgvfsd4','79d1965d7be7845b9bd450baa87e1a8c9bc67eb7df106317b7c3a78d6696376b','b2237a548577fb40b798683388ce00574d02150dec361bc381bcbc8c82cabcac','base','gvisor',2,536870912,107374182400,4096,'{"MODE":"test"}','','');
CREATE TABLE volumes (
    id          TEXT PRIMARY KEY, -- and its disk in the pool
    org         TEXT NOT NULL REFERENCES organizations (name),
    node        TEXT NOT NULL REFERENCES nodes (name),
    name        TEXT NOT NULL,
    size_bytes  BIGINT NOT NULL,
    vm_written  BOOLEAN NOT NULL, -- a VM has had it writable, so the host never mounts it
    cloned_from TEXT NOT NULL, -- in a fork's clone, the name that its source had
    cloned_for  TEXT NOT NULL, -- and the id of the copy
    created_at  BIGINT NOT NULL,
    UNIQUE (org, name)
);
INSERT INTO volumes VALUES('e5ax4urv2ikhymgaxobqwh5osh','default','local','data',1073741824,0,'','',1798211470030);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('goose_db_version',8);
CREATE INDEX url_grants_by_session ON url_grants (session);
CREATE INDEX url_grants_by_machine ON url_grants (machine);
COMMIT;
