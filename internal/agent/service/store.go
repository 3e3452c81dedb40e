package service

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/atomicfile"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// definitionDir is a stored format, which docs/services.md describes.
	definitionDir    = "/.sprite/services"
	definitionSuffix = ".json"
	// The mark of a stopped service is an empty file of its own, which takes no
	// block: the service may be the one that has filled the disk.
	stoppedSuffix = ".stopped"
	// maxFile leaves room for the indentation of the largest definition.
	maxFile = 8 * maxDefinition
)

// store is the directory of definitions. Every change is durable when it returns.
type store string

// stored is what the disk says about one service.
type stored struct {
	name       string
	definition wire.ServiceDefinition
	stopped    bool
	// damage is why the definition could not be read, which leaves it zero.
	damage error
}

func (dir store) path(name, suffix string) string { return filepath.Join(string(dir), name+suffix) }

func (dir store) load() []stored {
	entries, err := os.ReadDir(string(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		log.Printf("read the services: %v", err)
	}
	var all []stored
	for _, entry := range entries {
		name, ok := strings.CutSuffix(entry.Name(), definitionSuffix)
		if !ok || checkName(name) != nil {
			continue
		}
		_, unmarked := os.Lstat(dir.path(name, stoppedSuffix))
		s := stored{name: name, stopped: unmarked == nil}
		if d, err := dir.read(name); err != nil {
			s.damage = fmt.Errorf("%s/%s is damaged (%w); create the service again, or delete it", definitionDir, entry.Name(), err)
		} else {
			s.definition = d
		}
		all = append(all, s)
	}
	return all
}

func (dir store) read(name string) (d wire.ServiceDefinition, err error) {
	f, size, err := openRegular(dir.path(name, definitionSuffix), os.O_RDONLY)
	if err != nil {
		return d, err
	}
	defer f.Close()
	if size > maxFile {
		return d, unix.EFBIG
	}
	data, err := io.ReadAll(io.LimitReader(f, maxFile))
	if err != nil {
		return d, err
	}
	const byteOrderMark = "\ufeff"
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte(byteOrderMark)), &d); err != nil {
		return d, fmt.Errorf("%.200w", err)
	}
	return d, checkDefinition(d)
}

func (dir store) write(name string, d wire.ServiceDefinition) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(d); err != nil {
		return err
	}
	if _, err := os.Stat(string(dir)); err != nil {
		if err := os.MkdirAll(string(dir), 0o755); err != nil {
			return err
		}
		if err := atomicfile.Sync(filepath.Dir(string(dir))); err != nil {
			return err
		}
	}
	return atomicfile.Write(dir.path(name, definitionSuffix), text.Bytes(), 0o600) // env may hold secrets
}

func (dir store) markStopped(name string) error {
	f, _, err := openRegular(dir.path(name, stoppedSuffix), os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close(), atomicfile.Sync(string(dir)))
}

func (dir store) unmarkStopped(name string) error { return dir.unlink(name, stoppedSuffix) }

// remove takes the mark last, so that a crash cannot start a stopped service.
func (dir store) remove(name string) error {
	if err := dir.unlink(name, definitionSuffix); err != nil {
		return err
	}
	return dir.unmarkStopped(name)
}

func (dir store) unlink(name, suffix string) error {
	path := dir.path(name, suffix)
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return atomicfile.Sync(string(dir))
}

// cause drops the file that an error names, which may be a temporary one.
func cause(err error) error {
	if code, ok := errors.AsType[unix.Errno](err); ok {
		return code
	}
	return err
}

var errIrregular = errors.New("not a regular file")

// openRegular opens a file and returns its size. It does not wait at a FIFO.
func openRegular(path string, flags int) (*os.File, int64, error) {
	f, err := os.OpenFile(path, flags|unix.O_NONBLOCK, 0o644)
	if err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errIrregular
	}
	if err != nil {
		f.Close()
		return nil, 0, err
	}
	return f, info.Size(), nil
}
