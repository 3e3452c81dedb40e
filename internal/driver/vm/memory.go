package vm

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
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
	// segmentBytes are searched at once, and given to one copier.
	segmentBytes = 16 << 20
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

// ram is a process's private mapping of the file base. The pages that the process has
// ever written are its own, and the others are the file's.
type ram struct {
	pid           int
	base, pagemap *os.File
	address, size int64
}

// span is a run of pages, by their offsets in the RAM.
type span struct{ start, end int64 }

// finder returns some of the pages in a span, in order.
type finder func(in span) ([]span, error)

func openRAM(pid int, base string) (*ram, error) {
	r := &ram{pid: pid}
	var baseErr, pagemapErr error
	r.base, baseErr = os.Open(base)
	r.pagemap, pagemapErr = os.Open(fmt.Sprintf("/proc/%d/pagemap", pid))
	err := errors.Join(baseErr, pagemapErr)
	if err == nil {
		err = r.locate()
	}
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *ram) close() {
	r.base.Close()
	r.pagemap.Close()
}

// locate finds the mapping of the base by its inode number and its name. The
// device is of no use, since btrfs shows different ones here and in stat.
func (r *ram) locate() error {
	info, err := r.base.Stat()
	if err != nil {
		return err
	}
	r.size = info.Size()
	inode := strconv.FormatUint(info.Sys().(*syscall.Stat_t).Ino, 10)
	maps, err := os.Open(fmt.Sprintf("/proc/%d/maps", r.pid))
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
			r.address, err = strconv.ParseInt(start, 16, 64)
			return err
		}
	}
	return errors.Join(fmt.Errorf("process %d has not mapped %s", r.pid, r.base.Name()), lines.Err())
}

// own is a finder of the process's own pages that works on every kernel.
func (r *ram) own(in span) ([]span, error) {
	return r.matching(in, func(entry uint64) bool {
		return entry&pageSwapped != 0 || entry&(pagePresent|pageOfFile) == pagePresent
	})
}

// matching finds pages by their entries in the pagemap.
func (r *ram) matching(in span, match func(entry uint64) bool) (found []span, _ error) {
	pages := int(in.end-in.start) / pageSize
	entries := make([]byte, pages*entrySize)
	if _, err := r.pagemap.ReadAt(entries, (r.address+in.start)/pageSize*entrySize); err != nil {
		return nil, fmt.Errorf("read the pagemap: %w", err)
	}
	for start, end := range runs(pages, func(page int) bool { return match(binary.NativeEndian.Uint64(entries[page*entrySize:])) }) {
		found = append(found, span{in.start + int64(start)*pageSize, in.start + int64(end)*pageSize})
	}
	return found, nil
}

// copyTo writes the pages that find gives to their places in dest, and returns their size.
// dest began as a reflink of the base, and fresh says that it has not been written since.
func (r *ram) copyTo(ctx context.Context, dest *os.File, fresh bool, find finder) (int64, error) {
	var taken, copied atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range min(runtime.GOMAXPROCS(0), maxCopiers) {
		group.Go(func() error {
			c := &copier{ram: r, dest: dest, fresh: fresh, nextData: -1}
			for ctx.Err() == nil {
				start := taken.Add(segmentBytes) - segmentBytes
				if start >= r.size {
					return nil
				}
				spans, err := find(span{start, min(start+segmentBytes, r.size)})
				if err != nil {
					return err
				}
				for _, s := range spans {
					if err := c.copy(s); err != nil {
						return err
					}
					copied.Add(s.end - s.start)
				}
			}
			return ctx.Err()
		})
	}
	err := group.Wait()
	return copied.Load(), err
}

// copier copies spans, each at a higher address than the last.
type copier struct {
	*ram
	dest  *os.File
	fresh bool
	buf   [runPages * pageSize]byte
	old   [pageSize]byte
	// nextData is where the base's data begins, after the last page asked about.
	nextData int64
}

func (c *copier) copy(s span) error {
	for offset := s.start; offset < s.end; offset += int64(len(c.buf)) {
		data := c.buf[:min(int64(len(c.buf)), s.end-offset)]
		if err := c.readProcess(data, offset); err != nil {
			return fmt.Errorf("read QEMU's memory: %w", err)
		}
		needed := func(page int) bool {
			return !bytes.Equal(data[page*pageSize:][:pageSize], zeroPage[:]) || !c.hasZeros(offset+int64(page)*pageSize)
		}
		for start, end := range runs(len(data)/pageSize, needed) {
			if _, err := c.dest.WriteAt(data[start*pageSize:end*pageSize], offset+int64(start)*pageSize); err != nil {
				return err
			}
		}
	}
	return nil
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

// hasZeros reports whether the page of dest at offset is known to be all zeros.
func (c *copier) hasZeros(offset int64) bool {
	if inHole := c.inHole(offset); !inHole || c.fresh {
		return inHole
	}
	_, err := c.dest.ReadAt(c.old[:], offset)
	return err == nil && c.old == zeroPage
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

// runs yields the start and the end of each run of numbers below n that match.
func runs(n int, match func(int) bool) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		for start := 0; start < n; start++ {
			end := start
			for end < n && match(end) {
				end++
			}
			if end > start && !yield(start, end) {
				return
			}
			start = end
		}
	}
}
