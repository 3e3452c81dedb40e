package agent_test

import (
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/wire"
)

func (m *machine) writeFor(user, path, contents string) error {
	return second(m.FilesOf(user).Write(m.ctx, path, map[string]string{"was": contents}, strings.NewReader(contents)))
}

func TestAUsersWriteIsWholeOrNotAtAll(t *testing.T) {
	m := newMachine(t)
	files, broken := m.FilesOf(""), errors.New("broken")
	check(t, m.writeFor("", "new/f", "old"))
	cut := io.MultiReader(strings.NewReader(strings.Repeat("x", 3*wire.MaxData)), iotest.ErrReader(broken))
	if err := second(files.Write(m.ctx, "new/f", map[string]string{"was": "new"}, cut)); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
	m.eventually("the partial file is gone", func() bool { return m.run(sh("ls -A new")).stdout == "f\n" })
	moved, err := files.Move(m.ctx, "new/f", "to/f")
	check(t, err)
	want(t, moved.Metadata["was"], "old")
	want(t, m.run(sh("cat to/f; stat -c %u new to to/f")).stdout, "old61001\n61001\n61001\n")
}

func TestAShutdownLeavesNoPartialFile(t *testing.T) {
	m := newMachine(t)
	stalled, more := io.Pipe()
	var writers sync.WaitGroup
	for _, write := range []func() error{
		func() error { return second(m.FilesOf("").Write(m.ctx, "a", nil, stalled)) },
		func() error { return second(m.WriteFile(m.ctx, wire.Write{Path: at("b")}, stalled)) },
	} {
		writers.Go(func() { want(t, errors.Is(write(), guest.ErrLost), true) })
	}
	count := func() int {
		entries, err := os.ReadDir(m.home)
		check(t, err)
		return len(entries)
	}
	m.eventually("both have begun", func() bool { return count() == 2 })
	check(t, m.Shutdown(m.ctx))
	m.eventually("both are gone", func() bool { return count() == 0 })
	more.Close()
	writers.Wait()
}

func TestAConfinedUserBorrowsNoRightsThroughALink(t *testing.T) {
	m := newMachine(t)
	private := t.TempDir()
	check(t, os.Chmod(private, 0o700), os.WriteFile(private+"/f", []byte("root's"), 0o600))
	m.run(sh("ln -s " + private + " link"))
	files := m.FilesOf("")
	list, err := files.List(m.ctx, "link", 1)
	check(t, err)
	want(t, len(list), 1)

	check(t, second(m.Prepare(m.ctx, wire.Prepare{BootID: "a", Confinement: wire.Confinement{NoNewPrivileges: true}})))
	check(t, m.writeFor("", "own", "mine"))
	_, _, readErr := files.Read(m.ctx, "link/f", 0)
	for _, err := range []error{
		readErr, m.writeFor("", "link/f", "lost"), files.Remove(m.ctx, "link/f"), second(files.Stat(m.ctx, "link/f")),
		second(files.List(m.ctx, "link", 1)), second(files.MakeDir(m.ctx, "link/dir")),
		second(files.Move(m.ctx, "link/f", "taken")), second(files.Move(m.ctx, "own", "link/f")),
		second(files.AddWatcher(m.ctx, wire.UserWatch{UserPath: wire.UserPath{Path: "link"}})),
	} {
		wantCode(t, err, "EACCES")
	}
	own, err := files.Stat(m.ctx, "own")
	check(t, err)
	want(t, own.Metadata["was"], "mine")
	kept, err := os.ReadFile(private + "/f")
	check(t, err)
	want(t, string(kept), "root's")
}

func TestFilesOfAMissingUser(t *testing.T) {
	m := newMachine(t)
	check(t, second(m.Prepare(m.ctx, wire.Prepare{BootID: "a", Image: wire.Image{User: "removed"}})))
	for user, words := range map[string]string{"": "the image's user", "stranger": `no user "stranger"`} {
		err := m.writeFor(user, m.home+"/f", "")
		wantCode(t, err, wire.CodeUnknownUser)
		want(t, err != nil && strings.Contains(err.Error(), words), true)
	}
}
