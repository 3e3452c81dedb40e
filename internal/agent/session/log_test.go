package session

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/wire"
)

var long = strings.Repeat("x", wire.CommandLogAfter)

func newLog(shelf *logShelf, n int) *commandLog {
	info := wire.SessionInfo{ID: strconv.Itoa(n), Created: time.Unix(1e9+int64(n), 0), Logged: true}
	return shelf.logFor(info, account.User{UID: uint32(os.Getuid()), GID: uint32(os.Getgid())})
}

func wantLog(t *testing.T, f logFile, wanted string) {
	t.Helper()
	got, err := os.ReadFile(f.path)
	if os.IsNotExist(err) {
		got = []byte("absent")
	}
	if string(got) != wanted {
		t.Errorf("%s has %d bytes, %.20q, want %d, %.20q", f.path, len(got), got, len(wanted), wanted)
	}
}

func TestALogBeginsLateAndNeverHasAGap(t *testing.T) {
	l := newLog(&logShelf{root: t.TempDir()}, 1)
	l.write(wire.KindStdout, []byte(long))
	wantLog(t, l.stdout, "absent")
	l.write(wire.KindStderr, []byte("a"))
	l.write(wire.KindStdout, []byte("b"))
	wantLog(t, l.stdout, long+"b")
	wantLog(t, l.stderr, "a")

	if os.Truncate(l.stdout.path, 1) != nil || os.Remove(l.stderr.path) != nil {
		t.Fatal("cannot change the files")
	}
	l.write(wire.KindStdout, []byte("c"))
	l.write(wire.KindStderr, []byte("d"))
	wantLog(t, l.stdout, "x")
	wantLog(t, l.stderr, "absent")
}

func TestOldLogsMakeRoom(t *testing.T) {
	shelf := &logShelf{root: t.TempDir()}
	var logs []*commandLog
	run := func() {
		l := newLog(shelf, len(logs))
		l.write(wire.KindStdout, []byte(long+"!"))
		if logs = append(logs, l); len(logs) > 1 { // the first goes on running
			l.close()
		}
	}
	for range maxEnded + 3 {
		run()
	}
	wantLog(t, logs[1].stdout, "absent")
	wantLog(t, logs[2].stdout, long+"!")

	if err := os.Truncate(logs[100].stderr.path, maxOldLogBytes); err != nil {
		t.Fatal(err)
	}
	run()
	wantLog(t, logs[99].stdout, "absent")
	wantLog(t, logs[101].stdout, long+"!")
	wantLog(t, logs[0].stdout, long+"!")
}

func TestStderrBeforeAnOffset(t *testing.T) {
	var o output
	o.append(wire.KindStderr, []byte("ee"))
	o.append(wire.KindStdout, []byte("o"))
	o.append(wire.KindStderr, []byte("ee"))
	var counts []int64
	for offset := range o.end + 1 {
		counts = append(counts, o.stderrBefore(offset))
	}
	if got := fmt.Sprint(counts); got != "[0 1 2 2 3 4]" {
		t.Errorf("the counts are %s", got)
	}
}
