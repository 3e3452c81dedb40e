-- A database of format 1, as "sqlite3 roost.db .dump" printed it after a real run.
-- Every later build must open it, so it is never edited.
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE goose_db_version (
		id INTEGER PRIMARY KEY AUTOINCREMENT,
		version_id INTEGER NOT NULL,
		is_applied INTEGER NOT NULL,
		tstamp TIMESTAMP DEFAULT (datetime('now'))
	);
INSERT INTO goose_db_version VALUES(1,0,1,'2026-12-25 07:04:47');
INSERT INTO goose_db_version VALUES(2,1,1,'2026-12-25 07:04:47');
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
INSERT INTO tokens VALUES('a0003479fc7ca594fff65dbf0cd5ce72e5b8f4b16a998f07a5520dea6fd47aca','default','admin',1798182287873);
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
    last_paused_at   BIGINT NOT NULL,
    UNIQUE (org, name),
    UNIQUE (node, uid)
);
INSERT INTO machines VALUES('c788a644-b8b8-421b-81bc-c808bb4f721f','default','local','first','','','gvisor','set by the server''s isolation setting','base','4a48889e05a12dbde50a4eb4891c291ec22baff565b9ae9500353765bf38fe8c',2,2147483648,107374182400,4096,1929430925,'null','null','stopped','','daooh7etq63loc3iaqx4wxm4sv','','','159fe71179ed87f4b68aa079d9a655a607eb4e14560ba86a360a05164bab9f29','a6e831866233a5111028cff5192715608093ed05318b70db94e98a57288ab136','4f2084bd-b1a1-468c-95ba-42b06f4993f4','',0,0,1798182287901,1798182292521,1798182292521,0);
INSERT INTO machines VALUES('d268bec1-6861-4954-9e71-6ff689fd6bfb','default','local','web','','','gvisor','set by the server''s isolation setting','base','4a48889e05a12dbde50a4eb4891c291ec22baff565b9ae9500353765bf38fe8c',2,536870912,1073741824,4096,2088769367,'{"MODE":"test"}','["team-a"]','hibernated','','daaod4ewzp6i67tvrmv4x22nif','7zb4sh4fp3mrtmfw3ggzez3bpn','','159fe71179ed87f4b68aa079d9a655a607eb4e14560ba86a360a05164bab9f29','a6e831866233a5111028cff5192715608093ed05318b70db94e98a57288ab136','39f88161-1c76-4faa-8ccb-d796fccd79cc','v1',2,1,1798182288920,1798182295554,1798182295223,1798182295223);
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
    created_at BIGINT NOT NULL,
    PRIMARY KEY (machine, id)
);
INSERT INTO checkpoints VALUES('d268bec1-6861-4954-9e71-6ff689fd6bfb','v1',1,'build passes',0,'','44crkdt6egamzf2bfmevwimhn7','','','',1798182290322);
INSERT INTO checkpoints VALUES('d268bec1-6861-4954-9e71-6ff689fd6bfb','v2',2,'',0,'v1','xvnkapwknx26yulbl7yh2hnfc4','xvnkapwknx26yulbl7yh2hnfc4','159fe71179ed87f4b68aa079d9a655a607eb4e14560ba86a360a05164bab9f29','a6e831866233a5111028cff5192715608093ed05318b70db94e98a57288ab136',1798182290766);
INSERT INTO checkpoints VALUES('d268bec1-6861-4954-9e71-6ff689fd6bfb','auto-1',3,'before restoring v1',1,'v2','pexlihkm43ym6jx2ygpjmvymb6','','','',1798182290825);
CREATE TABLE events (
    machine    TEXT NOT NULL REFERENCES machines (id) ON DELETE CASCADE,
    position   BIGINT NOT NULL,
    type       TEXT NOT NULL,
    message    TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (machine, position)
);
INSERT INTO events VALUES('d268bec1-6861-4954-9e71-6ff689fd6bfb',1,'snapshot_unusable','the saved memory could not be loaded, so the machine boots from its disk; its files are intact and its processes are gone',1798182293792);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('goose_db_version',2);
COMMIT;
