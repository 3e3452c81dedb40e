// Package oci reads container images from registries and archives. It trusts
// neither: every document is bounded, and every blob is held to its digest.
package oci

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/image/rootfs"
)

// Image is an image for this host's architecture, whose layers are yet to be read.
type Image struct {
	Config image.Config
	layers []layer
}

type layer struct {
	blob
	// diffID is the digest of the layer's tar, uncompressed.
	diffID v1.Hash
}

// Unpack applies the layers to tree. Their digests are checked as they pass, so
// the tree holds the image only if there is no error.
func (img *Image) Unpack(ctx context.Context, tree *rootfs.Tree, progress io.Writer) error {
	for i, l := range img.layers {
		title := fmt.Sprintf("layer %d of %d", i+1, len(img.layers))
		if err := l.unpack(ctx, tree, newCounter(progress, "Unpacking "+title, l.size)); err != nil {
			return within(title, err)
		}
	}
	return nil
}

func (l layer) unpack(ctx context.Context, tree *rootfs.Tree, progress io.Writer) error {
	stored, err := l.read(ctx)
	if err != nil {
		return err
	}
	defer stored.Close()
	err = l.apply(ctx, tree, io.TeeReader(stored, progress))
	if err == nil || fault.KindOf(err) == fault.Invalid {
		// Altered data breaks in many ways, and the digest names their cause.
		if _, cause := io.Copy(io.Discard, stored); cause != nil {
			return cause
		}
	}
	return err
}

func (l layer) apply(ctx context.Context, tree *rootfs.Tree, stored io.Reader) error {
	plain, err := Decompress(stored)
	if err != nil {
		return err
	}
	defer plain.Close()
	checked, err := verify(plain, l.diffID, "diff id")
	if err != nil {
		return err
	}
	return tree.AddLayer(ctx, checked)
}

// within says which part of an image an error is about.
func within(part string, err error) error {
	if f, ok := errors.AsType[*fault.Error](err); ok {
		return fault.New(f.Kind, "%s: %s", part, f.Message)
	}
	return fmt.Errorf("%s: %w", part, err)
}

// printable makes the words of a registry or an archive safe to show: short, and
// on one plain line.
func printable(text string) string {
	return fmt.Sprintf("%.300s", strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text))
}
