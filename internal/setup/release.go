package setup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/cluster/watchdog"
	"github.com/roostvm/roost/internal/datadir"
)

const (
	releaseTimeout = time.Minute
	ioctlThaw      = 0xc0045878 // from linux/fs.h
)

// Release kills the machines of a data directory that has no server, and takes
// away what they hold of the host. It goes by what the host shows and not by the
// database, so that it works on a directory that no server could open.
func Release(ctx context.Context, data datadir.Dir) error {
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	mounts, err := mountsIn(data.Run())
	if err != nil {
		return err
	}
	for _, m := range mounts {
		if m.FSType == "ext4" && strings.HasPrefix(m.Source, "/dev/loop") {
			thaw(m.Mountpoint) // a task that waits on a frozen filesystem cannot be killed
		}
	}
	group, err := cgroup.New(data.Cgroup())
	if err != nil {
		return err
	}
	if err := errors.Join(removeGroup(ctx, group), unmountAll(data.Run())); err != nil {
		return err
	}
	if err := errors.Join(watchdog.Stop(data), os.RemoveAll(data.Run())); err != nil {
		return err
	}
	if installed(data.PoolFile()) { // without it, a mount there is the operator's
		if err := errors.Join(unmountAll(data.Pool()), dropCopies(data.Pool())); err != nil {
			return err
		}
	}
	return awaitLoops(ctx, data)
}

func thaw(dir string) {
	if f, err := os.Open(dir); err == nil {
		defer f.Close()
		_ = unix.IoctlSetInt(int(f.Fd()), ioctlThaw, 0) // fails on one that is not frozen
	}
}

func removeGroup(ctx context.Context, group *cgroup.Group) error {
	killed := group.Kill(ctx) // first, since its frozen processes are in a group inside it
	names, err := group.Children()
	for _, name := range names {
		err = errors.Join(err, removeGroup(ctx, group.Child(name)))
	}
	return errors.Join(killed, err, group.Remove())
}

// mountsIn lists the mounts at dir and below it.
func mountsIn(dir string) ([]*mountinfo.Info, error) {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	return mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
}

func unmountAll(dir string) error {
	mounts, err := mountsIn(dir)
	if err != nil {
		return err
	}
	for _, m := range slices.Backward(mounts) {
		// One may have gone with another. The second look tells whether any stays.
		err = errors.Join(err, unix.Unmount(m.Mountpoint, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW))
	}
	left, lookErr := mountsIn(dir)
	if len(left) > 0 {
		return fmt.Errorf("cannot unmount %s: %w", left[0].Mountpoint, errors.Join(err, unix.EBUSY))
	}
	return lookErr
}

// dropCopies unmounts dir in the namespaces that were made while it was mounted, such as
// a container's or an image build's. Only the removal of the mount point reaches those.
func dropCopies(dir string) error {
	if removed := unix.Rmdir(dir) == nil; !removed {
		return nil // awaitLoops tells whether that matters
	}
	return os.Mkdir(dir, 0o700)
}

// awaitLoops returns once no loop device has one of roost's files. They let go by
// themselves, when the last user of their filesystem does.
func awaitLoops(ctx context.Context, data datadir.Dir) error {
	for {
		device := ""
		tables, _ := filepath.Glob("/sys/block/loop*/loop/backing_file") // the pattern is well formed
		for _, table := range tables {
			text, _ := os.ReadFile(table) // the device may have gone since
			file := strings.TrimSpace(string(text))
			if file == data.PoolFile() || strings.HasPrefix(file, data.Pool()+"/") || strings.HasPrefix(file, data.Blobs()+"/") {
				device = fmt.Sprintf("%s is still in use as /dev/%s", file, strings.Split(table, "/")[3])
			}
		}
		if device == "" {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%s; end the program that has it mounted or a file open in it, then try again", device)
		case <-time.After(10 * time.Millisecond):
		}
	}
}
