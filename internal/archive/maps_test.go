package archive

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/roostvm/roost/internal/objects"
)

func FuzzDirMap(f *testing.F) {
	f.Add(dirMap{{name: "a", mode: 0o600}, {name: "b", file: chunkID{hash{1}, 7}}}.encode())
	f.Add(dirMap{{name: "../a"}}.encode())
	f.Add(dirMap{{name: ".."}}.encode())
	f.Fuzz(func(t *testing.T, b []byte) {
		m, ok := decodeDir(b)
		if !ok {
			return
		}
		for _, e := range m {
			if e.name == "." || e.name == ".." || bytes.ContainsRune([]byte(e.name), '/') {
				t.Errorf("%q was taken for a name", e.name)
			}
		}
		if again, ok := decodeDir(m.encode()); !ok || !reflect.DeepEqual(again, m) {
			t.Errorf("%v came back as %v", m, again)
		}
	})
}

func FuzzFileMap(f *testing.F) {
	f.Add(fileMap{size: 3 * regionSize, regions: []region{{index: 0, blocks: 1}, {index: 2, blocks: regionBlocks}}}.encode())
	f.Add(fileMap{size: regionSize, regions: []region{{index: 1, blocks: 1}}}.encode())
	f.Fuzz(func(t *testing.T, b []byte) {
		m, ok := decodeFile(b)
		if !ok {
			return
		}
		for _, r := range m.regions {
			if r.index*regionSize >= m.size {
				t.Errorf("region %d is past the end, %d", r.index, m.size)
			}
		}
		if again, ok := decodeFile(m.encode()); !ok || !reflect.DeepEqual(again, m) {
			t.Errorf("%v came back as %v", m, again)
		}
	})
}

func FuzzPage(f *testing.F) {
	p := &page{chunks: []*dataChunk{{blocks: 9}, {chunkID{hash{2}, 3}, 2}}}
	p.slots[5], p.slots[6] = slot{2, 0}, slot{2, 1}
	f.Add(p.encode())
	p.slots[7] = slot{2, 2}
	f.Add(p.encode())
	f.Fuzz(func(t *testing.T, b []byte) {
		p, ok := decodePage(b)
		if !ok {
			return
		}
		again, ok := decodePage(p.encode())
		for at, s := range p.slots {
			if !ok || !p.same(again, at) || s.chunk != 0 && int(s.block) >= p.chunks[s.chunk-1].blocks {
				t.Fatalf("block %d is at %v, and came back at %v", at, s, again.slots[at])
			}
		}
	})
}

func FuzzSealed(f *testing.F) {
	key := NewKey()
	f.Add([]byte("some bytes"), uint(0))
	f.Add([]byte{}, uint(13))
	f.Fuzz(func(t *testing.T, plain []byte, flip uint) {
		sealed := key.seal(nil, "a", plain)
		if got, err := key.open(nil, "a", bytes.Clone(sealed)); err != nil || !bytes.Equal(got, plain) {
			t.Errorf("got %q, %v", got, err)
		}
		_, renamed := key.open(nil, "b", bytes.Clone(sealed))
		sealed[flip/8%uint(len(sealed))] ^= 1 << (flip % 8)
		_, flipped := key.open(nil, "a", sealed)
		if _, raw := key.open(nil, "a", bytes.Clone(plain)); renamed == nil || flipped == nil || raw == nil {
			t.Errorf("something opened that was not sealed so: %v, %v, %v", renamed, flipped, raw)
		}
	})
}

func FuzzNames(f *testing.F) {
	f.Add(string(chunkID{hash{1}, 2}.ref()))
	f.Add(NewKey().Text() + "\r\n")
	f.Add(`{"format": 1, "key_check": "00"}`)
	a := Open(new(objects.Bucket), NewKey(), nil)
	f.Fuzz(func(t *testing.T, text string) {
		if id, err := Ref(text).id(); err == nil {
			if again, ok := chunkAt(id.object()); !ok || again != id {
				t.Errorf("%q is stored as %q", text, id.object())
			}
		}
		if key, err := ParseKey(text); err == nil && !bytes.Contains(bytes.ToLower([]byte(text)), []byte(key.Text())) {
			t.Errorf("%q is the key %s", text, key.Text())
		}
		if a.checkHeader([]byte(text)) == nil {
			t.Errorf("%q passed for this key's header", text)
		}
	})
}
