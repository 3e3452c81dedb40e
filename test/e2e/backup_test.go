package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
)

func TestBackups(t *testing.T) {
	t.Parallel()
	v := newVault(t, "gvisor")
	if key, err := os.Stat(v.Data.BackupKey()); err != nil || key.Mode() != 0o600 || !strings.Contains(v.Log(), "copy this file to a safe place") {
		t.Errorf("the key is %v, %v, and the log says:\n%s", key, err, v.Log())
	}
	v.run("follow changes", testBackupsFollowChanges)
	v.run("offload and return", testOffloadAndReturn)
}

func testBackupsFollowChanges(t *testing.T, v vault) {
	b := v.small("web")
	b.fill("/big", "16")
	b.pause()
	first := b.awaitBackup()

	b.want("wc -c </big", "16777216")
	b.hibernate()
	b.want("if timeout 20 wget -O- http://"+storeHost+":9000/ 2>&1 | grep -q HTTP; then echo reached; else echo refused; fi", "refused")
	b.pause()
	if again := b.backUp(); !again.Taken.Equal(first.Taken) || again.Changed || b.info().State != client.Paused {
		t.Errorf("a machine that was only read has the backup %+v after %+v", again, first)
	}

	const little = 4 << 20
	before := v.proxy.Counts().Sent
	b.sh("dd if=/dev/urandom of=/big bs=1M count=1 seek=5 conv=notrunc 2>/dev/null; sync")
	if status := b.backup(); !status.Changed && status.Taken.Equal(first.Taken) {
		t.Error("a write does not show as a change")
	}
	b.checkpoint(client.CheckpointOptions{})
	await(t, "a backup after the checkpoint", func() bool { return b.backup().Taken.After(first.Taken) })
	child := b.fork("copy")
	await(t, "a backup of the fork", func() bool { return !child.backup().Taken.IsZero() })
	b.stop()
	b.awaitBackup()
	if sent := v.proxy.Counts().Sent - before; sent > little {
		t.Errorf("1 MiB of changes, a checkpoint and a fork sent %d bytes", sent)
	}
	await(t, "one copy for each machine", func() bool { return len(v.copies()) == 2 })
	v.wantPrinted(0, "web is backed up", "backup", "now", "web")
	v.wantPrinted(0, "ago, with no changes since", "info", "web")
}

func testOffloadAndReturn(t *testing.T, v vault) {
	b := v.small("web")
	b.startWitness("kept")
	sum := b.fill("/big", "8")
	b.want("echo one >/note; "+askWitness, "kept 1")
	b.checkpoint(client.CheckpointOptions{Memory: true})
	b.want("echo two >/note; "+askWitness, "kept 2")
	b.hibernate()
	counted := v.liftLimits().Used.DiskBytes
	v.wantPrinted(0, "web is hibernated and offloaded", "backup", "offload", "web")
	v.wantEmptyPool()

	v.Restart()
	v.wantPrinted(0, "offloaded until its next use", "info", "web")
	if used := v.usage().Machines[0].Bytes; used != 0 {
		t.Errorf("an offloaded machine takes %d bytes", used)
	}
	wantBetween(t, "what it counts towards the limit", v.liftLimits().Used.DiskBytes, counted-1<<20, counted+1<<20)
	v.wantEmptyPool()

	answers := make(chan string, 3)
	for range cap(answers) {
		go func() {
			out, _ := b.shell("md5sum </big").Output() // a failure gives no sum
			answers <- strings.TrimSpace(string(out))
		}()
	}
	for range cap(answers) {
		if got := <-answers; got != sum {
			t.Errorf("the file came back as %q, want %q", got, sum)
		}
	}
	b.want("cat /note /.sprite/checkpoints/v1/note; "+askWitness, "two\none\nkept 3")
	if b.backup().Offloaded || !v.vm && v.usage().Machines[0].CheckpointBytes > 4<<20 {
		t.Errorf("it came back with the backup %+v, and takes %+v", b.backup(), v.usage().Machines[0])
	}

	b.offload(client.Hibernated)
	undo := b.restore("v1")
	b.want("cat /note; "+askWitness, "one\nkept 2")
	b.wantDiff(undo, client.DiffOptions{Path: "/note"}, "modified /note")
	b.restore(undo)
	b.want("cat /note; md5sum </big", "two\n"+sum)
	if b.hasEvent("snapshot_unusable") || b.hasEvent("backup_failed") {
		t.Error("memory was lost, or a backup failed")
	}
}
