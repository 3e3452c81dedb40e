package config

import (
	"fmt"
	"strings"

	"github.com/docker/go-units"
)

// The bounds of a size. The lower one catches a number whose unit was forgotten.
const (
	minSize = 1 << 20
	maxSize = 1 << 50
)

func parseSize(text string) (int64, error) {
	size, err := units.RAMInBytes(strings.Join(strings.Fields(text), ""))
	if err != nil || size < minSize || size > maxSize {
		return 0, fmt.Errorf("%q is not a size of 1M or more; write it like 512M, 20G or 1.5GiB", text)
	}
	return size, nil
}
