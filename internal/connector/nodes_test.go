package connector

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/roostvm/roost/internal/devhost/storetest"
	"github.com/roostvm/roost/internal/fault"
)

func TestTwoNodes(t *testing.T) {
	t.Parallel()
	ctx, r := t.Context(), newRig(t, false)
	first, second := storetest.Pair(t)
	here, there := r.cfg, r.cfg
	here.Store, there.Store = first, second
	var other *Service
	var opening sync.WaitGroup
	var err error
	opening.Go(func() { other, err = Open(ctx, there) })
	r.open(here)
	opening.Wait()
	r.must(err)
	defer func() { r.must(errors.Join(other.Close(), r.Close())) }()
	if !bytes.Equal(r.Authority(), other.Authority()) {
		t.Error("each node has made an authority")
	}
	self, told := *r.self.Load(), make(chan bool, 10)
	other.OnChange(func(_ string, affected func(Machine) bool) { told <- affected(self) })

	p := r.addOAuth("refresh-token-0")
	if r.must(second.CatchUp(ctx)); !<-told {
		t.Error("the other node's machine is not told of its connector")
	}
	var asking sync.WaitGroup
	for _, s := range slices.Repeat([]*Service{r.Service, other}, 5) {
		asking.Go(func() {
			if got, err := s.credential(ctx, s.entries(org)[0]); got != "access-token-1" {
				t.Errorf("the credential is %q, %v", got, err)
			}
		})
	}
	asking.Wait()
	if _, asked := p.counts(); asked != 1 || len(told) > 0 {
		t.Errorf("the provider was asked %d times, and machines told %d times", asked, len(told))
	}

	wantCut := func(what string, exists func() error, remove func() error) {
		t.Helper()
		cut := make(chan struct{}, 10)
		release, ok := other.hold(&use{org: org, allowed: func() bool { return exists() == nil }, cut: func() { cut <- struct{}{} }})
		defer release()
		if r.must(errors.Join(remove(), second.CatchUp(ctx))); !ok || len(cut) == 0 {
			t.Errorf("%s: its request was allowed: %v, and cut %d times", what, ok, len(cut))
		}
	}
	wantCut("a connector", func() error { _, err := other.Get(org, "c"); return err }, func() error { _, err := r.Delete(ctx, org, "c"); return err })

	_, err = r.CreateSecret(ctx, org, "s", "one", nil)
	r.must(err)
	if _, err := other.CreateSecret(ctx, org, "s", "other", nil); fault.KindOf(err) != fault.Conflict {
		t.Errorf("a name that the other node has taken gives %v", err)
	}
	_, err = r.UpdateSecret(ctx, org, "s", "two", nil)
	r.must(errors.Join(err, second.CatchUp(ctx)))
	if got, err := other.valueOf(other.secretsOf(org)[0]); got != "two" {
		t.Errorf("the secret is %q, %v", got, err)
	}
	wantCut("a secret", func() error { _, err := other.GetSecret(org, "s"); return err }, func() error { _, err := r.DeleteSecret(ctx, org, "s"); return err })
}
