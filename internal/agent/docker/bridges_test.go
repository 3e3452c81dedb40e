package docker

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
)

func writeStore(t *testing.T) string {
	t.Helper()
	store := filepath.Join(t.TempDir(), "local-kv.db")
	db, err := bbolt.Open(store, 0o600, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	err = db.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucket([]byte(networkBucket))
		for key, record := range map[string]string{
			bridgePrefix + "a/":              `{"BridgeName":"docker0","DefaultBridge":true,"BridgeIfaceCreator":1}`,
			bridgePrefix + "b/":              `{"BridgeName":"shop","BridgeIfaceCreator":1}`,
			bridgePrefix + "c/":              `{"BridgeName":"theirs","BridgeIfaceCreator":2}`,
			"docker/network/v1.0/network/a/": `{"BridgeName":"other"}`,
		} {
			err = errors.Join(err, bucket.Put([]byte(key), []byte("revision"+record)))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func TestOnlyTheDefaultBridgeIsForgotten(t *testing.T) {
	store := writeStore(t)
	for _, want := range [][]string{{"docker0", "shop"}, {"shop"}} {
		if got, err := forgetDefaultBridge(store); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	}
}

func TestADamagedStoreIsAnError(t *testing.T) {
	for _, pages := range []int{1, 4} { // the second has both its headers, which lead past its end
		store := writeStore(t)
		if err := os.Truncate(store, int64(pages*os.Getpagesize())); err != nil {
			t.Fatal(err)
		}
		if _, err := forgetDefaultBridge(store); err == nil || !strings.Contains(err.Error(), store) {
			t.Errorf("cut to %d pages: got %v", pages, err)
		}
	}
}
