package archive_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/objects"
)

func TestKeyFile(t *testing.T) {
	t.Parallel()
	key, path := archive.NewKey(), filepath.Join(t.TempDir(), "backup.key")
	must(t, key.Write(path), key.Write(path))
	if err := archive.NewKey().Write(path); !errors.Is(err, fs.ErrExist) {
		t.Errorf("another key was written over it: %v", err)
	}
	read, err := archive.ReadKey(path)
	info, statErr := os.Stat(path)
	if must(t, err, statErr); read.Text() != key.Text() || info.Mode() != 0o600 {
		t.Errorf("the key came back changed, or has mode %v", info.Mode())
	}
	if _, err := archive.ReadKey(fileOf(t, []byte(key.Text()[2:]))); fault.KindOf(err) != fault.Invalid || strings.Contains(err.Error(), key.Text()[2:]) {
		t.Errorf("a short key gives %v", err)
	}
}

func TestAnotherKeyOrFormatIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	if err := s.Check(s.ctx); !errors.Is(err, archive.ErrEmpty) || len(s.list(t, "")) > 0 {
		t.Fatalf("an empty bucket gives %v", err)
	}
	stored, _ := s.put(t, fileOf(t, noise(1, block)), archive.Base{})
	refused := func(key archive.Key, cause string) {
		t.Helper()
		a, before := archive.Open(s.bucket, key, s.db), s.list(t, "")
		_, begin := a.Begin(s.ctx)
		_, collect := a.Collect(s.ctx, rootsOf())
		_, size := a.Size(s.ctx, stored.Ref)
		_, verify := a.Verify(s.ctx, nil, false)
		for _, err := range []error{begin, collect, size, verify, a.PutNamed(s.ctx, "a", nil), a.DeleteNamed(s.ctx, "a")} {
			if fault.KindOf(err) != fault.Conflict || !strings.Contains(err.Error(), cause) {
				t.Errorf("got %v, want %q", err, cause)
			}
		}
		if after := s.list(t, ""); !slices.Equal(before, after) {
			t.Errorf("the bucket went from %v to %v", before, after)
		}
	}
	refused(archive.NewKey(), "another key")
	must(t, s.bucket.Put(s.ctx, "roost.json", []byte(`{"format": 2, "key_check": []}`)))
	refused(s.key, "newer roost")
	must(t, s.bucket.Delete(s.ctx, "roost.json"))
	refused(archive.NewKey(), "another key")
	must(t, s.bucket.Delete(s.ctx, "spare.json"))
	refused(archive.NewKey(), "missing or corrupt")

	_, header, _ := strings.Cut(s.Check(s.ctx).Error(), "store this in it: ")
	must(t, s.bucket.Put(s.ctx, "roost.json", []byte(header)), s.Check(s.ctx))
}

func TestALostHeaderComesBackWithItsID(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.put(t, fileOf(t, noise(1, block)), archive.Base{})
	want, err := s.ID(s.ctx)
	header, getErr := s.bucket.Get(s.ctx, "roost.json", nil, block)
	must(t, err, getErr)
	for _, harm := range []string{"missing", "empty"} {
		s.harm(t, harm, "roost.json", "")
		for _, a := range []*archive.Archive{archive.Open(s.bucket, s.key, nil), s.Archive} {
			if id, err := a.ID(s.ctx); err != nil || id != want {
				t.Errorf("with the header %s, the id is %q, %v, want %q", harm, id, err, want)
			}
		}
		if got, err := s.bucket.Get(s.ctx, "roost.json", nil, block); err != nil || !bytes.Equal(got, header) {
			t.Errorf("the header came back as %s, %v", got, err)
		}
	}
}

func TestNamedObjects(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	must(t, s.PutNamed(s.ctx, "db/2", []byte("plain text")), s.PutNamed(s.ctx, "db/1", nil), s.PutNamed(s.ctx, "other", nil))
	if names, err := s.ListNamed(s.ctx, "db/"); err != nil || !slices.Equal(names, []string{"db/1", "db/2"}) {
		t.Errorf("listed %v, %v", names, err)
	}
	if got, err := s.GetNamed(s.ctx, "db/2"); err != nil || string(got) != "plain text" {
		t.Errorf("got %q, %v", got, err)
	}
	raw, err := s.bucket.Get(s.ctx, "named/db/2", nil, mib)
	must(t, err, s.bucket.Put(s.ctx, "named/db/1", raw), s.DeleteNamed(s.ctx, "db/2"))
	if bytes.Contains(raw, []byte("plain")) {
		t.Error("the object is not encrypted")
	}
	_, err = s.GetNamed(s.ctx, "db/1")
	wantDamage(t, err, "named/db/1")
	if _, err := s.GetNamed(s.ctx, "db/2"); !errors.Is(err, objects.ErrNotFound) {
		t.Errorf("after a delete: %v", err)
	}
}

