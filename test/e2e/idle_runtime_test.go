package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/devserver"
)

// A runtime that polls would keep its machine from counting as idle on a slow host.
func TestAnIdleRuntimeDoesNotPoll(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		id := s.create("m").info().ID
		wakeUps := func() (total int) {
			pids, err := devserver.Processes(s.Data, id)
			must(t, err)
			for _, pid := range pids {
				threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
				for _, thread := range threads {
					var count int
					status, _ := os.ReadFile(thread) // it may have ended
					_, line, _ := strings.Cut(string(status), "\nvoluntary_ctxt_switches:")
					_, _ = fmt.Sscan(line, &count)
					total += count
				}
			}
			return total
		}
		await(t, "a second with fewer than 100 wake-ups", func() bool {
			before := wakeUps()
			time.Sleep(time.Second)
			since := wakeUps() - before
			return before > 0 && since >= 0 && since < 100
		})
	})
}
