//go:build slow

package e2e

import (
	"errors"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/backup"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSlowBucketUpkeep(t *testing.T) {
	t.Parallel()
	v := newVault(t, "gvisor")
	v.run("verify", testVerifyNamesAndRepairs)
	v.run("collect", testCollectFreesOnlyGarbage)
	v.run("truth", testRecoverableIsTrue)
	v.run("damage", testRecoverAroundDamage)
	v.run("owners", testOneOwner)
}

// noisy returns a machine that has been backed up, a chunk that only it needs, and the sum of that file.
func (v vault) noisy(name string) (b box, chunk, sum string) {
	v.t.Helper()
	b = v.small(name)
	b.backUp()
	chunk = v.noiseChunk(func() {
		sum = b.fill("/root/noise", "4")
		b.backUp()
	})
	return b, chunk, sum
}

func testVerifyNamesAndRepairs(t *testing.T, v vault) {
	b, chunk, sum := v.noisy("web")
	mend := v.corrupt(chunk)
	v.hostRun(v.Data, 0, "all are there", "backup", "verify")
	v.hostRun(v.Data, 1, chunk+" is corrupt, and is needed by:\n  the machine default/web\n", "backup", "verify", "--deep")
	await(t, "the repair", func() bool { return b.backup().Failure == "" })
	_, err := v.Client.CollectBackups(v.ctx(), client.CollectOptions{OnlyLatest: true})
	must(t, err)
	v.wantSound()
	mend()

	chunk = v.noiseChunk(func() {
		sum = b.fill("/root/noise", "4")
		b.offload(client.Hibernated)
	})
	content, err := v.bucket().Get(v.ctx(), chunk, nil, 2<<20)
	must(t, errors.Join(err, v.bucket().Delete(v.ctx(), chunk)))
	if d := v.verify(false).Damage; len(d) != 1 || d[0].Object != chunk || !d[0].Missing || d[0].NeededBy[0].Name != "web" || len(d[0].RecoveryPoints) == 0 {
		t.Fatalf("the damage is %+v", d)
	}
	must(t, v.bucket().Put(v.ctx(), chunk, content))
	v.wantSound()
	b.want("md5sum </root/noise", sum)
}

func testCollectFreesOnlyGarbage(t *testing.T, v vault) {
	doomed, chunk, _ := v.noisy("doomed")
	kept, _, sum := v.noisy("kept")
	kept.stop()
	kept.offload(client.Stopped)
	doomed.destroy()
	v.hostRun(v.Data, 0, "Older recovery points may hold", "backup", "collect")
	v.wantSound()
	c, err := v.Client.CollectBackups(v.ctx(), client.CollectOptions{OnlyLatest: true})
	if _, stays := v.objects()[chunk]; err != nil || stays || c.Kept == 0 {
		t.Fatalf("the destroyed machine's chunk stays: %v; after %+v, %v", stays, c, err)
	}
	v.wantSound()
	kept.want("md5sum </root/noise", sum)
}

func testRecoverableIsTrue(t *testing.T, v vault) {
	b := v.small("web")
	b.backUp()
	v.proxy.SetHook(func(r *http.Request) {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/points/") {
			panic(http.ErrAbortHandler)
		}
	})
	b.sh("echo more >/root/note")
	if _, err := b.BackUp(v.ctx()); err == nil || !strings.Contains(err.Error(), "a recovery would not find it") {
		t.Errorf("without a recovery point: %v", err)
	}
	if status := v.backups(); b.backup().Recoverable || status.Failure == "" || len(status.Behind) != 1 {
		t.Errorf("web has %+v, and the server %+v", b.backup(), status)
	}
	v.proxy.SetHook(nil)
	await(t, "the database's backup to catch up", func() bool { return b.backup().Recoverable && v.backups().Failure == "" })

	// On a loaded host, the store may not answer in the moment that a shutdown allows.
	await(t, "a point at a shutdown", func() bool {
		v.verify(false)
		before := slices.Max(v.points())
		_, err := v.Client.CreateToken(v.ctx(), "late", client.TokenOptions{})
		must(t, errors.Join(err, v.Stop()))
		defer v.Restart()
		return slices.Max(v.points()) > before
	})
}

// points lists the recovery points' objects, the oldest first.
func (v vault) points() []string {
	names := slices.Sorted(maps.Keys(v.objects()))
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, "named/points/") })
}

