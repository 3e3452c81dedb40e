package server

import (
	"context"
	"fmt"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/frontend/console"
	"github.com/roostvm/roost/internal/shelllink"
)

// openEntry returns the ways in to the console, and tells machines where it is. Close its Shells.
func openEntry(ctx context.Context, n *node, u *urls) (console.EntryConfig, error) {
	shells, err := shelllink.Open(ctx, shelllink.Config{Machines: n.machines, Grants: u.Grants, Store: n.store, Log: u.Log})
	if err != nil {
		return console.EntryConfig{}, fmt.Errorf("read the shells of shell links: %w", err)
	}
	n.connectors.SetConsole(u.Site.OwnURL() + auth.ConsolePath)
	return console.EntryConfig{Login: u.SignIn.Service, Shells: shells, Cookies: u.Ingress, Site: u.Site}, nil
}
