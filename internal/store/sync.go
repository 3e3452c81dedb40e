package store

import "os"

// Sync makes the transactions of WriteQuickly so far survive a power cut. Unlike
// Write, it holds up no other writer while it waits for the disk.
func (s *Store) Sync() error {
	// They are in the log, or SQLite has synced them as it moved them out. It keeps no
	// lock on this file, which closing a descriptor would drop.
	log, err := os.Open(s.path + "-wal")
	if err != nil {
		return err
	}
	defer log.Close()
	return log.Sync()
}
