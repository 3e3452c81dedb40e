package cron

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// stampPath holds the time of the latest run, so that none is repeated after a crash.
const stampPath = "/var/lib/roost/cron-last-run"

func readStamp(root string) time.Time {
	text, _, _ := readFile(root + stampPath)
	stamp, _ := time.Parse(time.RFC3339, strings.TrimSpace(text)) // zero, if nothing has run
	return stamp
}

// writeStamp overwrites the file in place, which a full disk still allows.
func writeStamp(root string, now time.Time) error {
	if err := os.MkdirAll(filepath.Dir(root+stampPath), 0o755); err != nil {
		return err
	}
	f, err := os.OpenFile(root+stampPath, os.O_WRONLY|os.O_CREATE|syscall.O_NONBLOCK, 0o644)
	if err != nil {
		return err
	}
	_, err = f.WriteString(now.UTC().Format(time.RFC3339) + "\n")
	return errors.Join(err, f.Sync(), f.Close())
}
