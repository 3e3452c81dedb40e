//go:build !linux

package atomicfile

import "io/fs"

// CreateUnnamed is Create, since only Linux has files without a name.
func CreateUnnamed(path string, mode fs.FileMode) (*File, error) { return Create(path, mode) }
