package archive_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/store"
)

// gate stops whoever passes it, as a SIGSTOP would, until it is opened.
type gate struct {
	reached, opened chan struct{}
	reach, open     func()
}

func newGate(t *testing.T) *gate {
	g := &gate{reached: make(chan struct{}), opened: make(chan struct{})}
	g.reach, g.open = sync.OnceFunc(func() { close(g.reached) }), sync.OnceFunc(func() { close(g.opened) })
	t.Cleanup(g.open)
	return g
}

func (g *gate) pass() {
	g.reach()
	<-g.opened
}

// collectUntil starts a collection, and returns once that is at the gate. finish lets it go on.
func (s *site) collectUntil(t *testing.T, g *gate, roots func(context.Context) ([]archive.Ref, error)) (finish func() error) {
	t.Helper()
	done := make(chan error, 1)
	go func() {
		_, err := s.Collect(s.ctx, roots)
		done <- err
	}()
	select {
	case <-g.reached:
	case err := <-done:
		t.Fatalf("the collection ended early: %v", err)
	}
	return func() error {
		g.open()
		return <-done
	}
}

func (s *site) pauseAtRoots(t *testing.T) (finish func() error) {
	g := newGate(t)
	return s.collectUntil(t, g, func(context.Context) ([]archive.Ref, error) { g.pass(); return nil, nil })
}

func (s *site) pauseAtRequest(t *testing.T, at func(*http.Request) bool) (finish func() error) {
	g := newGate(t)
	s.proxy.SetHook(func(r *http.Request) {
		if at(r) {
			g.pass()
		}
	})
	return s.collectUntil(t, g, rootsOf())
}

func (s *site) pauseAtDeletes(t *testing.T) (finish func() error) {
	return s.pauseAtRequest(t, func(r *http.Request) bool { return r.Method == http.MethodDelete })
}

func isList(r *http.Request) bool { return r.URL.Query().Has("list-type") }

// otherNode has the same archive, and does not go through the proxy.
func (s *site) otherNode() *site {
	other := *s
	other.Archive = archive.Open(s.bucket, s.key, s.db)
	return &other
}

func TestCollectionDeletesOnlyGarbage(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	old, _ := s.put(t, fileOf(t, noise(1, mib), noise(2, mib)), archive.Base{})
	kept, _ := s.put(t, fileOf(t, noise(1, mib), noise(3, mib)), old)
	must(t, s.bucket.Put(s.ctx, "chunks/notes.txt", []byte("not a chunk")))
	if c := s.collect(t, kept.Ref); c.Deleted != 3 || c.Kept != 4 || c.DeletedBytes < mib || len(s.list(t, "chunks/")) != 5 {
		t.Errorf("collected %+v, which left %v", c, s.list(t, "chunks/"))
	}
	s.wantWhole(t, kept, archive.Base{})
	again, _ := s.put(t, old.Path, old)
	s.wantWhole(t, again, archive.Base{})
}

func TestAnUnreadableMapStopsTheCollection(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	garbage, _ := s.put(t, fileOf(t, noise(1, block)), archive.Base{})
	root, _ := s.put(t, fileOf(t, noise(2, block)), archive.Base{})
	pages, _, err := s.Objects(s.ctx, root.Ref)
	must(t, err)
	s.harm(t, "flipped", pages[0], "")
	before := s.list(t, "")
	_, err = s.Collect(s.ctx, rootsOf(root.Ref))
	wantDamage(t, err, pages[0])
	if after := s.list(t, ""); !slices.Equal(before, after) {
		t.Errorf("the bucket went from %v to %v", before, after)
	}
	if _, stats := s.put(t, garbage.Path, archive.Base{}); stats.Sent != 0 {
		t.Errorf("afterwards a put of what is there took %+v", stats)
	}
}

func TestCollectionWaitsForOlderHolds(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	h := s.begin(t)
	ctx, cancel := context.WithTimeout(s.ctx, 300*time.Millisecond)
	defer cancel()
	_, err := s.Collect(ctx, func(context.Context) ([]archive.Ref, error) {
		t.Error("the roots were read before the hold's were recorded")
		return nil, nil
	})
	if err == nil {
		t.Error("the collection did not wait")
	}
	must(t, s.confirm(h))
	h.Release()
	s.collect(t)
}

func TestAStalledHoldCannotPublish(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	path, h := fileOf(t, noise(1, block)), s.begin(t)
	defer h.Release()
	_, _, err := h.PutFile(s.ctx, path, archive.Base{})
	must(t, err)
	impatient := s.otherNode()
	impatient.SetHoldLife(0)
	if c := impatient.collect(t); c.Deleted != 3 {
		t.Errorf("collected %+v", c)
	}
	_, _, err = h.PutFile(s.ctx, path, archive.Base{})
	if !errors.Is(err, archive.ErrHoldLost) || !errors.Is(s.confirm(h), archive.ErrHoldLost) {
		t.Errorf("the hold went on: %v", err)
	}
	// It has just sent its chunks again, under names that a late delete could hit.
	if _, stats := s.put(t, path, archive.Base{}); stats.Sent < block {
		t.Errorf("its chunks were reused: %+v", stats)
	}
}

