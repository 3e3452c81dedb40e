package vm

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// writeCPIO writes one entry in the "newc" format. The kernel takes any run of
// such entries as an initramfs, skips zeros between them and needs no trailer.
func writeCPIO(w io.Writer, name string, mode uint32, data []byte) error {
	// The fields: inode, mode, owner, group, links, time, size, two device
	// numbers of two halves each, the length of the name, and a checksum.
	header := []byte("070701")
	for _, field := range []int{0, int(mode), 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0} {
		header = fmt.Appendf(header, "%08x", field)
	}
	header = append(header, name+"\x00"...)
	for _, part := range [][]byte{header, make([]byte, -len(header)&3), data, make([]byte, -len(data)&3)} {
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return nil
}

// newInitramfs joins the agent and the bundle's boot modules. The file is in
// memory, so that a machine boots on a full host.
func newInitramfs(agent string, b bundle) (*os.File, error) {
	program, err := os.ReadFile(agent)
	if err != nil {
		return nil, err
	}
	fd, err := unix.MemfdCreate("initramfs", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("make the initramfs: %w", err)
	}
	file := os.NewFile(uintptr(fd), "initramfs")
	_, err = io.Copy(file, io.NewSectionReader(b.file, b.BootModules.Offset, b.BootModules.Size))
	if err = errors.Join(err, writeCPIO(file, "init", unix.S_IFREG|0o755, program)); err != nil {
		file.Close()
		return nil, fmt.Errorf("write the initramfs: %w", err)
	}
	return file, nil
}

// releaseInitramfs frees the memory of a file that QEMU keeps mapped for life.
func releaseInitramfs(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, info.Size()); err != nil {
		return fmt.Errorf("free the initramfs: %w", err)
	}
	return nil
}
