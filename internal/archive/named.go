package archive

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/objects"
)

const namedPrefix = "named/"

// PutNamed stores a small object, and replaces any of that name. The name is not encrypted.
func (a *Archive) PutNamed(ctx context.Context, name string, data []byte) error {
	if len(data) > maxPlain {
		return fmt.Errorf("%s has %d bytes, and may have %d", name, len(data), maxPlain)
	}
	if err := a.writable(ctx); err != nil {
		return err
	}
	return a.bucket.Put(ctx, namedPrefix+name, a.key.seal(nil, namedPrefix+name, data))
}

// GetNamed returns what PutNamed was given, or objects.ErrNotFound.
func (a *Archive) GetNamed(ctx context.Context, name string) ([]byte, error) {
	if err := a.readable(ctx); err != nil {
		return nil, err
	}
	data, err := a.bucket.Get(ctx, namedPrefix+name, nil, maxSealed)
	if err == nil {
		data, err = a.key.open(nil, namedPrefix+name, data)
	}
	if errors.Is(err, errCorrupt) || errors.Is(err, objects.ErrTooLarge) {
		return nil, &Damage{Object: namedPrefix + name}
	}
	return data, err
}

// ListNamed returns the names that start with prefix, in order.
func (a *Archive) ListNamed(ctx context.Context, prefix string) (names []string, _ error) {
	if err := a.readable(ctx); err != nil {
		return nil, err
	}
	err := a.bucket.List(ctx, namedPrefix+prefix, func(object objects.Info) bool {
		names = append(names, strings.TrimPrefix(object.Name, namedPrefix))
		return true
	})
	slices.Sort(names)
	return names, err
}

// DeleteNamed removes a named object. One that is gone is fine.
func (a *Archive) DeleteNamed(ctx context.Context, name string) error {
	if err := a.writable(ctx); err != nil {
		return err
	}
	return a.bucket.Delete(ctx, namedPrefix+name)
}
