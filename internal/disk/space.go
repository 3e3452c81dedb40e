package disk

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// InitialPoolBytes is the size of a new pool file.
	InitialPoolBytes = 4 << 30

	growStep = 2 << 30
	minStep  = 64 << 20
	// hostMargin stays free under the pool, for the database and the logs.
	hostMargin = 1 << 30
)

// MakeRoom grows the pool, where it can, until want bytes are free. It returns
// what is free then, which is less than want when the host is full.
//
// Writes that the host has accepted and not yet written back count as used,
// since sparse disks take their blocks only at writeback.
func (p *Pool) MakeRoom(ctx context.Context, want int64) (int64, error) {
	p.growing.Lock()
	defer p.growing.Unlock()
	if p.file != "" {
		if err := p.allocate(0); err != nil {
			return 0, err
		}
	}
	for {
		free, err := freeBytes(p.dir)
		if err != nil {
			return 0, err
		}
		free -= unwrittenBytes()
		if free >= want || p.file == "" {
			return free, nil
		}
		if !p.fillsFile {
			if err := p.fillFile(ctx); err != nil {
				return free, fmt.Errorf("grow the pool: %w", err)
			}
			continue
		}
		spare, err := p.spareOnHost()
		if err != nil || spare < minStep {
			return free, err
		}
		if err := p.allocate(min(spare, max(growStep, want-free)) / minStep * minStep); err != nil {
			return free, err
		}
		p.fillsFile = false
	}
}

// fillFile grows the filesystem to the end of its file.
func (p *Pool) fillFile(ctx context.Context) error {
	if err := growLoop(p.dir); err != nil {
		return err
	}
	err := run(ctx, "xfs_growfs", "-d", p.dir)
	p.fillsFile = err == nil
	return err
}

// allocate lengthens the pool's file and fills any holes in it, such as fstrim
// or a copy leaves. One failed write to the loop device would shut down the pool
// with every machine on it.
func (p *Pool) allocate(extra int64) error {
	var st unix.Stat_t
	if err := unix.Stat(p.file, &st); err != nil {
		return err
	}
	if extra == 0 && st.Blocks*512 >= st.Size {
		return nil
	}
	f, err := os.OpenFile(p.file, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := unix.Fallocate(int(f.Fd()), 0, 0, st.Size+extra); err != nil {
		return errors.Join(fmt.Errorf("allocate %s: %w", p.file, err), f.Truncate(st.Size))
	}
	return f.Sync()
}

func (p *Pool) spareOnHost() (int64, error) {
	free, err := freeBytes(filepath.Dir(p.file))
	return free - hostMargin, err
}

func freeBytes(dir string) (int64, error) {
	var st unix.Statfs_t
	if err := unix.Statfs(dir, &st); err != nil {
		return 0, fmt.Errorf("free space in %s: %w", dir, err)
	}
	return int64(st.Bavail) * st.Bsize, nil
}

// unwrittenBytes is the host's whole backlog: an upper bound on the pool's part.
func unwrittenBytes() int64 {
	text, _ := os.ReadFile("/proc/meminfo") // without it, only the reserve covers writeback
	var total int64
	for line := range strings.Lines(string(text)) {
		if f := strings.Fields(line); len(f) > 1 && (f[0] == "Dirty:" || f[0] == "Writeback:") {
			kib, _ := strconv.ParseInt(f[1], 10, 64)
			total += kib << 10
		}
	}
	return total
}
