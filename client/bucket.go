package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// RecoveryPoint is a backup of the server's database, with all that it names.
type RecoveryPoint struct {
	Name  string    `json:"name"`
	Taken time.Time `json:"taken_at"`
}

// MachineBackup is how one machine of any organization stands with the object store.
type MachineBackup struct {
	Org  string `json:"org"`
	Name string `json:"name"`
	BackupStatus
}

// Backups is how a server's backups stand.
type Backups struct {
	// ObjectStore is the bucket's URL, without credentials.
	ObjectStore string `json:"object_store"`
	// Failure says why the database is not being backed up, or the store cannot be used.
	Failure string `json:"failure,omitempty"`
	// RecoveryPoints has the oldest first.
	RecoveryPoints []RecoveryPoint `json:"recovery_points"`
	Collected      time.Time       `json:"collected_at,omitzero"`
	Machines       int             `json:"machines"`
	// Behind are the machines of which a recovery might not get everything.
	Behind []MachineBackup `json:"behind"`
	// Oldest is the machine whose backup is, if any has one.
	Oldest *MachineBackup `json:"oldest,omitempty"`
}

// Backups describes all of the server's. Only its operator may ask.
func (c *Client) Backups(ctx context.Context) (Backups, error) {
	return fetch[Backups](ctx, c, request{method: http.MethodGet, path: "/v1/backups"})
}

// BackupOwner is something that needs an object of the bucket.
type BackupOwner struct {
	// Kind is machine, checkpoint, volume or image.
	Kind string `json:"kind"`
	Org  string `json:"org"`
	// Name is the machine's, for a checkpoint too.
	Name       string `json:"name"`
	Checkpoint string `json:"checkpoint,omitempty"`
}

// BackupDamage is an object that is corrupt, or else missing.
type BackupDamage struct {
	Object   string        `json:"object"`
	Missing  bool          `json:"missing"`
	NeededBy []BackupOwner `json:"needed_by,omitempty"`
	// RecoveryPoints names those that need it.
	RecoveryPoints []string `json:"recovery_points,omitempty"`
}

// Verification is the result of [Client.VerifyBackups].
type Verification struct {
	// Chunks is how many are needed, and Bytes their size in the bucket.
	Chunks         int            `json:"chunks"`
	Bytes          int64          `json:"bytes"`
	RecoveryPoints int            `json:"recovery_points"`
	Damage         []BackupDamage `json:"damage"`
}

// VerifyOptions are the choices of [Client.VerifyBackups].
type VerifyOptions struct {
	// Deep reads every chunk, and so finds those that are corrupt too.
	Deep bool
}

// VerifyBackups checks that the bucket has all that is needed. Damage is not an error, and
// the server sends again whatever of it a host still has.
func (c *Client) VerifyBackups(ctx context.Context, options VerifyOptions) (Verification, error) {
	return resultOf[Verification](ctx, c, "/v1/backups/verify", url.Values{"deep": {strconv.FormatBool(options.Deep)}})
}

// Collection is the result of [Client.CollectBackups]. It counts chunks, with their size in the bucket.
type Collection struct {
	Deleted        int   `json:"deleted"`
	DeletedBytes   int64 `json:"deleted_bytes"`
	Kept           int   `json:"kept"`
	KeptBytes      int64 `json:"kept_bytes"`
	RecoveryPoints int   `json:"recovery_points"`
}

// CollectOptions are the choices of [Client.CollectBackups].
type CollectOptions struct {
	// OnlyLatest first deletes the older recovery points, which may hold what has been destroyed.
	OnlyLatest bool
}

// CollectBackups deletes the chunks that nothing needs.
func (c *Client) CollectBackups(ctx context.Context, options CollectOptions) (Collection, error) {
	return resultOf[Collection](ctx, c, "/v1/backups/collect", url.Values{"only_latest": {strconv.FormatBool(options.OnlyLatest)}})
}

func resultOf[T any](ctx context.Context, c *Client, path string, query url.Values) (T, error) {
	last, err := complete[struct{ Result T }](ctx, c, request{method: http.MethodPost, path: path, query: query})
	return last.Result, err
}
