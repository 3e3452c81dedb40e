package archive

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/roostvm/roost/internal/objects"
)

// FuzzDecoders gives its input to all that reads what a bucket or a user has stored.
func FuzzDecoders(f *testing.F) {
	f.Add(dirMap{{name: "a", mode: 0o600}, {name: "b", file: chunkID{hash{1}, 7}}}.encode())
	f.Add(dirMap{{name: "../a"}}.encode())
	f.Add(dirMap{{name: ".."}}.encode())
	f.Add(fileMap{size: 3 * regionSize, regions: []region{{index: 0, blocks: 1}, {index: 2, blocks: regionBlocks}}}.encode())
	f.Add(fileMap{size: regionSize, regions: []region{{index: 1, blocks: 1}}}.encode())
	p := &page{chunks: []*dataChunk{{blocks: 9}, {chunkID{hash{2}, 3}, 2}}}
	p.slots[5], p.slots[6] = slot{2, 0}, slot{2, 1}
	f.Add(p.encode())
	p.slots[7] = slot{2, 2}
	f.Add(p.encode())
	f.Add([]byte(chunkID{hash{1}, 2}.ref()))
	f.Add([]byte(NewKey().Text() + "\r\n"))
	f.Add([]byte(`{"format": 1, "id": "a", "key_check": "00"}`))
	a := Open(new(objects.Bucket), NewKey(), nil)
	f.Fuzz(func(t *testing.T, b []byte) {
		if m, ok := decodeDir(b); ok {
			wantSoundDir(t, m)
		}
		if m, ok := decodeFile(b); ok {
			wantSoundFile(t, m)
		}
		if p, ok := decodePage(b); ok {
			wantSoundPage(t, p)
		}
		if id, err := Ref(b).id(); err == nil {
			if again, ok := chunkAt(id.object()); !ok || again != id {
				t.Errorf("%q is stored as %q", b, id.object())
			}
		}
		if key, err := ParseKey(string(b)); err == nil && !bytes.Contains(bytes.ToLower(b), []byte(key.Text())) {
			t.Errorf("%q is the key %s", b, key.Text())
		}
		if a.checkHeader(b) == nil {
			t.Errorf("%q passed for this key's header", b)
		}
	})
}

func wantSoundDir(t *testing.T, m dirMap) {
	for _, e := range m {
		if e.name == "." || e.name == ".." || bytes.ContainsRune([]byte(e.name), '/') {
			t.Errorf("%q was taken for a name", e.name)
		}
	}
	if again, ok := decodeDir(m.encode()); !ok || !reflect.DeepEqual(again, m) {
		t.Errorf("%v came back as %v", m, again)
	}
}

func wantSoundFile(t *testing.T, m fileMap) {
	for _, r := range m.regions {
		if r.index*regionSize >= m.size {
			t.Errorf("region %d is past the end, %d", r.index, m.size)
		}
	}
	if again, ok := decodeFile(m.encode()); !ok || !reflect.DeepEqual(again, m) {
		t.Errorf("%v came back as %v", m, again)
	}
}

func wantSoundPage(t *testing.T, p *page) {
	again, ok := decodePage(p.encode())
	for at, s := range p.slots {
		if !ok || !p.same(again, at) || s.chunk != 0 && int(s.block) >= p.chunks[s.chunk-1].blocks {
			t.Fatalf("block %d is at %v, and came back at %v", at, s, again.slots[at])
		}
	}
}

func TestASealOpensOnlyUnchangedAndUnderItsName(t *testing.T) {
	key := NewKey()
	for _, plain := range [][]byte{{}, []byte("some bytes")} {
		sealed := key.seal(nil, "a", plain)
		if got, err := key.open(nil, "a", bytes.Clone(sealed)); err != nil || !bytes.Equal(got, plain) {
			t.Errorf("got %q, %v", got, err)
		}
		_, renamed := key.open(nil, "b", bytes.Clone(sealed))
		if _, err := NewKey().open(nil, "a", bytes.Clone(sealed)); renamed == nil || err == nil {
			t.Errorf("another name gives %v, and another key %v", renamed, err)
		}
		for i := range sealed {
			flipped := bytes.Clone(sealed)
			flipped[i] ^= 1
			_, cut := key.open(nil, "a", bytes.Clone(sealed[:i]))
			if _, err := key.open(nil, "a", flipped); cut == nil || err == nil {
				t.Errorf("at byte %d, a cut gives %v and a change %v", i, cut, err)
			}
		}
	}
}
