package session

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/wire"
)

var long = strings.Repeat("x", wire.CommandLogAfter)

func shelfWith(t *testing.T, free *uint64) *logShelf {
	return &logShelf{root: t.TempDir(), statfs: func(_ string, disk *unix.Statfs_t) error {
		disk.Bavail, disk.Bsize = *free, 1
		return nil
	}}
}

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
	l := newLog(shelfWith(t, new(uint64(100<<30))), 1)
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
	shelf := shelfWith(t, new(uint64(100<<30)))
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

func TestLogsLeaveASmallDiskToItsUser(t *testing.T) {
	free := uint64(100 << 20)
	shelf := shelfWith(t, &free)
	wantSize := func(f logFile, wanted int64) {
		t.Helper()
		if info, err := os.Stat(f.path); err != nil || info.Size() != wanted {
			t.Fatalf("%s is %+v (%v), want %d bytes", f.path, info, err, wanted)
		}
	}
	flood, block := newLog(shelf, 1), make([]byte, diskCheckEvery)
	flood.write(wire.KindStdout, block)
	flood.write(wire.KindStdout, block) // over its share
	flood.write(wire.KindStdout, []byte("after a gap"))
	flood.close()
	wantSize(flood.stdout, diskCheckEvery)

	free = diskReserve - 1
	tight := newLog(shelf, 2)
	tight.write(wire.KindStdout, []byte(long+"!"))
	wantSize(tight.stdout, 0)
	wantSize(flood.stdout, diskCheckEvery)

	free = diskCheckEvery
	newLog(shelf, 3).write(wire.KindStdout, []byte(long+"!"))
	wantLog(t, flood.stdout, "absent")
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
