package bench

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
)

// Noise is that many MiB that cost nothing to make, and that no filesystem can leave out.
func Noise(mebibytes int) io.Reader {
	block := make([]byte, 1<<20)
	_, _ = rand.Read(block) // never fails
	blocks := make([]io.Reader, mebibytes)
	for i := range blocks {
		blocks[i] = bytes.NewReader(block)
	}
	return io.MultiReader(blocks...)
}

// transferTrials must take turns. The first uploads a file, and the second downloads it.
func (m *Machine) transferTrials(ctx context.Context, mebibytes int) []Trial {
	const path = "noise"
	download := func() error {
		file, err := m.Files().Open(ctx, path)
		if err != nil {
			return err
		}
		defer file.Close()
		got, err := io.Copy(io.Discard, file)
		if err == nil && got != int64(mebibytes)<<20 {
			err = fmt.Errorf("%d MiB came back as %d bytes", mebibytes, got)
		}
		return err
	}
	return []Trial{
		func(c *Clock) error {
			noise := Noise(mebibytes)
			return c.Time(func() error { return m.Files().Write(ctx, path, noise, 0) })
		},
		func(c *Clock) error { return errors.Join(c.Time(download), m.Files().Remove(ctx, path)) },
	}
}