func testRecoverAroundDamage(t *testing.T, v vault) {
	_, chunk, _ := v.noisy("damaged")
	sound, _, sum := v.noisy("sound")
	rescue := v.keepKey(v.url)
	v.proxy.SetHook(func(r *http.Request) {
		if r.Method == http.MethodPut && r.ContentLength > 1<<20 {
			panic(http.ErrAbortHandler)
		}
	})
	sound.fill("/root/later", "4")
	sound.fork("unsaved")
	v.verify(false) // which takes a recovery point
	v.loseHost()
	v.proxy.SetHook(nil)
	mend := v.corrupt(chunk)

	points := v.points()
	mendPoint := v.corrupt(points[len(points)-1])
	older := strings.TrimPrefix(points[len(points)-2], "named/points/")
	v.hostRun(v.Data, 1, "add: --point "+older, rescue.args...)
	if done := rescue.into(v.emptyHost(), 1, "--drill", "--point", older); done.Point.Name != older {
		t.Errorf("the drill used %+v", done.Point)
	}
	mendPoint()

	// It is killed once it has begun to fetch disks.
	reached, cmd := make(chan struct{}, 1), v.onHost(v.Data, rescue.with("--wait", "0")...)
	v.proxy.SetHook(func(r *http.Request) {
		if strings.HasSuffix(r.URL.Path, chunk) {
			reached <- struct{}{}
			<-r.Context().Done()
		}
	})
	must(t, cmd.Start())
	v.reach(reached)
	must(t, cmd.Process.Kill())
	_ = cmd.Wait() // which tells of the kill
	v.proxy.SetHook(nil)
	v.wantRefused(v.Data, "is incomplete")

	done := rescue.into(v.Data, 1)
	broken := backup.Owner{Kind: "machine", Org: "default", Name: "damaged"}
	if len(done.Damage) != 1 || done.Damage[0].Object != chunk || !slices.Equal(done.Damage[0].Owners, []backup.Owner{broken}) ||
		len(done.Lost) != 1 || done.Lost[0].Name != "unsaved" || !done.Items[0].Damaged || done.Items[1].Damaged {
		t.Fatalf("the recovery reports %+v", done)
	}
	v.Restart()
	sound.want("md5sum </root/noise", sum)
	if _, err := v.box("damaged").Wake(v.ctx()); err == nil || !strings.Contains(err.Error(), chunk) {
		t.Errorf("the damaged machine: %v", err)
	}
	mend()
	v.box("damaged").sh("true")
}

// wantRefused starts a server that must be refused.
func (v vault) wantRefused(data datadir.Dir, words string) {
	v.t.Helper()
	v.hostRun(data, 1, words, "serve", "--listen", "127.0.0.1:0", "--ssh-listen", "off", "--object-store", v.url)
}

func testOneOwner(t *testing.T, v vault) {
	b, _, sum := v.noisy("web")
	rescue, other := v.keepKey(v.url), v.emptyHost()
	key, err := os.ReadFile(v.Data.BackupKey())
	must(t, errors.Join(err, os.WriteFile(other.BackupKey(), key, 0o600)))
	v.wantRefused(other, "are another server's")
	must(t, os.Remove(other.Database()))
	v.hostRun(other, 1, "add --drill", rescue.with("--wait", patience.String())...)

	must(t, v.Stop())
	before := v.objects()
	rescue.into(other, 0, "--drill")
	if !maps.Equal(v.objects(), before) {
		t.Error("the drill has changed the bucket")
	}
	v.Restart()
	b.backUp()

	// A successor takes the bucket from a server that runs, which then writes no more.
	must(t, roosttest.Parts(t).Remove(other))
	other = v.emptyHost()
	rescue.into(other, 0, "--lazy")
	b.sh("echo more >/root/note")
	_, backUpErr := b.BackUp(v.ctx())
	_, collectErr := v.Client.CollectBackups(v.ctx(), client.CollectOptions{OnlyLatest: true})
	if backUpErr == nil || collectErr == nil || !strings.Contains(collectErr.Error(), "are another server's") || b.backup().Recoverable {
		t.Errorf("the first server's backup: %v, %+v; its collection: %v", backUpErr, b.backup(), collectErr)
	}
	v.wantNoStart("are another server's", "--object-store", v.url)

	v.loseHost()
	rescue.into(v.Data, 0, "--lazy")
	v.wantRefused(other, "are another server's")
	v.Restart()
	b.wantOffloaded(client.Stopped)
	b.want("md5sum </root/noise", sum)
}
