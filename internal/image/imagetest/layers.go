// Package imagetest builds container images for tests, and serves them from a
// registry or writes them as archives. Its functions fail the test.
package imagetest

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"testing"
	"time"
)

// Time is when every entry was last changed, unless it says otherwise.
var Time = time.Date(2020, time.February, 3, 4, 5, 6, 0, time.UTC)

// Entry is a member of a layer.
type Entry struct {
	tar.Header
	Data string
}

// File is a file that all may read.
func File(name, data string) Entry {
	return Entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644}, data}
}

// Dir is a directory that all may enter.
func Dir(name string) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o755}}
}

// Symlink is a symbolic link.
func Symlink(name, target string) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777}}
}

// Link is a hard link.
func Link(name, target string) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: target}}
}

// WithMode sets the permissions, with the setuid, setgid and sticky bits.
func (e Entry) WithMode(mode int64) Entry {
	e.Mode = mode
	return e
}

// WithOwner sets the user and the group.
func (e Entry) WithOwner(uid, gid int) Entry {
	e.Uid, e.Gid = uid, gid
	return e
}

// WithAttribute adds an extended attribute.
func (e Entry) WithAttribute(name, value string) Entry {
	records := map[string]string{"SCHILY.xattr." + name: value}
	for key, value := range e.PAXRecords {
		records[key] = value
	}
	e.PAXRecords = records
	return e
}

// WithCapability gives a program one of the first 32 capabilities, as setcap's +ep does.
func (e Entry) WithCapability(number int) Entry {
	const revision2, effective = 0x02000000, 1
	value := make([]byte, 20)
	binary.LittleEndian.PutUint32(value, revision2|effective)
	binary.LittleEndian.PutUint32(value[4:], 1<<number)
	return e.WithAttribute("security.capability", string(value))
}

// Tar returns a tar of the entries.
func Tar(t testing.TB, entries ...Entry) []byte {
	t.Helper()
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, e := range entries {
		if e.ModTime.IsZero() {
			e.ModTime = Time
		}
		e.Size = int64(len(e.Data))
		must(t, w.WriteHeader(&e.Header))
		_, err := w.Write([]byte(e.Data))
		must(t, err)
	}
	must(t, w.Close())
	return data.Bytes()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
