package server_test

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/parts"
	"github.com/roostvm/roost/internal/roosttest"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// wantRefused runs a host command, which must fail and say all of want.
func wantRefused(t *testing.T, data datadir.Dir, command string, want ...string) {
	t.Helper()
	program := roosttest.Parts(t).Roost
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	args := append([]string{"--config", os.DevNull, "--data", string(data)}, strings.Fields(command)...)
	cmd := exec.CommandContext(ctx, program, append(args, "--accel", "tcg")...)
	cmd.Env = append(devserver.Environ(), "ROOST_LISTEN=127.0.0.1:0")
	out, _ := cmd.CombinedOutput() // the status tells
	for _, part := range want {
		if cmd.ProcessState.ExitCode() != 1 || !strings.Contains(string(out), part) {
			t.Errorf("roost %s: %v, want status 1 and %q in:\n%s", command, cmd.ProcessState, part, out)
		}
	}
}

// describe lists a directory with all that would show a change. The pool and the
// image are too large to read, so their times stand for their contents.
func describe(t *testing.T, data datadir.Dir) string {
	t.Helper()
	var list strings.Builder
	must(t, filepath.Walk(string(data), func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		var text []byte
		if info.Mode().IsRegular() && info.Size() < 8<<20 {
			text, err = os.ReadFile(path)
		}
		fmt.Fprintf(&list, "%s %v %d %d %.8x\n", path, info.Mode(), info.Size(), info.ModTime().UnixNano(), sha256.Sum256(text))
		return err
	}))
	return list.String()
}

func TestNewerDirectoryIsRefusedUntouched(t *testing.T) {
	schema := func(statement string) func(datadir.Dir) error {
		return func(data datadir.Dir) error {
			db, err := sql.Open("sqlite", data.Database())
			if err != nil {
				return err
			}
			_, err = db.Exec(statement + "; PRAGMA wal_checkpoint(FULL)")
			return errors.Join(err, db.Close())
		}
	}
	format := func(version int) func(datadir.Dir) error {
		return func(data datadir.Dir) error {
			return os.WriteFile(filepath.Join(string(data), "format"), fmt.Appendln(nil, version), 0o644)
		}
	}
	for name, c := range map[string]struct{ upgrade, revert func(datadir.Dir) error }{
		"format": {format(9999), format(1)},
		"schema": {
			schema("INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, 1)"),
			schema("DELETE FROM goose_db_version WHERE version_id = 9999"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := roosttest.Start(t, roosttest.Options{})
			must(t, c.upgrade(s.Data))
			defer func() { must(t, c.revert(s.Data)) }()
			wantRefused(t, s.Data, "down", "9999", "use the newer roost")
			must(t, s.Client.Health(t.Context()), s.Stop())

			// The newer roost brought its own agent, which has to stay the current one.
			blobs := blob.Open(s.Data.Blobs())
			agent, err := blobs.Add(s.Data.URLFile())
			must(t, err, blobs.Name(parts.Agent, agent))
			before := describe(t, s.Data)
			for _, command := range []string{"serve", "setup", "up", "down", "doctor"} {
				wantRefused(t, s.Data, command, "9999", "use the newer roost")
				if after := describe(t, s.Data); after != before {
					t.Fatalf("roost %s changed\n%s\ninto\n%s", command, before, after)
				}
			}
			must(t, devserver.CheckReleased(s.Data))
		})
	}
}

func TestSecondServerIsRefused(t *testing.T) {
	s := roosttest.Start(t, roosttest.Options{})
	records := func() (all string) {
		for _, path := range []string{s.Data.PIDFile(), s.Data.URLFile(), s.Data.AdminToken()} {
			text, err := os.ReadFile(path)
			must(t, err)
			all += string(text)
		}
		return all
	}
	before := records()
	wantRefused(t, s.Data, "serve", string(s.Data)+" is in use by another roost", "--data")
	if after := records(); after != before {
		t.Errorf("the first server's records changed from %q to %q", before, after)
	}
	_, err := s.Client.CreateMachine(t.Context(), "web", client.MachineOptions{})
	must(t, err)
}

func TestPortInUseIsRefused(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	data, address := roosttest.DataDir(t), taken.Addr().String()
	must(t, roosttest.Parts(t).Seed(data))
	for _, command := range []string{"serve", "up"} {
		wantRefused(t, data, command+" --listen "+address, address, "address already in use", "--listen")
		must(t, devserver.CheckReleased(data))
		// A client would take the token to whatever server.url names.
		for _, path := range []string{data.URLFile(), data.PIDFile()} {
			if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("roost %s left %s: %v", command, path, err)
			}
		}
	}
}

func TestMissingDatabaseIsRefused(t *testing.T) {
	ctx, s := t.Context(), roosttest.Start(t, roosttest.Options{})
	_, err := s.Client.CreateMachine(ctx, "web", client.MachineOptions{})
	must(t, err)
	web := s.Client.Machine("web")
	must(t, web.Command(ctx, "sh", "-c", "echo kept > note").Run())
	_, err = web.Stop(ctx)
	must(t, err, s.Stop())

	database := s.Data.Database()
	must(t, os.Rename(database, database+".away"))
	wantRefused(t, s.Data, "serve", database, "put the database back")
	must(t, os.WriteFile(database, nil, 0o600))
	wantRefused(t, s.Data, "serve", database, "put the database back")
	must(t, devserver.CheckReleased(s.Data), os.Rename(database+".away", database))

	s.Restart()
	if out, err := web.Command(ctx, "cat", "note").Output(); err != nil || string(out) != "kept\n" {
		t.Errorf("the note holds %q, %v", out, err)
	}
}
