package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

// deleteEach stops at the first failure, and says what had gone by then.
func deleteEach(cmd *cobra.Command, names []string, remove func(context.Context, string) error) error {
	for i, name := range names {
		if err := remove(cmd.Context(), name); err != nil {
			if i > 0 {
				notef(cmd, "Deleted %s.", strings.Join(names[:i], ", "))
			}
			return err
		}
	}
	return done(cmd, struct {
		Deleted []string `json:"deleted"`
	}{names}, "Deleted %s.", strings.Join(names, ", "))
}

// revokeLinks revokes the link whose id is which, or for "all" each that list gives.
// none is the sentence for an empty list.
func revokeLinks[Link any](cmd *cobra.Command, which, none string,
	list func(context.Context) ([]Link, error), idOf func(Link) string, revoke func(context.Context, string) error,
) error {
	ids := []string{which}
	if which == "all" {
		links, err := list(cmd.Context())
		if err != nil {
			return err
		}
		ids = ids[:0]
		for _, link := range links {
			ids = append(ids, idOf(link))
		}
	}
	for _, id := range ids {
		// One of all may expire meanwhile.
		if err := revoke(cmd.Context(), id); err != nil && (id == which || !errors.Is(err, client.ErrNotFound)) {
			return err
		}
	}
	result := struct {
		Revoked []string `json:"revoked"`
	}{ids}
	if len(ids) == 0 {
		return done(cmd, result, "%s", none)
	}
	return done(cmd, result, "Revoked %s.", strings.Join(ids, ", "))
}
