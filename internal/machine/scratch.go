package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/wire"
)

// scratch is a run in which disks are read or filled, apart from any machine. It holds
// all that the work puts on the host, and no record names it, so start-up clears away
// what a crash leaves.
type scratch struct {
	row store.Machine // of the run, and like the machine's
	run *run
	// releaseBase lets the image go, which is held for as long as there is a run.
	releaseBase func()
}

// open must be followed by close, after a failure too.
func (s *scratch) open(mg *Manager, like store.Machine, purpose string) error {
	s.row = like
	s.row.Run, s.row.Disk = newRunName(purpose+"-"+newID()), newID()
	s.releaseBase = mg.holdBlobs(store.Image{Digest: s.row.ImageDigest})
	s.run = mg.runFor(s.row)
	return os.Mkdir(s.run.spec.StateDir, 0o700)
}

func (s *scratch) close(ctx context.Context) {
	if s.run == nil {
		return
	}
	mg := s.run.mg
	if err := errors.Join(s.run.end(context.WithoutCancel(ctx)), mg.cfg.Pool.Remove(disk.Disks, s.row.Disk)); err != nil {
		mg.cfg.Log.Error("cannot clean up", "run", s.row.Run, "error", err)
	}
	s.releaseBase()
}

func (s *scratch) file(name string) string { return filepath.Join(s.run.spec.StateDir, name) }

// withHelper lends f's helper the named files, which are disks that a guest's kernel has
// written and the host must not mount. A VM boots for the purpose, from the machine's
// image and a blank disk. It runs no commands, and is trusted no more than the machine.
func (s *scratch) withHelper(ctx context.Context, names []string, f func(*link, []wire.Disk) error) (err error) {
	mg, files := s.run.mg, map[string]string{}
	var disks []wire.Disk
	for _, name := range names {
		files[name] = s.file(name)
		info, err := os.Stat(files[name])
		if err != nil {
			return err
		}
		disks = append(disks, wire.Disk{Key: name, Size: info.Size()})
	}
	l := mg.newLink()
	defer l.close()
	if s.run, err = mg.bootHelper(ctx, s.row, nil); err != nil {
		return fmt.Errorf("boot a helper: %w", err)
	}
	l.plug(s.run.instance)
	mg.spawn(func() {
		l.lendDisks(func(key string) (string, error) {
			if file, ok := files[key]; ok {
				return file, nil
			}
			return "", os.ErrNotExist
		})
	})
	return f(l, disks)
}
