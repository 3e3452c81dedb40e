package disk

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/roostvm/roost/internal/overlay"
)

// Written counts the bytes that have reached the disk's file since it was mounted.
func (o Overlay) Written() (int64, error) { return writtenTo(o.disk()) }

// WrittenWith is Written with the volumes' bytes. What is not mounted counts as none.
func (o Overlay) WrittenWith(v Volumes) (total int64) {
	count := func(target string) error {
		if mounted(target) {
			written, _ := writtenTo(target) // a volume that is only read has none
			total += written
		}
		return nil
	}
	_ = errors.Join(count(o.disk()), v.each(count)) // a list that fails leaves what was found
	return total
}

func writtenTo(mount string) (int64, error) {
	device, err := overlay.DeviceOf(mount)
	if err != nil {
		return 0, err
	}
	text, err := os.ReadFile("/sys/fs/ext4/" + device + "/session_write_kbytes")
	if err != nil {
		return 0, err
	}
	kib, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	if err == nil && kib == 0 {
		err = errors.New("the host keeps no statistics of " + device) // mounting itself writes
	}
	return kib << 10, err
}
