//go:build slow

package e2e

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/store"
)

func TestSlowBackupsThroughTrouble(t *testing.T) {
	t.Parallel()
	v := newVault(t, "gvisor")
	v.run("store down", testBackupsWithTheStoreDown)
	v.run("store stalled", testBackupsWithTheStoreStalled)
	v.run("damage", testDamagedBackups)
	v.run("damage found late", testDamageFoundLate)
	v.run("damaged view", testADamagedCheckpointKeepsNoOtherAway)
	v.run("server killed", testBackupsWithTheServerKilled)
	v.run("disks lost", testEverythingComesBackFromTheBucket)
	v.run("by the clock", testBackupsAndOffloadsByTheClock)
	v.run("settings changed", testChangingTheStore)
}

func testBackupsWithTheStoreDown(t *testing.T, v vault) {
	away := v.small("away")
	away.startWitness("kept")
	away.want(askWitness, "kept 1")
	away.offload(client.Hibernated)

	v.proxy.SetDown(true)
	b := v.small("web")
	b.sh("echo one >/note")
	b.checkpoint(client.CheckpointOptions{})
	refusals := make(chan error, 3)
	go func() { refusals <- errorOf(away.Wake(v.ctx())) }()
	go func() { refusals <- errorOf(b.BackUp(v.ctx())) }()
	go func() { refusals <- errorOf(b.Offload(v.ctx())) }()
	for range cap(refusals) {
		if err := <-refusals; err == nil || !strings.Contains(err.Error(), "object store cannot be reached") || strings.Contains(err.Error(), storeHost) {
			t.Errorf("got %v", err)
		}
	}
	away.wantOffloaded(client.Hibernated)
	if info := b.info(); info.State != client.Running || info.Backup.Failure == "" || !info.Backup.Changed {
		t.Errorf("it is %s, with the backup %+v", info.State, info.Backup)
	}
	b.want("cat /note", "one")
	b.pause()

	v.proxy.SetDown(false)
	b.awaitBackup()
	events, err := b.Events(v.ctx())
	must(t, err)
	if failures := slices.DeleteFunc(events, func(e client.Event) bool { return e.Type != "backup_failed" }); len(failures) != 1 {
		t.Errorf("the failure was told as %v", failures)
	}
	away.want(askWitness, "kept 2")
}

func testBackupsWithTheStoreStalled(t *testing.T, v vault) {
	away := v.small("away")
	away.offload(client.Hibernated)
	fetching, woken := v.stallAt(http.MethodGet), make(chan error, 1)
	go func() { woken <- errorOf(away.Wake(v.ctx())) }()
	v.reach(fetching)
	away.stop()
	away.destroy()
	if err := <-woken; !errors.Is(err, client.ErrNotFound) {
		t.Errorf("the wake of a machine that was destroyed meanwhile got %v", err)
	}

	sending := v.stallAt(http.MethodPut)
	b := v.small("web")
	b.fill("/big", "2")
	b.checkpoint(client.CheckpointOptions{})
	v.reach(sending)
	b.hibernate()
	b.restore("v1")
	b.fork("copy").destroy()
	must(t, v.Stop())
	v.proxy.SetHook(nil)
	v.Restart()
	b.pause()
	b.awaitBackup()
}

