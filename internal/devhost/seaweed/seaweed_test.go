//go:build slow

package seaweed_test

import (
	"crypto/rand"
	"errors"
	"slices"
	"testing"

	"github.com/roostvm/roost/internal/devhost/seaweed"
	"github.com/roostvm/roost/internal/objects"
	"github.com/roostvm/roost/internal/testnet"
)

func TestSlowObjectsOutliveACrashInANamespace(t *testing.T) {
	must := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	server, err := seaweed.Start(seaweed.Options{Namespace: testnet.New(t).Namespace()})
	must(err)
	defer func() { must(server.Close()) }()
	proxy, err := server.NewProxy(nil)
	must(err)
	defer proxy.Close()
	bucket, err := objects.Open(proxy.URL(server.NewURL()))
	must(err)
	data := make([]byte, 1<<20)
	rand.Read(data)
	must(bucket.Put(t.Context(), "before", data))
	server.Crash()
	if bucket.Put(t.Context(), "between", data) == nil {
		t.Error("a put succeeded without a server")
	}
	must(server.Resume(), bucket.Put(t.Context(), "after", data))
	for _, name := range []string{"before", "after"} {
		if got, err := bucket.Get(t.Context(), name, nil, 1<<20); err != nil || !slices.Equal(got, data) {
			t.Errorf("%s has %d bytes, %v", name, len(got), err)
		}
	}
	if counts := proxy.Counts(); counts.Sent < 2<<20 || counts.Received < 2<<20 || counts.Requests < 5 {
		t.Errorf("the proxy counted %+v", counts)
	}
}
