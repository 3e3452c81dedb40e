package client

import (
	"context"
	"time"
)

// BackupStatus is how a machine stands with the server's object store.
type BackupStatus struct {
	// Taken is the instant of its last backup, or zero.
	Taken time.Time `json:"taken_at,omitzero"`
	// Changed is set if its disk, checkpoints or volumes may hold what the backup lacks.
	Changed bool `json:"changed"`
	// Recoverable is set once a backup of the server's database names this one.
	Recoverable bool `json:"recoverable"`
	// Offloaded is set while its disk is only in the store.
	Offloaded bool `json:"offloaded"`
	// Failure says why its backups fail, if they do.
	Failure string `json:"failure,omitempty"`
}

// BackUp waits for a backup of the machine, with its checkpoints and volumes. It does not
// wake the machine.
func (m *Machine) BackUp(ctx context.Context) (MachineInfo, error) { return m.move(ctx, "/backup") }

// Offload moves the machine and its checkpoints from the server's disk to the object store,
// until its next use. One that runs is hibernated first.
func (m *Machine) Offload(ctx context.Context) (MachineInfo, error) { return m.move(ctx, "/offload") }
