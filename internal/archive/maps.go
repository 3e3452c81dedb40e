package archive

import (
	"context"
	"encoding/binary"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
)

// These are part of the format.
const (
	blockSize    = 4 << 10
	chunkSize    = 1 << 20
	regionSize   = 64 << 20
	chunkBlocks  = chunkSize / blockSize
	regionBlocks = regionSize / blockSize
	maxFileSize  = 1 << 50

	// The first byte of a map.
	kindDir, kindFile, kindPage = 'D', 'F', 'P'
)

// dirMap lists a directory's files, in the order of their names.
type dirMap []dirEntry

type dirEntry struct {
	name string
	mode fs.FileMode
	file chunkID
}

// fileMap lists the regions of a file that hold data, in order.
type fileMap struct {
	size    int64
	regions []region
}

type region struct {
	index  int64
	blocks int // that are not zero
	page   chunkID
}

// page says where each block of a region is.
type page struct {
	chunks []*dataChunk
	slots  [regionBlocks]slot
}

type dataChunk struct {
	id     chunkID
	blocks int
}

// slot is a block of one of the page's chunks, which count from 1. The zero value is a block of zeros.
type slot struct{ chunk, block uint16 }

// plus is the slot of the block that is n further on in a run.
func (s slot) plus(n int) slot {
	if s.chunk != 0 {
		s.block += uint16(n)
	}
	return s
}

// run counts the blocks from at, and before end, that follow each other in a chunk or are all zeros.
func (p *page) run(at, end int) int {
	n := 1
	for at+n < end && p.slots[at+n] == p.slots[at].plus(n) {
		n++
	}
	return n
}

// live counts the blocks in use, by the chunks' numbers. The first is that of the zeros.
func (p *page) live() []int {
	counts := make([]int, len(p.chunks)+1)
	for _, s := range p.slots {
		counts[s.chunk]++
	}
	return counts
}

// pages returns each region's page by its index.
func (m fileMap) pages() map[int64]region {
	pages := make(map[int64]region, len(m.regions))
	for _, r := range m.regions {
		pages[r.index] = r
	}
	return pages
}

func appendNumbers[N int | int64](b []byte, numbers ...N) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, uint64(n))
	}
	return b
}

func appendID(b []byte, id chunkID) []byte { return appendNumbers(append(b, id.hash[:]...), id.hold) }

func (m dirMap) encode() []byte {
	b := []byte{kindDir}
	for _, e := range m {
		b = appendID(append(appendNumbers(b, int(e.mode), len(e.name)), e.name...), e.file)
	}
	return b
}

func (m fileMap) encode() []byte {
	b := appendNumbers([]byte{kindFile}, m.size)
	for _, r := range m.regions {
		b = appendID(appendNumbers(b, r.index, int64(r.blocks)), r.page)
	}
	return b
}

// encode leaves out the chunks that are not in use.
func (p *page) encode() []byte {
	var table []byte
	numbers, used := make([]int, len(p.chunks)+1), 0
	for i, live := range p.live()[1:] {
		if live > 0 {
			used++
			numbers[i+1], table = used, appendNumbers(appendID(table, p.chunks[i].id), p.chunks[i].blocks)
		}
	}
	b := append(appendNumbers([]byte{kindPage}, used), table...)
	for at, n := 0, 0; at < regionBlocks; at += n {
		n = p.run(at, regionBlocks)
		b = appendNumbers(b, n, numbers[p.slots[at].chunk], int(p.slots[at].block))
	}
	return b
}

// decoder reads a map. After a failure it has nothing left, and returns the least that is allowed.
type decoder struct {
	rest []byte
	bad  bool
}

func newDecoder(b []byte, kind byte) *decoder {
	d := &decoder{rest: b}
	d.require(d.bytes(1)[0] == kind)
	return d
}

func (d *decoder) require(ok bool) bool {
	if !ok {
		d.rest, d.bad = nil, true
	}
	return ok
}

func (d *decoder) bytes(n int) []byte {
	if !d.require(n <= len(d.rest)) {
		return make([]byte, n)
	}
	b := d.rest[:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) number(least, most int64) int64 {
	n, size := binary.Uvarint(d.rest)
	if !d.require(size > 0 && int64(n) >= least && int64(n) <= most) {
		return least
	}
	d.rest = d.rest[size:]
	return int64(n)
}

func (d *decoder) count(least, most int) int { return int(d.number(int64(least), int64(most))) }

func (d *decoder) id() chunkID {
	return chunkID{hash(d.bytes(len(hash{}))), d.number(0, math.MaxInt64)}
}

func decodeDir(b []byte) (m dirMap, ok bool) {
	d := newDecoder(b, kindDir)
	for last := ""; len(d.rest) > 0; {
		e := dirEntry{mode: fs.FileMode(d.count(0, int(fs.ModePerm))), name: string(d.bytes(d.count(1, 255))), file: d.id()}
		d.require(e.name > last && e.name != "." && filepath.IsLocal(e.name) && filepath.Base(e.name) == e.name)
		m, last = append(m, e), e.name
	}
	return m, !d.bad
}

func decodeFile(b []byte) (m fileMap, ok bool) {
	d := newDecoder(b, kindFile)
	m.size = d.number(0, maxFileSize)
	for next := int64(0); len(d.rest) > 0; {
		r := region{index: d.number(next, regionsIn(m.size)-1), blocks: d.count(1, regionBlocks), page: d.id()}
		m.regions, next = append(m.regions, r), r.index+1
	}
	return m, !d.bad
}

func decodePage(b []byte) (_ *page, ok bool) {
	d, p := newDecoder(b, kindPage), new(page)
	for n := d.count(0, regionBlocks); n > 0 && !d.bad; n-- {
		p.chunks = append(p.chunks, &dataChunk{id: d.id(), blocks: d.count(1, chunkBlocks)})
	}
	for at := 0; at < regionBlocks && !d.bad; {
		n, chunk, lastStart := d.count(1, regionBlocks-at), d.count(0, len(p.chunks)), 0
		if chunk > 0 {
			lastStart = p.chunks[chunk-1].blocks - n
		}
		first := slot{uint16(chunk), uint16(d.count(0, lastStart))}
		for i := range n {
			p.slots[at+i] = first.plus(i)
		}
		at += n
	}
	return p, !d.bad && len(d.rest) == 0
}

func regionsIn(size int64) int64 { return (size + regionSize - 1) / regionSize }

// load fetches a map.
func load[M any](ctx context.Context, a *Archive, id chunkID, decode func([]byte) (M, bool)) (m M, _ error) {
	plain, _, err := a.fetch(ctx, id, nil)
	if err != nil {
		return m, err
	}
	m, ok := decode(plain)
	if !ok {
		return m, fmt.Errorf("%s is not the kind of map that was asked for", id.object())
	}
	return m, nil
}

// loadRef fetches the map that a ref names.
func loadRef[M any](ctx context.Context, a *Archive, ref Ref, decode func([]byte) (M, bool)) (m M, _ error) {
	id, err := ref.id()
	if err == nil {
		err = a.readable(ctx)
	}
	if err != nil {
		return m, err
	}
	return load(ctx, a, id, decode)
}

// loadPage returns an empty page for the zero region.
func (a *Archive) loadPage(ctx context.Context, r region) (*page, error) {
	if r.blocks == 0 {
		return new(page), nil
	}
	return load(ctx, a, r.page, decodePage)
}
