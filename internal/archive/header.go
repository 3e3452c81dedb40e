package archive

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/objects"
)

const (
	format = 1
	// Databases know an archive by the id in its header, which nothing else could tell again.
	// So there is a spare.
	headerName, spareName = "roost.json", "spare.json"
)

// ErrEmpty is the error of reading where nothing was ever put.
var ErrEmpty = fault.New(fault.NotFound, "the object store holds no backups at this URL; check the bucket and the prefix")

var errNoHeader = errors.New("it is no header")

type header struct {
	Format   int    `json:"format"`
	ID       string `json:"id"`
	KeyCheck string `json:"key_check"`
}

func (h header) encode() []byte {
	text, _ := json.Marshal(h) // which cannot fail
	return text
}

func (a *Archive) newHeader() header {
	return header{Format: format, ID: rand.Text(), KeyCheck: fmt.Sprintf("%x", a.key.sum("check", nil))}
}

// Check reports whether the bucket answers, and has a known format and this key. It
// writes nothing, and returns ErrEmpty if nothing was ever put.
func (a *Archive) Check(ctx context.Context) error {
	_, err := a.check(ctx)
	return err
}

// check also reports whether it had to go by the spare.
func (a *Archive) check(ctx context.Context) (spare bool, _ error) {
	if err := a.checkObject(ctx, headerName); !errors.Is(err, errNoHeader) {
		return false, err
	} else if errors.Is(err, objects.ErrNotFound) {
		used := false
		if err := a.bucket.List(ctx, chunkPrefix, func(objects.Info) bool { used = true; return false }); err != nil {
			return false, err
		} else if !used {
			return false, ErrEmpty
		}
	}
	// Another node may have made its first put in between, so the header gets another look.
	for _, name := range []string{headerName, spareName} {
		if err := a.checkObject(ctx, name); !errors.Is(err, errNoHeader) {
			return name == spareName, err
		}
	}
	return false, fault.New(fault.Conflict, "%s/%s is missing or corrupt, and so is %s; put back a copy of either, or if there is none and you are "+
		"sure that these backups were made with this key, store this in it: %s", a.bucket, headerName, spareName, a.newHeader().encode())
}

func (a *Archive) checkObject(ctx context.Context, name string) error {
	text, err := a.bucket.Get(ctx, name, nil, chunkSize)
	if errors.Is(err, objects.ErrNotFound) || errors.Is(err, objects.ErrTooLarge) {
		return errors.Join(errNoHeader, err)
	} else if err != nil {
		return err
	}
	return a.checkHeader(text)
}

func (a *Archive) checkHeader(text []byte) error {
	var found header
	switch err := json.Unmarshal(text, &found); {
	case found.Format > format:
		return fault.New(fault.Conflict, "the backups in %s have format %d and this roost knows up to %d; use the newer roost that wrote them", a.bucket, found.Format, format)
	case err != nil || found.Format < 1 || found.ID == "" || found.KeyCheck == "":
		return errNoHeader
	case found.KeyCheck != a.newHeader().KeyCheck:
		return fault.New(fault.Conflict, "the backups in %s were made with another key; use their backup.key, or another prefix for new backups", a.bucket)
	}
	a.checked.Store(&found)
	return nil
}

// ID is a random name that the archive got when it was made. If the bucket is empty and
// there is a database, this makes the archive.
func (a *Archive) ID(ctx context.Context) (string, error) {
	check := a.writable
	if a.db == nil {
		check = a.Check
	}
	if err := check(ctx); err != nil {
		return "", err
	}
	return a.checked.Load().ID, nil
}

// readable is Check, until that has once succeeded.
func (a *Archive) readable(ctx context.Context) error {
	if a.checked.Load() != nil {
		return nil
	}
	return a.Check(ctx)
}

// writable is Check, but gives an empty bucket its header, and puts back one that is lost.
func (a *Archive) writable(ctx context.Context) error {
	if a.db == nil {
		return errors.New("the archive is open only for reading")
	}
	if spare, err := a.check(ctx); err == nil && spare {
		return a.bucket.Put(ctx, headerName, a.checked.Load().encode())
	} else if !errors.Is(err, ErrEmpty) {
		return err
	}
	if err := a.bucket.Create(ctx, headerName, a.newHeader().encode()); err != nil && !errors.Is(err, objects.ErrExists) {
		return err
	}
	if err := a.Check(ctx); err != nil { // another node's may have come first
		return err
	}
	return a.bucket.Put(ctx, spareName, a.checked.Load().encode())
}
