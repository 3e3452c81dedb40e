package gvisor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
)

// imageFiles are a snapshot's, in the order that runsc's save and restore calls take them.
var imageFiles = []string{"checkpoint.img", "pages_meta.img", "pages.img"}

// Places in imageFiles.
const metaImage, pagesImage = 1, 2

// saveOptions is the argument of runsc's checkpoint call.
type saveOptions struct {
	Metadata         map[string]string `json:"metadata"`
	ExcludeZeroPages bool              `json:"app_mf_exclude_committed_zero_pages"`
	HavePagesFile    bool              `json:"have_pages_file"`
	Resume           bool              `json:"Resume"` // false would end the sandbox; it stays paused either way
}

// Snapshot saves at most once in a pause, and links to that save afterwards. A
// save closes the host's side of the agent's socket, and a second one fails on
// that socket unless the agent has run in between and dropped it.
func (in *instance) Snapshot(ctx context.Context, dir string) error {
	if !exists(in.saved) {
		if err := errors.Join(in.rouse(), in.save(ctx)); err != nil {
			return err
		}
		if err := in.rest(); err != nil {
			return err
		}
	}
	for _, name := range imageFiles {
		if err := os.Link(filepath.Join(in.saved, name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

func (in *instance) save(ctx context.Context) error {
	partial, err := os.MkdirTemp(filepath.Dir(in.saved), "saving")
	if err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	var images []*os.File
	for _, name := range imageFiles {
		f, err := os.OpenFile(filepath.Join(partial, name), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		defer f.Close()
		images = append(images, f)
	}
	wait, err := in.control.send(ctx, "Checkpoint", &saveOptions{
		Metadata: map[string]string{"compression": "none"}, ExcludeZeroPages: true, HavePagesFile: true, Resume: true,
	}, images...)
	if err != nil {
		return err
	}
	if err := wait(); err != nil {
		return err
	}
	if err := seal(images[metaImage], images[pagesImage]); err != nil {
		return err
	}
	return os.Rename(partial, in.saved)
}

// forgetSave must come before the guest runs again. It takes one step, so that a
// server that dies here leaves no part of a save to be taken for a whole one.
func (in *instance) forgetSave() error {
	if !exists(in.saved) {
		return nil
	}
	stale := in.saved + ".stale"
	if err := os.RemoveAll(stale); err != nil {
		return err
	}
	if err := os.Rename(in.saved, stale); err != nil {
		return err
	}
	return os.RemoveAll(stale)
}