func TestStreams(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	h := s.begin(t)
	defer h.Release()
	long := slices.Concat(noise(1, mib+5), make([]byte, region), noise(2, 100), make([]byte, mib), bytes.Repeat([]byte("text"), mib))
	for _, data := range [][]byte{nil, {0}, {1}, noise(3, mib), long} {
		ref, stats, err := h.PutStream(s.ctx, iotest.HalfReader(bytes.NewReader(data)))
		must(t, err)
		r, err := s.OpenStream(s.ctx, ref)
		must(t, err)
		got, err := io.ReadAll(r)
		if must(t, err, r.Close()); !bytes.Equal(got, data) || stats.Sent > mib+mib/10 {
			t.Errorf("%d bytes came back as %d, after %+v", len(data), len(got), stats)
		}
	}
	cut := io.MultiReader(bytes.NewReader(noise(4, 100)), iotest.ErrReader(io.ErrUnexpectedEOF))
	if ref, _, err := h.PutStream(s.ctx, cut); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a cut stream gives %q, %v", ref, err)
	}
}

func TestEqualDataIsSentOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	same := noise(1, mib)
	first, stats := s.put(t, fileOf(t, same, same, same, noise(2, mib)), archive.Base{})
	if stats.Sent > 2*mib+block {
		t.Errorf("the first put has %+v", stats)
	}
	s.collect(t, first.Ref)
	if again, stats := s.put(t, first.Path, archive.Base{}); again != first || stats.Sent != 0 {
		t.Errorf("the second put has %+v", stats)
	}
	// No block is shared here, so the bytes are compared.
	edited, stats := s.put(t, fileOf(t, same, same, []byte("x"), same[1:], noise(2, mib)), first)
	if s.wantWhole(t, edited, first); stats.Sent > 2*block {
		t.Errorf("a put of one other byte has %+v", stats)
	}
}

func TestAnOutageFailsAPutAndLosesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	path, h := fileOf(t, noise(1, 3*mib)), s.begin(t)
	defer h.Release()
	s.proxy.SetDown(true)
	if _, _, err := h.PutFile(s.ctx, path, archive.Base{}); fault.KindOf(err) != fault.Unavailable {
		t.Errorf("got %v", err)
	}
	s.proxy.SetDown(false)
	stored, _ := s.put(t, path, archive.Base{})
	s.wantWhole(t, stored, archive.Base{})
}

func wantDamage(t *testing.T, err error, object string) {
	t.Helper()
	if d, ok := errors.AsType[*archive.Damage](err); !ok || d.Object != object || fault.KindOf(err) != fault.Conflict || !strings.Contains(err.Error(), object) {
		t.Errorf("got %v, want damage to %s", err, object)
	}
}

func TestDamageIsNamedAndRepaired(t *testing.T) {
	t.Parallel()
	for _, harm := range []string{"missing", "flipped", "swapped", "empty"} {
		for _, isMap := range []bool{false, true} {
			t.Run(fmt.Sprint(harm, "/map=", isMap), func(t *testing.T) {
				s := newSite(t)
				first, _ := s.put(t, fileOf(t, noise(1, mib/2)), archive.Base{})
				longer := fileOf(t, noise(1, mib/2))
				must(t, os.Truncate(longer, mib))
				second, _ := s.put(t, longer, first)
				other, _ := s.put(t, fileOf(t, noise(2, block)), archive.Base{})
				refs := []archive.Ref{first.Ref, second.Ref, other.Ref}
				maps, data, err := s.Objects(s.ctx, first.Ref)
				must(t, err)
				victim, neighbour := data[0], maps[0]
				if isMap {
					victim, neighbour = neighbour, victim
				}
				s.harm(t, harm, victim, neighbour)

				report, err := archive.Open(s.bucket, s.key, nil).Verify(s.ctx, refs, harm == "flipped" || harm == "swapped")
				if must(t, err); len(report.Damage) != 1 || report.Damage[0].Object != victim || report.Damage[0].Missing != (harm == "missing") ||
					!slices.Equal(report.Damage[0].Refs, slices.Sorted(slices.Values(refs[:2]))) {
					t.Fatalf("the report is %+v", report)
				}
				dir := t.TempDir()
				_, err = archive.Open(s.bucket, s.key, nil).GetFile(s.ctx, first.Ref, filepath.Join(dir, "file"), archive.Base{})
				wantDamage(t, err, victim)
				if left, _ := os.ReadDir(dir); len(left) > 0 {
					t.Errorf("a failed get left %v", left)
				}

				_, err = s.Verify(s.ctx, refs, true)
				must(t, err)
				repaired, _ := s.put(t, second.Path, second)
				s.wantWhole(t, repaired, archive.Base{})
				if report, err = s.Verify(s.ctx, refs, true); err != nil || len(report.Damage) > 0 {
					t.Errorf("after a repair the older refs have %+v, %v", report, err)
				}
			})
		}
	}
}

func (s *site) harm(t *testing.T, how, victim, neighbour string) {
	t.Helper()
	content, err := s.bucket.Get(s.ctx, victim, nil, 2*mib)
	switch must(t, err); how {
	case "missing":
		must(t, s.bucket.Delete(s.ctx, victim))
		return
	case "flipped":
		content[len(content)/2] ^= 1
	case "swapped":
		content, err = s.bucket.Get(s.ctx, neighbour, nil, 2*mib)
	case "empty":
		content = nil
	}
	must(t, err, s.bucket.Put(s.ctx, victim, content))
}

func TestABaseWithADamagedMapIsPassedOver(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	first, _ := s.put(t, fileOf(t, noise(1, mib)), archive.Base{})
	maps, _, err := s.Objects(s.ctx, first.Ref)
	must(t, err)
	s.harm(t, "flipped", maps[0], "")
	second, _ := s.put(t, fileOf(t, noise(1, mib)), first)
	s.wantWhole(t, second, archive.Base{})
}
