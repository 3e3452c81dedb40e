package vm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
)

// A kernel bundle is one file that QEMU uses in place. It begins with the
// kernel's ELF image, whose loader ignores what follows: a cpio archive of the
// modules needed to boot, an EROFS image of all modules, and a bundleIndex.

// bundleAlign suits a block device that begins in the middle of the file.
const bundleAlign = 4096

var bundleMagic = [16]byte([]byte("roost kernel v1\n"))

type extent struct{ Offset, Size int64 }

type bundleIndex struct {
	BootModules, Modules extent
	Magic                [16]byte
}

type bundle struct {
	file *os.File
	bundleIndex
}

func writeBundle(w io.Writer, kernel, bootModules, modules []byte) error {
	var extents [3]extent
	var offset int64
	for i, part := range [][]byte{kernel, bootModules, modules} {
		padding := make([]byte, -len(part)&(bundleAlign-1))
		size, err := io.Copy(w, io.MultiReader(bytes.NewReader(part), bytes.NewReader(padding)))
		if err != nil {
			return err
		}
		extents[i] = extent{offset, size}
		offset += size
	}
	return binary.Write(w, binary.LittleEndian, bundleIndex{extents[1], extents[2], bundleMagic})
}

// readBundle finds the parts of the bundle in file.
func readBundle(file *os.File) (bundle, error) {
	b := bundle{file: file}
	info, err := file.Stat()
	if err != nil {
		return b, err
	}
	size := int64(binary.Size(b.bundleIndex))
	err = binary.Read(io.NewSectionReader(file, max(info.Size()-size, 0), size), binary.LittleEndian, &b.bundleIndex)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return b, err
	}
	if b.Magic != bundleMagic {
		return b, fmt.Errorf("%s is not a whole kernel bundle; run: roost setup", file.Name())
	}
	return b, nil
}
