package archive

import (
	"context"
	"io"
	"os"
	"slices"
)

// keptChunks lets a stream go back to a packed chunk between the dense ones.
const keptChunks = 4

type stream struct {
	ctx          context.Context
	a            *Archive
	ref          Ref
	size, offset int64
	pages        map[int64]region
	// page is that of the region index.
	page  *page
	index int64
	// recent has the latest first.
	recent []keptChunk
	err    error
}

type keptChunk struct {
	id   chunkID
	data *buffer
}

// OpenStream reads a file from start to end. It suits those that were put without a base,
// whose chunks are in order.
func (a *Archive) OpenStream(ctx context.Context, ref Ref) (io.ReadCloser, error) {
	m, err := loadRef(ctx, a, ref, decodeFile)
	if err != nil {
		a.noteDamage(ctx, err, ref)
		return nil, err
	}
	return &stream{ctx: ctx, a: a, ref: ref, size: m.size, pages: m.pages(), index: -1}, nil
}

func (s *stream) Read(p []byte) (n int, _ error) {
	if s.err == nil {
		n, s.err = s.read(p[:min(int64(len(p)), s.size-s.offset)])
		s.offset += int64(n)
		s.a.noteDamage(s.ctx, s.err, s.ref)
	}
	return n, s.err
}

func (s *stream) read(p []byte) (n int, err error) {
	if s.offset == s.size {
		return 0, io.EOF
	}
	if index := s.offset / regionSize; index != s.index {
		if s.page, err = s.a.loadPage(s.ctx, s.pages[index]); err != nil {
			return 0, err
		}
		s.index = index
	}
	at, skip := int(s.offset%regionSize/blockSize), int(s.offset%blockSize)
	first, blocks := s.page.slots[at], s.page.run(at, min(regionBlocks, at+len(p)/blockSize+1))
	if first.chunk == 0 {
		n = min(len(p), blocks*blockSize-skip)
		clear(p[:n])
		return n, nil
	}
	data, err := s.chunk(s.page.chunks[first.chunk-1])
	if err != nil {
		return 0, err
	}
	return copy(p, data.blocks(int(first.block), blocks)[skip:]), nil
}

func (s *stream) chunk(chunk *dataChunk) (*buffer, error) {
	i := slices.IndexFunc(s.recent, func(k keptChunk) bool { return k.id == chunk.id })
	if i < 0 {
		if len(s.recent) < keptChunks {
			s.recent = append(s.recent, keptChunk{data: newBuffer()})
		}
		i = len(s.recent) - 1
		s.recent[i].id = chunk.id
		if _, err := s.a.fetchData(s.ctx, chunk, s.recent[i].data); err != nil {
			return nil, err
		}
	}
	found := s.recent[i]
	copy(s.recent[1:], s.recent[:i])
	s.recent[0] = found
	return found.data, nil
}

func (s *stream) Close() error {
	for _, k := range s.recent {
		k.data.free()
	}
	s.recent, s.err = nil, os.ErrClosed
	return nil
}
