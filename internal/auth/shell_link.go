package auth

import (
	"context"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

const (
	// DefaultShellTime is how long a shell link lasts unless its maker says.
	DefaultShellTime = time.Hour
	maxShellTime     = 7 * 24 * time.Hour
)

// ShareShell gives whoever has the secret shells in a machine, for a time. They run as
// by, so the link ends with by's token, even if that is the admin token.
func (gs *Grants) ShareShell(ctx context.Context, by Principal, machineID string, until time.Time) (link *Grant, secret string, err error) {
	if lifetime := time.Until(until).Round(time.Second); lifetime < time.Second || lifetime > maxShellTime {
		return nil, "", fault.New(fault.Invalid, "a shell link lasts from a second to a week (%dh), not %s; for longer, add a member or an SSH key", maxShellTime/time.Hour, lifetime)
	}
	if _, err := gs.tokens.Current(by); err != nil {
		return nil, "", err
	}
	if err := gs.changing.Lock(ctx); err != nil {
		return nil, "", err
	}
	defer gs.changing.Unlock()
	if len(gs.ShellLinks(machineID)) >= maxShares {
		return nil, "", fault.New(fault.Conflict, "the machine has %d shell links, which is the most; revoke one first", maxShares)
	}
	return gs.issueLocked(ctx, store.URLGrant{Kind: string(Shell), Token: orNull(by.hash)}, Scope{Org: by.Org, MachineID: machineID}, until)
}

// ShellLinks returns a machine's shell links that are in force, oldest first.
func (gs *Grants) ShellLinks(machineID string) []*Grant { return gs.ofMachine(Shell, machineID) }