func TestPutsBesideAPausedCollection(t *testing.T) {
	t.Parallel()
	for where, pause := range map[string]func(*site, *testing.T) func() error{"roots": (*site).pauseAtRoots, "deletes": (*site).pauseAtDeletes} {
		for _, based := range []bool{false, true} {
			for _, overtaken := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s/based=%t/overtaken=%t", where, based, overtaken), func(t *testing.T) {
					s := newSite(t)
					old, _ := s.put(t, fileOf(t, noise(1, 2*block)), archive.Base{})
					finish, other := pause(s, t), s.otherNode()
					if overtaken && where == "roots" {
						other.collect(t, old.Ref)
					} else if overtaken {
						other.collect(t)
					}
					var since archive.Base
					if based {
						since = old
					}
					again, _ := other.put(t, old.Path, since)
					if err := finish(); (err != nil) != (overtaken && where == "roots") {
						t.Errorf("the paused collection ended with %v", err)
					}
					s.wantWhole(t, again, archive.Base{})
				})
			}
		}
	}
}

func TestAnOvertakenCollectionSparesAChunkThatCameLate(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	old, _ := s.put(t, fileOf(t, noise(1, block)), archive.Base{})
	_, data, err := s.Objects(s.ctx, old.Ref)
	must(t, err)
	late, err := s.bucket.Get(s.ctx, data[0], nil, mib)
	must(t, err)
	finish, other := s.pauseAtRequest(t, isList), s.otherNode()
	other.collect(t)
	must(t, s.bucket.Put(s.ctx, data[0], late)) // as a request would that its sender has long given up
	again, _ := other.put(t, old.Path, archive.Base{})
	if finish() == nil {
		t.Error("the paused collection went on")
	}
	s.wantWhole(t, again, archive.Base{})
}

func TestACollectionThatCannotListLeavesChunksReusable(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	garbage, _ := s.put(t, fileOf(t, noise(1, block)), archive.Base{})
	finish := s.pauseAtRequest(t, isList)
	if s.proxy.SetDown(true); finish() == nil {
		t.Error("the collection did without the store")
	}
	if _, stats := s.otherNode().put(t, garbage.Path, archive.Base{}); stats.Sent != 0 {
		t.Errorf("afterwards a put of what is there took %+v", stats)
	}
}

func TestCollectionsAmongPuts(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	collectAmongPuts(t, []*site{s, s.otherNode(), s.otherNode()}, 8)
}

// collectAmongPuts has each node store the same few contents in turn, so that garbage is
// forever wanted again, while two of them collect.
func collectAmongPuts(t *testing.T, nodes []*site, rounds int) {
	var paths []string
	for i := range 5 {
		paths = append(paths, fileOf(t, noise(i%2, mib/4), make([]byte, mib), noise(i, block)))
	}
	var mu sync.Mutex
	recorded := map[int]archive.Ref{}
	roots := func(context.Context) ([]archive.Ref, error) {
		mu.Lock()
		defer mu.Unlock()
		return slices.Collect(maps.Values(recorded)), nil
	}
	var putters, collectors sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	for _, s := range nodes[:2] {
		collectors.Go(func() {
			for ctx.Err() == nil {
				_, _ = s.Collect(s.ctx, roots) // the other may overtake it
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
	for n, s := range nodes {
		putters.Go(func() {
			bases := make([]archive.Base, 3) // of which two are no longer recorded
			for round := range rounds {
				h, err := s.Begin(s.ctx)
				if err != nil {
					t.Error(err)
					return
				}
				next := archive.Base{Path: paths[(n+round)%len(paths)]}
				if next.Ref, _, err = h.PutFile(s.ctx, next.Path, bases[round/2%3]); err == nil {
					err = s.db.Write(s.ctx, func(q *store.Queries) error {
						mu.Lock()
						defer mu.Unlock()
						recorded[n], bases[round%3] = next.Ref, next
						return h.Confirm(s.ctx, q)
					})
				}
				h.Release()
				if report, verifyErr := s.Verify(s.ctx, []archive.Ref{next.Ref}, true); err != nil || verifyErr != nil || len(report.Damage) > 0 {
					t.Errorf("round %d: %v, %v, %+v", round, err, verifyErr, report)
					return
				}
			}
		})
	}
	putters.Wait()
	stop()
	collectors.Wait()
	refs, _ := roots(ctx)
	c := nodes[0].collect(t, refs...)
	if report, err := nodes[0].Verify(t.Context(), refs, true); err != nil || len(report.Damage) > 0 || report.Chunks != c.Kept || report.Bytes != c.KeptBytes {
		t.Errorf("in the end %d chunks are kept for %+v, %v", c.Kept, report, err)
	}
}
