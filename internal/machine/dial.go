package machine

import (
	"context"

	"github.com/roostvm/roost/internal/guest"
)

// Dial connects to one of the machine's TCP ports.
func (l *Lease) Dial(ctx context.Context, port int) (*guest.Conn, error) {
	return l.Guest().Dial(ctx, "", port)
}
