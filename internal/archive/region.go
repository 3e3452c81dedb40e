package archive

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/roostvm/roost/internal/disk"
)

const (
	// A window is an aligned chunkSize of a file. With this many blocks to store it makes a chunk
	// by itself, which is then the same whatever the rest of the file holds. Others are packed.
	denseBlocks = chunkBlocks / 4
	// A region that is spread over more than manyChunks has its smallest rewritten, down to fewChunks.
	manyChunks, fewChunks = 160, 96
)

var zeros [blockSize]byte

// regionWriter brings a page up to date.
type regionWriter struct {
	put   *put
	index int64
	page  *page
	sends *group
	pack  *openChunk
}

// openChunk is one of the page's chunks that has yet to be sent.
type openChunk struct {
	*dataChunk
	number uint16
	data   *buffer
}

// blockSet is some of a region's blocks.
type blockSet [regionBlocks]bool

func (b *buffer) blocks(at, n int) []byte { return b[at*blockSize : (at+n)*blockSize] }

func (p *put) newRegionWriter(ctx context.Context, index int64, page *page) *regionWriter {
	return &regionWriter{put: p, index: index, page: page, sends: p.a.sending.group(ctx)}
}

// update stores what has changed, and then what is worth moving out of old chunks.
func (w *regionWriter) update(file, base *disk.Still, changes []disk.Range) error {
	var changed blockSet
	for _, r := range changes {
		for at := r.Start / blockSize; at*blockSize < r.End; at++ {
			changed[at%regionBlocks] = true
		}
	}
	old := len(w.page.chunks)
	if err := w.copy(file, base, &changed); err != nil {
		return err
	}
	return w.copy(file, nil, w.page.wasteful(old))
}

// wasteful returns the blocks to move out of the first old chunks: those of a chunk that is
// mostly dead, and of the smallest if there are too many. Moving the former costs less than
// the writes that killed it, and keeps a file's chunks within twice its data.
func (p *page) wasteful(old int) *blockSet {
	live := p.live()
	leave := make([]bool, len(live))
	var kept []int
	for number := 1; number <= old; number++ {
		if leave[number] = 2*live[number] < p.chunks[number-1].blocks; !leave[number] {
			kept = append(kept, number)
		}
	}
	if len(kept) > manyChunks {
		slices.SortStableFunc(kept, func(a, b int) int { return cmp.Compare(live[b], live[a]) })
		for _, number := range kept[fewChunks:] {
			leave[number] = true
		}
	}
	var moved blockSet
	for at, s := range p.slots {
		moved[at] = leave[s.chunk]
	}
	return &moved
}

// copy stores some blocks of file, but for those that base has too.
func (w *regionWriter) copy(file, base *disk.Still, wanted *blockSet) error {
	ours, theirs := newBuffer(), newBuffer()
	defer ours.free()
	defer theirs.free()
	for start := 0; start < regionBlocks; start += chunkBlocks {
		window := wanted[start : start+chunkBlocks]
		for at, n := 0, 0; at < chunkBlocks; at += n {
			if n = slices.Index(window[at:], !window[at]); n < 0 {
				n = chunkBlocks - at
			}
			if !window[at] {
				continue
			}
			if err := w.read(file, start+at, ours.blocks(at, n)); err != nil {
				return err
			}
			// New extents may hold the old bytes. Where the page has only zeros, base has too.
			if base == nil || !slices.ContainsFunc(w.page.slots[start+at:][:n], func(s slot) bool { return s.chunk != 0 }) {
				continue
			}
			if err := w.read(base, start+at, theirs.blocks(at, n)); err != nil {
				return err
			}
			for i := at; i < at+n; i++ {
				window[i] = !bytes.Equal(ours.blocks(i, 1), theirs.blocks(i, 1))
			}
		}
		if err := w.write(start, ours, func(block int) bool { return wanted[block] }); err != nil {
			return err
		}
	}
	return nil
}

func (w *regionWriter) read(file *disk.Still, block int, p []byte) error {
	w.put.read.Add(int64(len(p)))
	return file.Fill(p, w.index*regionSize+int64(block)*blockSize)
}

// write stores the wanted blocks of the window that begins at the block start.
func (w *regionWriter) write(start int, window *buffer, wanted func(block int) bool) error {
	data := make([]int, 0, chunkBlocks)
	for i := range chunkBlocks {
		if wanted(start + i) {
			if w.page.slots[start+i] = (slot{}); !bytes.Equal(window.blocks(i, 1), zeros[:]) {
				data = append(data, i)
			}
		}
	}
	var chunk *openChunk
	switch {
	case len(data) >= denseBlocks:
		chunk = w.open()
		defer w.send(chunk)
	case len(data) > 0 && (w.pack == nil || w.pack.blocks+len(data) > chunkBlocks):
		w.send(w.pack)
		w.pack = w.open()
		fallthrough
	default:
		chunk = w.pack
	}
	for _, i := range data {
		copy(chunk.data.blocks(chunk.blocks, 1), window.blocks(i, 1))
		w.page.slots[start+i] = slot{chunk.number, uint16(chunk.blocks)}
		chunk.blocks++
	}
	return context.Cause(w.sends.ctx)
}

func (w *regionWriter) open() *openChunk {
	chunk := new(dataChunk)
	w.page.chunks = append(w.page.chunks, chunk)
	return &openChunk{dataChunk: chunk, number: uint16(len(w.page.chunks)), data: newBuffer()}
}

func (w *regionWriter) send(chunk *openChunk) {
	if chunk == nil {
		return
	}
	w.sends.start(func(ctx context.Context) (err error) {
		defer chunk.data.free()
		chunk.id, err = w.put.chunk(ctx, chunk.data.blocks(0, chunk.blocks))
		return err
	})
}

// finish waits for the chunks, and stores the page unless they or the caller have failed.
func (w *regionWriter) finish(ctx context.Context, err error) (region, error) {
	if err == nil {
		w.send(w.pack)
	}
	if err := w.sends.wait(err); err != nil {
		return region{}, err
	}
	r := region{index: w.index, blocks: regionBlocks - w.page.live()[0]}
	if r.blocks > 0 {
		r.page, err = w.put.chunk(ctx, w.page.encode())
	}
	return r, err
}
