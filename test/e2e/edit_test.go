package e2e

import (
	"errors"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/roostvm/roost/client"
)

func TestFilesAreEditedAndWatched(t *testing.T) {
	on(t, "gvisor", testFilesAreEditedAndWatched)
}

func testFilesAreEditedAndWatched(t *testing.T, s *site) {
	b := s.create("m")
	editFiles(t, b)
	watchFiles(t, b)
}

func editFiles(t *testing.T, b box) {
	files, root := b.Files(), b.Files().AsRoot()
	const describe = ` && find . -printf '%p %y %m %U %n %l\n' | grep -v ' d ' | sort && cat sub/file`
	b.sh("mkdir -p a/sub; echo text >a/sub/file; chmod 640 a/sub/file; ln a/sub/file a/hard; ln -s sub a/link")
	tree := b.sh("cd a" + describe)
	must(t, files.Copy(b.ctx(), "a", "b", client.CopyOptions{Recursive: true, Preserve: true}))
	must(t, files.Rename(b.ctx(), "b", "/dev/shm/b"))
	must(t, files.Rename(b.ctx(), "/dev/shm/b", "c"))
	b.want("ls -A /dev/shm; cd c"+describe, tree)
	for _, dest := range []string{"a", "a/link/copy"} {
		if err := files.Copy(b.ctx(), "a", dest, client.CopyOptions{Recursive: true}); !errors.Is(err, client.ErrInvalid) {
			t.Errorf("a copy into itself, at %s, gave %v", dest, err)
		}
	}
	must(t, files.ChmodTree(b.ctx(), "c", 0o750))
	must(t, files.Chmod(b.ctx(), "c", 0o755))
	must(t, root.ChownTree(b.ctx(), "c", "root", "users"))
	must(t, root.Chown(b.ctx(), "c", "7", ""))
	b.want("stat -c '%a %u %G' c c/sub/file", "755 7 users\n750 0 users")

	// A directory of the image's is renamed within the overlay, and then out of it.
	const summed = " && find . -type f | sort | xargs cat | cksum"
	sum := b.sh("cd /etc/skel" + summed)
	must(t, root.Rename(b.ctx(), "/etc/skel", "/opt/skel"))
	must(t, root.Rename(b.ctx(), "/opt/skel", "/run/skel"))
	b.want("test ! -e /etc/skel -a ! -e /opt/skel && cd /run/skel"+summed, sum)
}

func watchFiles(t *testing.T, b box) {
	// The agent takes this file to mean that the kernel bounds watches, as gVisor does not.
	b.want("mkdir w; test -e /proc/sys/fs/inotify/max_user_watches && echo true || echo false", strconv.FormatBool(b.vm))
	watch, err := b.Files().Watch(b.ctx(), []string{"w", "/etc/passwd"}, client.WatchOptions{Recursive: true})
	must(t, err)
	defer watch.Close()
	expect := func(events ...string) {
		t.Helper()
		for len(events) > 0 {
			e, err := watch.Next(b.ctx())
			if err != nil {
				t.Fatalf("waiting for %q: %v", events, err)
			}
			if e.Op+" "+strings.TrimPrefix(e.Path, "/home/sprite/") == events[0] {
				events = events[1:]
			}
		}
	}
	b.sh("mkdir -p w/new/deep; echo 1 >w/new/deep/file")
	expect("create w/new", "create w/new/deep", "create w/new/deep/file")
	b.sh("mv w/new w/moved")
	expect("rename w/new", "create w/moved/deep/file")

	b.fork("copy").want("echo copy >w/moved/deep/file; cat w/moved/deep/file", "copy")
	b.hibernate()
	b.sh("cd w/moved/deep; echo 2 >>file; chmod 600 file; rm file; echo | sudo tee -a /etc/passwd")
	expect("write w/moved/deep/file", "chmod w/moved/deep/file", "remove w/moved/deep/file", "write /etc/passwd")

	b.stop()
	for err == nil {
		_, err = watch.Next(b.ctx())
	}
	if !errors.Is(err, client.ErrGone) {
		t.Errorf("a stop ended the watch with %v", err)
	}
}

func TestACheckFindsAMachineThatHangs(t *testing.T) {
	on(t, "gvisor", testACheckFindsAMachineThatHangs)
}

func testACheckFindsAMachineThatHangs(t *testing.T, s *site) {
	b := s.create("m")
	pids := b.hostProcesses()
	signalRuntime(t, pids, syscall.SIGSTOP)
	health, err := b.Check(b.ctx())
	signalRuntime(t, pids, syscall.SIGCONT)
	if err != nil || health.Healthy || !strings.Contains(health.Reason, "roost restart m") {
		t.Errorf("got %+v, %v", health, err)
	}
	await(t, "the machine to be healthy again", func() bool {
		health, err := b.Check(b.ctx())
		return err == nil && health == client.Health{Healthy: true, State: client.Running}
	})
}
