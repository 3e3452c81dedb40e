package docker

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/vishvananda/netlink"
	"go.etcd.io/bbolt"
)

// Where the daemon records its bridges, below its data directory.
const (
	networkStore  = "/network/files/local-kv.db"
	networkBucket = "libnetwork"
	bridgePrefix  = "docker/network/v1.0/bridge/"
)

// bridgeRecord is the part of such a record that matters here.
type bridgeRecord struct {
	BridgeName         string
	DefaultBridge      bool
	BridgeIfaceCreator int
}

// madeByUser is the BridgeIfaceCreator of a bridge that the daemon found in place.
const madeByUser = 2

// forgetDefaultBridge deletes the record of the default bridge, and returns the names
// of all that the daemon has made.
//
// gVisor does not tell an interface's kind, so the daemon refuses every bridge that
// exists already. It would make the default one from its record, drop the network to
// define it anew, and then refuse its own work: no start but the first would succeed.
func forgetDefaultBridge(store string) (bridges []string, err error) {
	if info, err := os.Stat(store); err != nil || !info.Mode().IsRegular() {
		return nil, nil //nolint:nilerr // the daemon makes one, or says why it cannot
	}
	// The file is mapped and may be damaged, which must not end PID 1.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		if err != nil {
			err = fmt.Errorf("%s: %w; deleting it costs only Docker's networks", store, err)
		}
	}()
	db, err := bbolt.Open(store, 0o644, &bbolt.Options{Timeout: time.Second})
	if err != nil {
		return nil, err
	}
	defer db.Close()
	err = db.Update(func(tx *bbolt.Tx) (err error) {
		bucket := tx.Bucket([]byte(networkBucket))
		if bucket == nil {
			return nil
		}
		var stale [][]byte
		cursor := bucket.Cursor()
		for key, value := cursor.Seek([]byte(bridgePrefix)); bytes.HasPrefix(key, []byte(bridgePrefix)); key, value = cursor.Next() {
			const revisionBytes = 8 // precede the JSON
			var record bridgeRecord
			if json.Unmarshal(value[min(revisionBytes, len(value)):], &record) != nil {
				continue
			}
			if record.BridgeIfaceCreator != madeByUser {
				bridges = append(bridges, record.BridgeName)
			}
			if record.DefaultBridge {
				stale = append(stale, bytes.Clone(key))
			}
		}
		for _, key := range stale {
			err = errors.Join(err, bucket.Delete(key))
		}
		return err
	})
	return bridges, err
}

// removeBridges counts one that is not there as removed.
func removeBridges(names []string) error {
	for _, name := range names {
		link, err := netlink.LinkByName(name)
		if err == nil {
			err = netlink.LinkDel(link)
		}
		if _, gone := errors.AsType[netlink.LinkNotFoundError](err); err != nil && !gone {
			return fmt.Errorf("remove %s: %w", name, err)
		}
	}
	return nil
}
