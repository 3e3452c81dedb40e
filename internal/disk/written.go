package disk

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/roostvm/roost/internal/overlay"
)

// Written counts the bytes that have reached the disk's file since it was mounted.
func (o Overlay) Written() (int64, error) {
	device, err := overlay.DeviceOf(o.disk())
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
