package config

import (
	"strings"
	"testing"
	"time"
)

func TestBackupSettings(t *testing.T) {
	for file, want := range map[string]Backup{
		"": {Interval: 15 * time.Minute},
		"object_store = ' s3://bucket/roost '\nbackup_interval = 0\noffload_after = '72h'": {ObjectStore: "s3://bucket/roost", OffloadAfter: 72 * time.Hour},
	} {
		if got := server(t, command(t, file)).Backup; got != want {
			t.Errorf("%q gives %+v, want %+v", file, got, want)
		}
	}
	for file, want := range map[string]string{
		"object_store = 'ftp://key:hunter2@host/bucket'": "must start with s3://",
		"object_store = 'https://key:hunter2@host'":      "bucket's name",
		"bucket = https://key:hunter2@host/b":            "bucket = https://...@host/b",
		"postgres://user:hunter2@host/db":                "postgres://...@host/db",
		"backup_interval = '5ms'":                        "at least 1s",
		"offload_after = '3 days'":                       "is not a length of time",
	} {
		_, err := Server(command(t, file))
		if wantError(t, err, want); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error has the secret: %v", err)
		}
	}
}