func testDamagedBackups(t *testing.T, v vault) {
	b := v.small("web")
	var sum string
	chunk := v.noiseChunk(func() {
		sum = b.fill("/big", "4")
		b.stop()
		b.backUp()
	})
	// The host still has the data, so the offload sends it again.
	v.corrupt(chunk)
	b.offload(client.Stopped)
	b.want("md5sum </big", sum)
	early, earlySum := b.checkpoint(client.CheckpointOptions{}), sum
	b.backUp()

	chunk = v.noiseChunk(func() {
		sum = b.fill("/big", "4")
		b.stop()
		b.offload(client.Stopped)
	})
	mend := v.corrupt(chunk)
	wantRefusal(t, errorOf(b.Wake(v.ctx())), client.ErrConflict, chunk, "corrupt")
	b.wantOffloaded(client.Stopped)
	v.wantEmptyPool()
	if status := b.backup(); !strings.Contains(status.Failure, "damaged") {
		t.Errorf("the backup is %+v", status)
	}

	// A restore needs nothing of the disk that it replaces, which is whole again once its chunk is.
	undo := b.restore(early)
	b.want("md5sum </big", earlySum)
	mend()
	b.restore(undo)
	b.want("md5sum </big", sum)
	b.stop()
	b.awaitBackup()
}

func testBackupsWithTheServerKilled(_ *testing.T, v vault) {
	b := v.small("web")
	b.startWitness("kept")
	killAt := func(method string, operation func(context.Context) (client.MachineInfo, error)) {
		reached, ended := v.stallAt(method), make(chan struct{})
		go func() {
			defer close(ended)
			_, _ = operation(v.ctx()) // it is cut short
		}()
		v.reach(reached)
		v.Kill()
		<-ended
		v.proxy.SetHook(nil)
		v.Restart()
	}
	sum := b.fill("/big", "4")
	killAt(http.MethodPut, b.BackUp)
	b.want(askWitness, "kept 1")
	b.hibernate()
	b.awaitBackup()
	killAt(http.MethodPut, b.Offload)
	b.want(askWitness, "kept 2")
	b.offload(client.Hibernated)
	killAt(http.MethodGet, b.Wake)
	b.wantOffloaded(client.Hibernated)
	v.wantEmptyPool()
	b.want("md5sum </big; "+askWitness, sum+"\nkept 3")
}

func testEverythingComesBackFromTheBucket(t *testing.T, v vault) {
	v.newVolumes("data", "spare")
	asleep := v.small("asleep", writes("data", "/data"))
	asleep.startScribe("/data/log")
	asleep.dictate("before")
	asleep.offload(client.Hibernated)

	b := v.small("web", writes("spare", "/spare"))
	b.sh("echo stored >/note; echo spare >/spare/note; sync")
	written := time.Now().UnixMilli()
	b.detachVolume("spare")
	b.restart()
	b.startWitness("warm")
	b.want(askWitness, "warm 1")
	b.save("warm", client.SaveOptions{Memory: true})
	b.checkpoint(client.CheckpointOptions{})
	taken := b.backUp().Taken
	db, err := store.Open(v.ctx(), v.Data.Database())
	must(t, err)
	defer db.Close()
	spare := v.volume("spare").ID
	await(t, "the template and the detached volume to be stored", func() bool {
		needed, err := machine.Needed(v.ctx(), db.Read)
		must(t, err)
		volume, _ := db.Read.GetVolumeBackup(v.ctx(), spare) // there may be none yet
		return volume.TakenAt > written && slices.ContainsFunc(needed, func(a machine.Archived) bool {
			return a.Area == "disks" && a.Owners[0].Name == "warm"
		})
	})
	v.stallAt(http.MethodPut)
	b.fill("/lost", "2")
	b.sh("echo lost >/note")
	b.checkpoint(client.CheckpointOptions{})
	_, err = b.SetLabels(v.ctx(), []string{"later"})
	must(t, err)

	ids, volumes := []string{b.info().ID, asleep.info().ID}, []string{v.volume("data").ID, spare}
	v.Kill()
	must(t, db.Write(v.ctx(), func(q *store.Queries) error {
		web, err := machine.RewindMachine(v.ctx(), q, ids[0], store.LocalNode)
		if web.Taken.Before(taken) || web.Current || !web.MemoryLost || len(web.Checkpoints) != 1 || web.Checkpoints[0].ID != "v2" {
			t.Errorf("the rewind cost %+v", web)
		}
		other, otherErr := machine.RewindMachine(v.ctx(), q, ids[1], store.LocalNode)
		if !other.Current || other.MemoryLost {
			t.Errorf("the rewind of an offloaded machine cost %+v", other)
		}
		for _, id := range volumes {
			err = errors.Join(err, errorOf(machine.RewindVolume(v.ctx(), q, id, store.LocalNode)))
		}
		return errors.Join(err, otherErr, machine.PruneArchived(v.ctx(), q))
	}))
	template, err := db.Read.GetImage(v.ctx(), store.GetImageParams{Org: store.DefaultOrg, Name: "warm"})
	must(t, err)
	must(t, os.Remove(filepath.Join(v.Data.Blobs(), "sha256", template.Digest)))
	for _, path := range slices.Concat(v.copies(), v.PoolFiles("disks"), v.PoolFiles("snapshots")) {
		must(t, os.RemoveAll(path))
	}
	v.proxy.SetHook(nil)
	v.Restart()

	v.createAsImageSays("new", client.MachineOptions{Image: "warm"}).want("cat /note; "+askWitness, "stored\nwarm 2")
	asleep.dictate("after")
	asleep.want("cat /data/log", "before\nafter")
	b.wantOffloaded(client.Stopped)
	b.forkAt("v1", "old").want("cat /note", "stored")
	b.want("cat /note; test -e /lost || echo gone", "stored\ngone")
	if id := b.checkpoint(client.CheckpointOptions{}); id != "v3" || !slices.Equal(b.info().Labels, []string{"later"}) {
		t.Errorf("the next checkpoint is %s, and the labels are %q", id, b.info().Labels)
	}
	v.small("reader", reads("spare", "/spare")).want("cat /spare/note", "spare")
	v.box("new").destroy()
	must(t, v.Client.DeleteImage(v.ctx(), "warm"))
}

