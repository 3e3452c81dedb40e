package vm

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

const (
	pageSize = 4096
	// segmentPages are scanned by one read of the pagemap.
	segmentPages = 8192
	// runPages are copied at once, and fit the processor's cache.
	runPages   = 128
	maxCopiers = 4
)

// An entry of /proc/PID/pagemap, and its bits.
const (
	entrySize   = 8
	pageOfFile  = 1 << 61
	pageSwapped = 1 << 62
	pagePresent = 1 << 63
)

var zeroPage [pageSize]byte

// createMemory makes the RAM of a guest that has not run: one hole.
func createMemory(path string, size int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(file.Truncate(size), file.Close())
}

// saveMemory writes to dest what process pid sees in its private mapping of the
// file base. The process must not write to it meanwhile.
func saveMemory(ctx context.Context, pid int, base, dest string) (err error) {
	s := &memorySave{pid: pid}
	if s.base, err = os.Open(base); err != nil {
		return err
	}
	defer s.base.Close()
	if s.pagemap, err = os.Open(fmt.Sprintf("/proc/%d/pagemap", pid)); err != nil {
		return err
	}
	defer s.pagemap.Close()
	if err := s.locate(); err != nil {
		return err
	}
	if s.dest, err = os.OpenFile(dest, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.dest.Close()) }()
	if err := unix.IoctlFileClone(int(s.dest.Fd()), int(s.base.Fd())); err != nil {
		return fmt.Errorf("reflink %s: %w", base, err)
	}
	group, ctx := errgroup.WithContext(ctx)
	for range min(runtime.GOMAXPROCS(0), maxCopiers) {
		group.Go(func() error { return (&copier{memorySave: s}).run(ctx) })
	}
	return group.Wait()
}

// memorySave is what the copiers of one saveMemory share.
type memorySave struct {
	pid                 int
	pagemap, base, dest *os.File
	address, pages      int64
	// taken counts the pages that have been given to a copier.
	taken atomic.Int64
}

// locate finds the mapping of the base by its inode number and its name. The
// device is of no use, since btrfs shows different ones here and in stat.
func (s *memorySave) locate() error {
	info, err := s.base.Stat()
	if err != nil {
		return err
	}
	s.pages = info.Size() / pageSize
	inode := strconv.FormatUint(info.Sys().(*syscall.Stat_t).Ino, 10)
	maps, err := os.Open(fmt.Sprintf("/proc/%d/maps", s.pid))
	if err != nil {
		return err
	}
	defer maps.Close()
	lines := bufio.NewScanner(maps)
	for lines.Scan() {
		// The fields: addresses, permissions, offset, device, inode, path.
		f := strings.Fields(lines.Text())
		if len(f) > 5 && f[1] == "rw-p" && f[2] == "00000000" && f[4] == inode && strings.Contains(lines.Text(), "/"+info.Name()) {
			start, _, _ := strings.Cut(f[0], "-")
			s.address, err = strconv.ParseInt(start, 16, 64)
			return err
		}
	}
	return errors.Join(fmt.Errorf("process %d has not mapped %s", s.pid, s.base.Name()), lines.Err())
}

// copier saves segments of memory, each at a higher address than the last.
type copier struct {
	*memorySave
	entries [segmentPages * entrySize]byte
	buf     [runPages * pageSize]byte
	// nextData is where the base's data begins, after the last page asked about.
	nextData int64
}

func (c *copier) run(ctx context.Context) error {
	c.nextData = -1
	for ctx.Err() == nil {
		first := c.taken.Add(segmentPages) - segmentPages
		if first >= c.pages {
			return nil
		}
		if err := c.saveSegment(first, int(min(segmentPages, c.pages-first))); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (c *copier) saveSegment(first int64, pages int) error {
	if _, err := c.pagemap.ReadAt(c.entries[:pages*entrySize], (c.address/pageSize+first)*entrySize); err != nil {
		return fmt.Errorf("read the pagemap: %w", err)
	}
	return eachRun(pages, runPages, c.changed, func(start, end int) error {
		return c.saveRun((first+int64(start))*pageSize, end-start)
	})
}

// changed reports whether the process has its own copy of a page of the segment.
func (c *copier) changed(page int) bool {
	entry := binary.NativeEndian.Uint64(c.entries[page*entrySize:])
	return entry&pageSwapped != 0 || entry&(pagePresent|pageOfFile) == pagePresent
}

func (c *copier) saveRun(offset int64, pages int) error {
	data := c.buf[:pages*pageSize]
	if err := c.readProcess(data, offset); err != nil {
		return fmt.Errorf("read QEMU's memory: %w", err)
	}
	needed := func(page int) bool {
		return !bytes.Equal(data[page*pageSize:][:pageSize], zeroPage[:]) || !c.inHole(offset+int64(page)*pageSize)
	}
	return eachRun(pages, pages, needed, func(start, end int) error {
		_, err := c.dest.WriteAt(data[start*pageSize:end*pageSize], offset+int64(start)*pageSize)
		return err
	})
}

func (c *copier) readProcess(data []byte, offset int64) error {
	local := unix.Iovec{Base: &data[0]}
	local.SetLen(len(data))
	n, err := unix.ProcessVMReadv(c.pid, []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(c.address + offset), Len: len(data)}}, 0)
	if err == nil && n < len(data) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// inHole reports whether the base is known to have no data in the page at
// offset. Offsets must not decrease from call to call.
func (c *copier) inHole(offset int64) bool {
	if offset > c.nextData {
		next, err := unix.Seek(int(c.base.Fd()), offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			next = math.MaxInt64
		} else if err != nil {
			return false
		}
		c.nextData = next
	}
	return offset+pageSize <= c.nextData
}

// eachRun calls f for each run of at most limit numbers below n that match.
func eachRun(n, limit int, match func(int) bool, f func(start, end int) error) error {
	for start := 0; start < n; start++ {
		if !match(start) {
			continue
		}
		end := start + 1
		for end < n && end-start < limit && match(end) {
			end++
		}
		if err := f(start, end); err != nil {
			return err
		}
		start = end - 1
	}
	return nil
}
