package e2e

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

// cronMinute returns the first whole minute that is at least so far away.
func cronMinute(away time.Duration) time.Time {
	return time.Now().Add(away).Truncate(time.Minute).Add(time.Minute).UTC()
}

// cronLine is an entry for one time of day, which notes its start in ~/ran.
func cronLine(due time.Time, user, then string) string {
	return fmt.Sprintf(`%d %d * * * %s date +\%%s >>ran; %s`, due.Minute(), due.Hour(), user, then)
}

func (b box) crontab(text string) {
	b.t.Helper()
	b.sh("crontab - <<'END'\n" + text + "\nEND")
}

// awaitNextWake does not wake the machine.
func (b box) awaitNextWake(want time.Time) {
	b.t.Helper()
	await(b.t, fmt.Sprintf("the next wake of %s to be %s", b.Name(), want), func() bool { return b.info().NextWake.Equal(want) })
}

// wantRanOnTime checks for one run, sooner than a wake at the due time could be counted on for.
func (b box) wantRanOnTime(due time.Time) {
	b.t.Helper()
	ran := b.sh("cat ran")
	if at, _ := strconv.ParseInt(ran, 10, 64); at < due.Unix() || at > due.Unix()+10 {
		b.t.Errorf("%s ran at %q, want once at %d\n%s", b.Name(), ran, due.Unix(), b.sh("cat /.sprite/logs/cron.log"))
	}
}

// A real minute has to come, so the other cases are slow tests, and the other boundary is in the soak.
func TestCronFiresInAHibernatedMachine(t *testing.T) {
	t.Parallel()
	b := newSite(t, roosttest.Options{Isolation: "gvisor", Args: []string{"--idle", "1s"}}).create("m")
	if next := b.info().NextWake; !next.IsZero() {
		t.Fatalf("a new machine is to be woken at %s", next)
	}
	due := cronMinute(8 * time.Second)
	b.crontab(cronLine(due, "", "sleep 3; echo quiet job done >/dev/stdout"))
	b.hibernate()
	b.awaitNextWake(due.AddDate(0, 0, 1))
	b.awaitState(client.Paused)
	b.want("grep -c -e '| quiet job done' -e 'ended with status 0' /.sprite/logs/cron.log", "2")
	b.wantRanOnTime(due)
	b.sh("crontab -r")
	b.awaitNextWake(time.Time{})
}
