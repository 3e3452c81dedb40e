package views

import (
	"errors"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

// hostPatience is how long a read waits for a server that is away.
const hostPatience = 30 * time.Second

// ErrRefused is the host's answer to a read of a disk that it no longer lends.
var ErrRefused = errors.New("the host refused the read")

// Lender passes reads of the host's disks to whichever call is lending them. Calls
// end with the link, and mounts outlive it.
type Lender struct{ reads chan *read }

// NewLender returns a Lender that no call serves yet.
func NewLender() *Lender { return &Lender{reads: make(chan *read)} }

type read struct {
	wire.DiskRead
	into []byte
	done chan error
}

// Serve has fetch fill each read, until it fails with anything but ErrRefused or
// ended is closed.
func (l *Lender) Serve(ended <-chan struct{}, fetch func(wire.DiskRead, []byte) error) {
	for {
		select {
		case <-ended:
			return
		case r := <-l.reads:
			err := fetch(r.DiskRead, r.into)
			r.done <- err
			if err != nil && !errors.Is(err, ErrRefused) {
				return
			}
		}
	}
}

func (l *Lender) readAt(key string, p []byte, offset int64) error {
	for len(p) > 0 {
		n := min(len(p), wire.MaxData)
		r := &read{wire.DiskRead{Key: key, Offset: offset, Length: n}, p[:n], make(chan error, 1)}
		select {
		case l.reads <- r:
		case <-time.After(hostPatience):
			return errors.New("the host is away")
		}
		if err := <-r.done; err == nil {
			p, offset = p[n:], offset+int64(n)
		} else if errors.Is(err, ErrRefused) {
			return err
		}
	}
	return nil
}
