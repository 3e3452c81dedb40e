package archive

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/atomicfile"
)

// get is one call that fetches something.
type get struct {
	a    *Archive
	read atomic.Int64
}

// GetFile makes a sparse file of mode 0600 at path, durably and whole or not at all. The
// file shares blocks with since, and only the others are fetched.
func (a *Archive) GetFile(ctx context.Context, ref Ref, path string, since Base) (Stats, error) {
	g := &get{a: a}
	err := g.file(ctx, ref, path, 0o600, since)
	a.noteDamage(ctx, err, ref)
	return Stats{Read: g.read.Load()}, err
}

// GetDir is GetFile for a directory, which must not exist.
func (a *Archive) GetDir(ctx context.Context, ref Ref, dir string, since Base) (Stats, error) {
	g := &get{a: a}
	err := g.dir(ctx, ref, dir, since)
	a.noteDamage(ctx, err, ref)
	return Stats{Read: g.read.Load()}, err
}

func (g *get) dir(ctx context.Context, ref Ref, dir string, since Base) error {
	m, err := loadRef(ctx, g.a, ref, decodeDir)
	if err != nil {
		return err
	}
	var old dirMap
	if found, err := loadRef(ctx, g.a, since.Ref, decodeDir); err == nil {
		old = found
	}
	work, err := os.MkdirTemp(filepath.Dir(dir), ".new-*")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	for _, e := range m {
		if err := g.file(ctx, e.file.ref(), filepath.Join(work, e.name), e.mode, old.base(since.Path, e.name)); err != nil {
			return err
		}
	}
	if err := os.Rename(work, dir); err != nil {
		return err
	}
	return atomicfile.Sync(filepath.Dir(dir))
}

func (g *get) file(ctx context.Context, ref Ref, path string, mode fs.FileMode, since Base) error {
	m, err := loadRef(ctx, g.a, ref, decodeFile)
	if err != nil {
		return err
	}
	f, err := atomicfile.Create(path, mode)
	if err != nil {
		return err
	}
	defer f.Discard()
	old, err := g.clone(ctx, f.File, since)
	if err != nil {
		return err
	}
	if err := f.Truncate(m.size); err != nil {
		return err
	}
	pages, oldPages := m.pages(), old.pages()
	regions := make(turns, regionsAtOnce).group(ctx)
	for index := int64(0); index < regionsIn(m.size) && regions.ctx.Err() == nil; index++ {
		if pages[index] != oldPages[index] {
			out := regionFile{f.File, index * regionSize, m.size}
			regions.start(func(ctx context.Context) error { return g.region(ctx, out, pages[index], oldPages[index]) })
		}
	}
	if err := regions.wait(nil); err != nil {
		return err
	}
	return f.Commit()
}

// clone makes f a reflink of the base and returns its map, or else leaves both empty.
func (g *get) clone(ctx context.Context, f *os.File, since Base) (fileMap, error) {
	base, err := os.Open(since.Path)
	if err != nil {
		return fileMap{}, nil
	}
	defer base.Close()
	m, err := loadRef(ctx, g.a, since.Ref, decodeFile)
	if info, statErr := base.Stat(); err != nil || statErr != nil || info.Size() != m.size {
		return fileMap{}, nil
	}
	if unix.IoctlFileClone(int(f.Fd()), int(base.Fd())) != nil {
		return fileMap{}, f.Truncate(0)
	}
	return m, nil
}

// regionFile is the region of a file that begins at start.
type regionFile struct {
	file        *os.File
	start, size int64
}

// write leaves out what is past the file's end.
func (r regionFile) write(block int, p []byte) error {
	offset := r.start + int64(block)*blockSize
	_, err := r.file.WriteAt(p[:max(0, min(int64(len(p)), r.size-offset))], offset)
	return err
}

func (r regionFile) punch(block, n int) error {
	err := unix.Fallocate(int(r.file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, r.start+int64(block)*blockSize, int64(n)*blockSize)
	return os.NewSyscallError("punch a hole", err)
}

// same reports whether two pages have one content for a block.
func (p *page) same(other *page, at int) bool {
	ours, theirs := p.slots[at], other.slots[at]
	if ours.chunk == 0 || theirs.chunk == 0 {
		return ours == theirs
	}
	return ours.block == theirs.block && p.chunks[ours.chunk-1].id.hash == other.chunks[theirs.chunk-1].id.hash
}

// region turns what out has, which is from, into to.
func (g *get) region(ctx context.Context, out regionFile, to, from region) error {
	p, err := g.a.loadPage(ctx, to)
	if err != nil {
		return err
	}
	old, err := g.a.loadPage(ctx, from)
	if isDamage(err) {
		old, err = new(page), out.punch(0, regionBlocks)
	}
	if err != nil {
		return err
	}
	type run struct{ at, n int }
	runs := make([][]run, len(p.chunks))
	for at := 0; at < regionBlocks; {
		if p.same(old, at) {
			at++
			continue
		}
		n := 1
		for at+n < regionBlocks && p.slots[at+n] == p.slots[at].plus(n) && !p.same(old, at+n) {
			n++
		}
		if number := p.slots[at].chunk; number != 0 {
			runs[number-1] = append(runs[number-1], run{at, n})
		} else if err := out.punch(at, n); err != nil {
			return err
		}
		at += n
	}
	chunks := g.a.fetching.group(ctx)
	for i, chunk := range p.chunks {
		if len(runs[i]) == 0 {
			continue
		}
		chunks.start(func(ctx context.Context) error {
			data := newBuffer()
			defer data.free()
			stored, err := g.a.fetchData(ctx, chunk, data)
			g.read.Add(stored)
			for _, r := range runs[i] {
				if err == nil {
					err = out.write(r.at, data.blocks(int(p.slots[r.at].block), r.n))
				}
			}
			return err
		})
	}
	return chunks.wait(nil)
}

// fetchData fills into with a chunk's blocks, and returns its stored size.
func (a *Archive) fetchData(ctx context.Context, chunk *dataChunk, into *buffer) (int64, error) {
	plain, stored, err := a.fetch(ctx, chunk.id, into[:])
	if err != nil {
		return 0, err
	} else if len(plain) != chunk.blocks*blockSize {
		return 0, &Damage{Object: chunk.id.object()}
	}
	copy(into[:], plain) // which does nothing, unless the decoder has moved them
	return stored, nil
}

// Size is that of a file, or of a directory's files together.
type Size struct {
	Length int64
	// Data leaves out the blocks of zeros, so it is the room that a get needs.
	Data int64
}

// Size reads only the maps at the top.
func (a *Archive) Size(ctx context.Context, ref Ref) (size Size, _ error) {
	top, err := loadRef(ctx, a, ref, func(b []byte) ([]byte, bool) { return b, true })
	if err != nil {
		return size, err
	}
	if m, ok := decodeFile(top); ok {
		size.Length = m.size
		for _, r := range m.regions {
			size.Data += int64(r.blocks) * blockSize
		}
		return size, nil
	}
	m, ok := decodeDir(top)
	if !ok {
		return size, fmt.Errorf("%s is neither a file nor a directory", ref)
	}
	for _, e := range m {
		file, fileErr := a.Size(ctx, e.file.ref())
		size, err = Size{size.Length + file.Length, size.Data + file.Data}, errors.Join(err, fileErr)
	}
	return size, err
}