func testBackupsAndOffloadsByTheClock(t *testing.T, v vault) {
	v.restartWith("--object-store", v.url, "--backup-interval", "1s", "--offload-after", "1s")
	defer v.restartWith("--object-store", v.url)
	b := v.small("web")
	await(t, "a first backup", func() bool { return !b.backup().Taken.IsZero() })
	sum, written := b.fill("/big", "1"), time.Now()
	b.sh("touch /after")
	await(t, "a backup at the interval", func() bool { return b.backup().Taken.After(written) })
	b.stop()
	await(t, "the offload", func() bool { return b.backup().Offloaded })
	b.fork("copy").want("md5sum </big", sum)
	b.box("copy").destroy()
	await(t, "the offload after a fork", func() bool { return b.backup().Offloaded })
	b.want("md5sum </big", sum)
}

func testChangingTheStore(t *testing.T, v vault) {
	b := v.small("web")
	b.sh("echo kept >/note")
	b.stop()
	b.offload(client.Stopped)
	key, other := v.Data.BackupKey(), v.proxy.URL(v.weed.NewURL())

	v.wantNoStart("the machine default/web", "--object-store", other)
	must(t, os.Rename(key, key+".safe"))
	v.wantNoStart("backup.key is missing", "--object-store", v.url)
	must(t, os.WriteFile(key, []byte(strings.Repeat("ab", 32)), 0o600))
	v.wantNoStart("another key", "--object-store", v.url)
	must(t, os.Rename(key+".safe", key))

	v.restartWith()
	wantRefusal(t, errorOf(b.Wake(v.ctx())), client.ErrConflict, "--object-store")
	wantRefusal(t, errorOf(b.BackUp(v.ctx())), client.ErrConflict, "--object-store")
	if !strings.Contains(v.Log(), "the machine default/web") {
		t.Errorf("the log does not say what is out of reach:\n%s", v.Log())
	}

	v.restartWith("--object-store", v.url)
	b.want("cat /note", "kept")
	b.stop()
	v.restartWith("--object-store", other)
	b.offload(client.Stopped)
	b.want("cat /note", "kept")
}
