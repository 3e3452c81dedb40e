package config

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/roostvm/roost/internal/objects/location"
)

// Backup is the settings of backups.
type Backup struct {
	// ObjectStore is empty if there are none. It may hold a secret.
	ObjectStore string
	// Zero means never.
	Interval, OffloadAfter time.Duration
}

func addBackupFlags(flags *pflag.FlagSet) {
	flags.Var(newValue("url", "", uncheckedSecret), "object-store", "S3 bucket for backups, as s3://BUCKET/PREFIX or https://HOST/BUCKET/PREFIX")
	flags.Var(newValue("duration", "15m", parseDuration), "backup-interval", "time between backups of a machine that keeps running; 0 for never")
	flags.Var(newValue("duration", "0", parseDuration), "offload-after", "idle time before a hibernated or stopped machine leaves the local disk; 0 for never")
}

func backupOf(all *pflag.FlagSet) (Backup, error) {
	b := Backup{
		ObjectStore: parsed[string](all, "object-store"),
		Interval:    parsed[time.Duration](all, "backup-interval"), OffloadAfter: parsed[time.Duration](all, "offload-after"),
	}
	if b.Interval > 0 && b.Interval < time.Second {
		return b, errors.New("--backup-interval must be at least 1s, or 0 for never")
	}
	if b.ObjectStore != "" {
		if _, err := location.Parse(b.ObjectStore); err != nil {
			return b, fmt.Errorf("--object-store: %w", err)
		}
	}
	return b, nil
}
