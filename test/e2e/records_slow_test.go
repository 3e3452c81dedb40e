//go:build slow

package e2e

import (
	"bufio"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/roostvm/roost/client"
)

// ledger is what a disk's file of records must hold: all that is settled, and then the
// records of one writer, at least as many as were acknowledged.
type ledger struct {
	settled       string
	writer, acked int
}

// check allows the last record that was not acknowledged to be cut short or unwritten.
func (l ledger) check(file string) error {
	rest, ok := strings.CutPrefix(file, l.settled)
	if !ok {
		return fmt.Errorf("the %d bytes of earlier records have changed; the file has %d", len(l.settled), len(file))
	}
	rest = strings.TrimRight(rest, "\x00")
	for n := 1; rest != "" || n <= l.acked; n++ {
		record := fmt.Sprintf("%d %d\n", l.writer, n)
		if n > l.acked && strings.HasPrefix(record, rest) {
			break
		}
		if rest, ok = strings.CutPrefix(rest, record); !ok {
			return fmt.Errorf("record %q, of %d that were acknowledged, reads %.40q", record, l.acked, rest)
		}
	}
	return nil
}

// recorder is a command that appends numbered records to a file, and acknowledges each
// once it has synced it.
type recorder struct {
	start ledger
	acked atomic.Int64
	cmd   *client.Cmd
	left  chan struct{}
}

// record returns when the first record is acknowledged.
func (b box) record(start ledger) *recorder {
	b.t.Helper()
	cmd := b.Command(b.ctx(), "flock", "/dev/shm/writing", "sh", "-ec", fmt.Sprintf(`rm -f /dev/shm/enough; n=0
		until test -e /dev/shm/enough; do n=$((n+1)); echo %d $n >>records; sync records; echo $n; done`, start.writer))
	cmd.Detachable = true
	r := &recorder{start: start, cmd: cmd, left: make(chan struct{})}
	out, err := cmd.StdoutPipe()
	must(b.t, err)
	must(b.t, cmd.Start())
	go func() {
		defer close(r.left)
		for lines := bufio.NewScanner(out); lines.Scan(); {
			r.acked.Add(1)
		}
		_ = cmd.Wait() // it is cut off
	}()
	await(b.t, b.Name()+"'s first record", func() bool { return r.acked.Load() > 0 })
	return r
}

func (r *recorder) ledger() ledger {
	l := r.start
	l.acked = int(r.acked.Load())
	return l
}

// finish stops listening. The command goes on.
func (r *recorder) finish() ledger {
	_ = r.cmd.Detach() // it has been started
	<-r.left
	return r.ledger()
}

// audit ends any recorder and checks the file. It returns a ledger in which all of
// that is settled, and whether the machine has its memory of an earlier audit.
func (b box) audit(want ledger) (_ ledger, remembers bool) {
	b.t.Helper()
	out, err := b.shell(`test -e /dev/shm/audited; echo $?; : >/dev/shm/audited >/dev/shm/enough
		exec flock /dev/shm/writing sh -ec ': >>records; sync records .; cat records'`).CombinedOutput()
	if err != nil {
		b.t.Fatalf("%s does not answer: %v: %.200s", b.Name(), err, out)
	}
	status, file, _ := strings.Cut(string(out), "\n")
	if err := want.check(file); err != nil {
		b.t.Fatalf("%s: %v", b.Name(), err)
	}
	return ledger{settled: file}, status == "0"
}
