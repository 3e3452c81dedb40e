package backup

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/roostvm/roost/internal/store"
)

// unstarted reports whether no node has ever run on a database.
func unstarted(ctx context.Context, q *store.Queries) bool {
	started, err := q.CountStartedNodes(ctx)
	return err == nil && started == 0
}

// CheckTarget tells early if CopyDatabase is bound to fail.
func CheckTarget(ctx context.Context, address string) error {
	target, err := store.OpenTarget(ctx, address, func(q *store.Queries) bool { return unstarted(ctx, q) })
	if err != nil {
		return err
	}
	return target.Close()
}

// CopyDatabase copies a database that nothing writes to into an empty PostgreSQL, and compares
// the two. It replaces an earlier copy on which no node has started.
func CopyDatabase(ctx context.Context, from *store.Store, address string) (err error) {
	tokens, err := from.Read.ListTokens(ctx)
	if err != nil {
		return err
	}
	target, err := store.OpenTarget(ctx, address, func(q *store.Queries) bool {
		theirs, _ := q.ListTokens(ctx) // then none is ours
		return unstarted(ctx, q) && slices.ContainsFunc(theirs, func(t store.Token) bool {
			return slices.ContainsFunc(tokens, func(ours store.Token) bool { return ours.Hash == t.Hash })
		})
	})
	if err != nil {
		return err
	}
	err = piped(func(w io.Writer) error {
		dump := bufio.NewWriter(w)
		if err := from.View(ctx, func(q *store.Queries) error { return q.Dump(ctx, func(string) io.Writer { return dump }) }); err != nil {
			return err
		}
		return dump.Flush()
	}, func(dump io.Reader) error { return target.Load(ctx, dump) })
	if err := errors.Join(err, target.Close()); err != nil {
		return err
	}
	to, err := store.OpenPostgres(ctx, address, store.LocalNode)
	if err != nil {
		return err
	}
	want, wantErr := from.Digest(ctx)
	got, err := to.Digest(ctx)
	if err = errors.Join(wantErr, err, to.Close()); err == nil && got != want {
		err = errors.New("the copy differs from the original; see that nothing else writes to that database, and repeat this")
	}
	return err
}
