package machine

import (
	"context"
	"io"
	"time"
)

// An upload looks at the free space after so many bytes, or so much time. The time bounds
// what many at once can write unseen.
const (
	uploadCheckBytes    = 32 << 20
	uploadCheckInterval = 250 * time.Millisecond
)

// NeedVolumeRoom refuses more data for an organization's volumes if the pool is short of space,
// or the organization is at its disk limit.
func (mg *Manager) NeedVolumeRoom(ctx context.Context, org string) error {
	const verb = "write to a volume"
	if err := mg.needSpace(ctx, verb, lowSpace); err != nil {
		return err
	}
	return mg.needDisk(ctx, org, verb)
}

// WhileVolumeRoom returns a reader of r that fails when NeedVolumeRoom does. Nothing else
// holds back a helper's writes.
func (mg *Manager) WhileVolumeRoom(ctx context.Context, org string, r io.Reader) io.Reader {
	return &checkedReader{r: r, check: func() error { return mg.NeedVolumeRoom(ctx, org) }}
}

type checkedReader struct {
	r     io.Reader
	check func() error
	// The next check comes when no bytes are left, or at a time.
	left int
	next time.Time
}

func (c *checkedReader) Read(p []byte) (int, error) {
	if c.left <= 0 || time.Now().After(c.next) {
		if err := c.check(); err != nil {
			return 0, err
		}
		c.left, c.next = uploadCheckBytes, time.Now().Add(uploadCheckInterval)
	}
	n, err := c.r.Read(p)
	c.left -= n
	return n, err
}
