package config

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/datadir"
)

const (
	someDatabase = "postgres://roost:hush@db.example/roost"
	someStore    = "https://key:hush@s3.example/bucket"
)

func TestPasswordsStayOutOfFlagsAndErrors(t *testing.T) {
	s := server(t, command(t, "", "--database", someDatabase, "--object-store", someStore))
	if strings.Contains(strings.Join(s.Flags, " "), "hush") || len(s.Env) != 2 || s.Common()["database"] != someDatabase {
		t.Errorf("the flags are %q, and the variables %q", s.Flags, s.Env)
	}
	for file, want := range map[string]string{
		"database = '" + someDatabase + "'":           "needs --object-store",
		"database = " + someDatabase:                  "with straight quotes",
		"object_store = " + someStore:                 "with straight quotes",
		"database = 'mysql://roost:hush@db/roost'":    "not a PostgreSQL URL",
		"database = 'postgres://roost:1/hush@db/one'": "%2F",
	} {
		_, err := Server(command(t, file))
		if wantError(t, err, want); err != nil && strings.Contains(err.Error(), "hush") {
			t.Errorf("the password is in: %v", err)
		}
	}
}

func TestBadNodeSettings(t *testing.T) {
	for file, want := range map[string]string{
		"lease = '1s'": "from 2s", "node_name = 'Local'": "a single host", "region = 'eu west'": "not a name",
		"cluster_address = '0.0.0.0'": "can dial", "cluster_listen = '7710'": "an address and a port",
	} {
		_, err := Server(command(t, file))
		wantError(t, err, want)
	}
}

func TestANodeRemembersWhatNothingElseSets(t *testing.T) {
	data := datadir.Dir(t.TempDir())
	err := errors.Join(os.Mkdir(data.Cluster(), 0o700),
		Remember(data, map[string]string{"role": RoleWorker, "region": "eu", "lease": "20s", "of-a-newer-roost": "x"}))
	if err != nil {
		t.Fatal(err)
	}
	if s := server(t, command(t, "", "--data", string(data))); s.Cluster.Role != RoleAll {
		t.Errorf("before it has joined, the role is %s", s.Cluster.Role)
	}
	write(t, data.NodeIdentity(), "")
	c := server(t, command(t, "lease = '30s'", "--data", string(data), "--region=")).Cluster
	if c.Role != RoleWorker || c.Region != "" || c.Lease != 30*time.Second {
		t.Errorf("got %+v", c)
	}
}
