package roosttest

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// turns lets one test at a time, in any process, have clusters. Each node takes gigabytes of disk.
type turns struct {
	mu sync.Mutex
	// holder names the test of this process that has the turn, and waiting counts those that want it.
	holder  string
	waiting int
}

var clusterTurns turns

func takeClusterTurn(t testing.TB) {
	t.Helper()
	slots := flag.Lookup("test.parallel").Value.(flag.Getter).Get().(int)
	done, err := clusterTurns.take(filepath.Join(Parts(t).Cache, "cluster.lock"), t.Name(), slots)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(done)
}

// take waits for the turn. A test shares its own and its parents'. It also goes ahead if those
// that wait fill all of go test's slots, since the holder's parallel subtests need one.
func (s *turns) take(path, test string, slots int) (done func(), _ error) {
	lock, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting++
	defer func() { s.waiting-- }()
	for s.holder == "" || !strings.HasPrefix(test+"/", s.holder+"/") && s.waiting < slots {
		if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			s.holder = test
			return func() {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.holder = ""
				lock.Close()
			}, nil
		} else if !errors.Is(err, unix.EWOULDBLOCK) {
			return nil, errors.Join(err, lock.Close())
		}
		s.mu.Unlock()
		time.Sleep(50 * time.Millisecond)
		s.mu.Lock()
	}
	return func() {}, lock.Close()
}
