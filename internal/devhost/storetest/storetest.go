// Package storetest gives a test the stores of a cluster's nodes, with no server around them.
package storetest

import (
	"errors"
	"path"
	"testing"

	"github.com/roostvm/roost/internal/devhost/postgres"
	"github.com/roostvm/roost/internal/store"
)

// Pair returns the stores of the nodes a and b, on a PostgreSQL that ends with the test.
func Pair(t testing.TB) (a, b *store.Store) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	server, err := postgres.Start(postgres.Options{})
	must(err)
	t.Cleanup(func() { must(server.Close()) })
	address, err := server.NewDatabase()
	must(err)
	a, err = store.OpenPostgres(t.Context(), address, "a")
	must(err)
	b, err = store.OpenPostgres(t.Context(), address, "b")
	must(err)
	t.Cleanup(func() { must(errors.Join(a.Close(), b.Close())) })
	must(server.Exec(path.Base(address), "INSERT INTO nodes (name) VALUES ('a'), ('b')"))
	return a, b
}
