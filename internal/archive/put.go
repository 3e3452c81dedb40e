package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/roostvm/roost/internal/disk"
)

// put is one call that stores something.
type put struct {
	*Hold
	read, sent atomic.Int64
}

// PutFile stores a file that does not change meanwhile. It reads only what the file does not
// share with since, and sends only what differs.
func (h *Hold) PutFile(ctx context.Context, path string, since Base) (Ref, Stats, error) {
	return h.put(ctx, since, func(p *put, since Base) (chunkID, error) { return p.file(ctx, path, since) })
}

// PutDir is PutFile for a directory that holds only regular files. It keeps their permissions.
func (h *Hold) PutDir(ctx context.Context, dir string, since Base) (Ref, Stats, error) {
	return h.put(ctx, since, func(p *put, since Base) (chunkID, error) { return p.dir(ctx, dir, since) })
}

// PutStream stores all that r has, as a file.
func (h *Hold) PutStream(ctx context.Context, r io.Reader) (Ref, Stats, error) {
	return h.put(ctx, Base{}, func(p *put, _ Base) (chunkID, error) { return p.stream(ctx, r) })
}

func (h *Hold) put(ctx context.Context, since Base, run func(*put, Base) (chunkID, error)) (Ref, Stats, error) {
	if kept, err := h.Keep(ctx, since.Ref); err != nil {
		return "", Stats{}, err
	} else if !kept {
		since = Base{}
	}
	p := &put{Hold: h}
	id, err := run(p, since)
	if since.Ref != "" && isDamage(err) {
		h.a.noteDamage(ctx, err, since.Ref)
		id, err = run(p, Base{})
	}
	if err == nil {
		err = h.finish(ctx, id)
	}
	stats := Stats{Read: p.read.Load(), Sent: p.sent.Load()}
	if err != nil {
		return "", stats, err
	}
	return id.ref(), stats, nil
}

func (p *put) chunk(ctx context.Context, plain []byte) (chunkID, error) {
	if len(plain) > maxPlain {
		return chunkID{}, errors.New("there is too much data for one file of a backup")
	}
	id, sent, err := p.store(ctx, plain)
	p.sent.Add(sent)
	return id, err
}

func (p *put) dir(ctx context.Context, dir string, since Base) (id chunkID, _ error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return id, err
	}
	var old, m dirMap
	if since.Ref != "" {
		if old, err = loadRef(ctx, p.a, since.Ref, decodeDir); err != nil {
			return id, err
		}
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return id, err
		}
		path := filepath.Join(dir, entry.Name())
		if !info.Mode().IsRegular() {
			return id, fmt.Errorf("%s is not a regular file", path)
		}
		file, err := p.file(ctx, path, old.base(since.Path, entry.Name()))
		if err != nil {
			return id, err
		}
		m = append(m, dirEntry{name: entry.Name(), mode: info.Mode().Perm(), file: file})
	}
	// A directory that is being removed lists only some of its files.
	if again, err := os.ReadDir(dir); err != nil || len(again) != len(entries) {
		return id, cmp.Or(err, fmt.Errorf("%s changed while it was stored", dir))
	}
	return p.chunk(ctx, m.encode())
}

// base is that of one file, given that dir holds what m describes.
func (m dirMap) base(dir, name string) Base {
	if i := slices.IndexFunc(m, func(e dirEntry) bool { return e.name == name }); i >= 0 && dir != "" {
		return Base{Path: filepath.Join(dir, name), Ref: m[i].file.ref()}
	}
	return Base{}
}

// openBase returns nil and an empty map if the file is of no use.
func (a *Archive) openBase(ctx context.Context, since Base) (*disk.Still, fileMap, error) {
	if since.Ref == "" {
		return nil, fileMap{}, nil
	}
	file, err := disk.OpenStill(since.Path)
	if err != nil {
		return nil, fileMap{}, nil
	}
	m, err := loadRef(ctx, a, since.Ref, decodeFile)
	if err != nil || m.size != file.Size() {
		return nil, fileMap{}, errors.Join(err, file.Close())
	}
	return file, m, nil
}

func (p *put) file(ctx context.Context, path string, since Base) (id chunkID, _ error) {
	file, err := disk.OpenStill(path)
	if err != nil {
		return id, err
	}
	defer file.Close()
	if file.Size() > maxFileSize {
		return id, fmt.Errorf("%s is too large for a backup", path)
	}
	base, old, err := p.a.openBase(ctx, since)
	if err != nil {
		return id, err
	} else if base != nil {
		defer base.Close()
	}
	m, oldPages := fileMap{size: file.Size()}, old.pages()
	var mu sync.Mutex
	add := func(r region) {
		mu.Lock()
		defer mu.Unlock()
		if r.blocks > 0 {
			m.regions = append(m.regions, r)
		}
	}
	g := p.a.putting.group(ctx)
	for index := int64(0); index < regionsIn(m.size) && g.ctx.Err() == nil; index++ {
		var changes []disk.Range
		if changes, err = file.Changes(base, disk.Range{Start: index * regionSize, End: (index + 1) * regionSize}); err != nil {
			break
		} else if len(changes) == 0 {
			add(oldPages[index])
			continue
		}
		g.start(func(ctx context.Context) error {
			page, err := p.a.loadPage(ctx, oldPages[index])
			if err != nil {
				return err
			}
			w := p.newRegionWriter(ctx, index, page)
			r, err := w.finish(ctx, w.update(file, base, changes))
			add(r)
			return err
		})
	}
	if err := g.wait(err); err != nil {
		return id, err
	}
	slices.SortFunc(m.regions, func(a, b region) int { return cmp.Compare(a.index, b.index) })
	return p.chunk(ctx, m.encode())
}

func (p *put) stream(ctx context.Context, r io.Reader) (chunkID, error) {
	var m fileMap
	window := newBuffer()
	defer window.free()
	for index, ended := int64(0), false; !ended; index++ {
		w := p.newRegionWriter(ctx, index, new(page))
		var err error
		for at := 0; at < regionBlocks && !ended && err == nil; at += chunkBlocks {
			// Not io.ReadFull, which would take a reader's own ErrUnexpectedEOF for the end.
			n := 0
			for n < chunkSize && err == nil {
				var more int
				more, err = r.Read(window[n:chunkSize])
				n += more
			}
			if ended = err == io.EOF; ended || err == nil { //nolint:errorlint // a wrapped EOF is a failure
				m.size += int64(n)
				p.read.Add(int64(n))
				clear(window[n:])
				err = w.write(at, window, func(block int) bool { return (block-at)*blockSize < n })
			}
		}
		region, err := w.finish(ctx, err)
		if err != nil {
			return chunkID{}, err
		} else if region.blocks > 0 {
			m.regions = append(m.regions, region)
		}
	}
	return p.chunk(ctx, m.encode())
}
