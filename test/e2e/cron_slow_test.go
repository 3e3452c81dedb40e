//go:build slow

package e2e

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSlowCron(t *testing.T) { testCron(t, "gvisor") }

// All the cases share one due minute.
func testCron(t *testing.T, isolation string) {
	t.Parallel()
	s := newSite(t, roosttest.Options{Isolation: isolation, Args: []string{"--idle", "2s"}})
	away := newSite(t, roosttest.Options{Isolation: isolation})
	began := time.Now()
	cold, paused, crashed, stopped, daemon := s.create("cold"), s.create("paused"), s.create("crashed"), s.create("stopped"), s.create("daemon")
	slept, rebooted := away.create("slept"), away.create("rebooted")
	due := cronMinute(20*time.Second + 2*time.Since(began)) // the rest of the setting up is as slow as this host
	tomorrow := due.AddDate(0, 0, 1)

	// The agent and Debian's daemon must make the same of this.
	const escapes = `{ printf '[\%s]' 'a\\b' 'c\d' "$A" "$SHELL" "$PWD"; cat; } >escapes%x\%y\\%z\w`
	cold.crontab("A = ' a'\n" + cronLine(due, "", escapes))
	daemon.crontab("A = ' a'\n" + cronLine(due, "", escapes) + "\n@reboot echo >>boots")
	for _, b := range []box{crashed, stopped, slept, rebooted} {
		b.crontab(cronLine(due, "", "sleep 5; touch done") + "\n@reboot echo >>boots")
		b.sh("sync")
		b.awaitNextWake(due)
	}
	before := cold.checkpoint(client.CheckpointOptions{Memory: true})
	copied := cold.fork("copied")
	copied.awaitNextWake(due)
	cold.hibernate()
	daemon.restart()
	daemon.sh("sudo cron")
	// No watch sees the target of a link change, so only the pause can find this entry.
	paused.sh("sudo touch /opt/entries; sudo ln -s /opt/entries /etc/cron.d/linked; sleep 1")
	paused.sh("sudo tee /opt/entries <<'END'\n" + cronLine(due, "sprite", "true") + "\nEND")
	paused.pause()
	if next := paused.info().NextWake; !next.Equal(due) {
		t.Errorf("after the pause, the next wake is at %s, want %s", next, due)
	}
	stopped.stop()
	signalRuntime(t, crashed.hostProcesses(), syscall.SIGKILL)
	s.Restart()
	slept.hibernate()
	pids := rebooted.hostProcesses()
	away.Kill()
	signalRuntime(t, pids, syscall.SIGKILL)
	if time.Now().After(due) {
		t.Fatal("the setting up outlasted the due time")
	}

	time.Sleep(time.Until(due))
	for _, b := range []box{cold, copied, paused, crashed} {
		b.awaitNextWake(tomorrow)
		b.awaitState(client.Paused)
		b.wantRanOnTime(due)
	}
	crashed.want("ls done; wc -l <boots", "done\n1")
	if info := stopped.info(); info.State != client.Stopped || !info.NextWake.IsZero() {
		t.Errorf("a stopped machine is %s, and to be woken at %s", info.State, info.NextWake)
	}
	stopped.sh("true")
	stopped.awaitNextWake(tomorrow)
	stopped.want("test -e ran || echo never", "never")

	away.Restart()
	for _, b := range []box{slept, rebooted} {
		b.awaitNextWake(tomorrow)
		await(t, "the missed run", func() bool { return b.sh("test ! -e done || echo done") != "" })
		b.want("wc -l <ran", "1")
	}

	await(t, "the daemon's run", func() bool { return strings.Contains(daemon.sh("cat escapes 2>&1 || true"), "z") })
	daemon.want("wc -l <ran; wc -l <boots; grep -c 'left to the cron daemon' /.sprite/logs/cron.log", "1\n1\n1")
	cold.want("cat escapes", daemon.sh("cat escapes"))

	cold.restore(before)
	cold.awaitNextWake(tomorrow)
	cold.want("test -e ran || echo never", "never")
}
