package driver

import "context"

// Resizer is an Instance whose processors and memory can change while it runs. A
// snapshot of one loads at any size that holds its memory.
type Resizer interface {
	// Resize moves the host's limits to those of spec.
	Resize(spec Spec) error
}

// DiskDevice is an Instance whose guest sees Spec.Disk as a device.
type DiskDevice interface {
	// GrowDisk tells the guest that the file is now size long. It may be repeated.
	GrowDisk(ctx context.Context, size int64) error
	// DiskWritten counts the bytes that the guest has written since Start.
	DiskWritten(ctx context.Context) (int64, error)
}
