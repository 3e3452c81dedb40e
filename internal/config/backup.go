package config

import "github.com/spf13/pflag"

// Backup is the settings of backups.
type Backup struct {
	// ObjectStore is empty if there are none.
	ObjectStore string
}

func addBackupFlags(*pflag.FlagSet) {}

func backupOf(*pflag.FlagSet) (Backup, error) { return Backup{}, nil }
