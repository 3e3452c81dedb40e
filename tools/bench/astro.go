package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/roostvm/roost/internal/bench"
	"github.com/roostvm/roost/internal/tartree"
)

const (
	siteDir, npmCacheDir = "/home/sprite/site", "/home/sprite/.npm"
	buildSite            = "cd site && npm run build"
)

// astroTree has archives of the example site after "npm install", and of npm's cache.
type astroTree struct {
	site, cache []byte
	inChroot    bool
}

func (b *benchmark) astroTree() (*astroTree, error) {
	if b.astro != nil {
		return b.astro, nil
	}
	log.Print("  installing the example site...")
	m, err := b.lab.New(b.ctx, 0)
	var source bytes.Buffer
	if err := errors.Join(err, tartree.Pack(&source, filepath.Join(b.parts.Checkout, "examples", "astro-site"))); err != nil {
		return nil, err
	}
	if err := errors.Join(m.Files().WriteTar(b.ctx, siteDir, &source), m.Script(b.ctx, "cd site && npm install")); err != nil {
		return nil, err
	}
	pack := func(dir string) ([]byte, error) {
		archive, err := m.Files().ReadTar(b.ctx, dir)
		if err != nil {
			return nil, err
		}
		defer archive.Close()
		return io.ReadAll(archive)
	}
	site, siteErr := pack(siteDir)
	cache, cacheErr := pack(npmCacheDir)
	if err := errors.Join(siteErr, cacheErr, m.Destroy(b.ctx)); err != nil {
		return nil, err
	}
	b.astro = &astroTree{site: site, cache: cache}
	return b.astro, nil
}

// astroMachine is a new one with that many copies of the tree.
func (b *benchmark) astroMachine(copies int) (*bench.Machine, error) {
	tree, treeErr := b.astroTree()
	m, err := b.lab.New(b.ctx, 0)
	if err := errors.Join(err, treeErr); err != nil {
		return nil, err
	}
	err = bench.AtOnce(copies, func(i int) error {
		dir := siteDir
		if i > 0 {
			dir = fmt.Sprint(siteDir, i)
		}
		return m.Files().WriteTar(b.ctx, dir, bytes.NewReader(tree.site))
	})
	return m, errors.Join(err, run("sync"))
}

// astroChroot is the host's image, with the tree and the cache.
func (b *benchmark) astroChroot() (*hostImage, error) {
	tree, treeErr := b.astroTree()
	image, err := b.hostImage()
	if err := errors.Join(err, treeErr); err != nil || tree.inChroot {
		return image, err
	}
	for dir, archive := range map[string][]byte{image.root + siteDir: tree.site, image.root + npmCacheDir: tree.cache} {
		file := filepath.Join(b.dir, "astro.tar")
		if err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(file, archive, 0o600),
			run("tar", "-C", dir, "-xf", file), os.Remove(file), run("chown", "-R", "1001:1001", dir)); err != nil {
			return nil, err
		}
	}
	tree.inChroot = true
	return image, run("sync")
}

func (b *benchmark) install() ([]row, error) {
	return b.againstChroot("Astro `npm install` from a warm cache", "rm -rf site/node_modules", "cd site && npm install --offline", b.runs.Heavy(), 1.6)
}

func (b *benchmark) build() ([]row, error) {
	return b.againstChroot("Astro build", "true", buildSite, b.runs.Long(), 1.2)
}

// againstChroot times a script, after another that prepares for it.
func (b *benchmark) againstChroot(label, before, script string, runs int, target float64) ([]row, error) {
	m, err := b.astroMachine(1)
	if err != nil {
		return nil, err
	}
	image, err := b.astroChroot()
	if err := errors.Join(err, m.Files().WriteTar(b.ctx, npmCacheDir, bytes.NewReader(b.astro.cache))); err != nil {
		return nil, err
	}
	trial := func(sh func(string) error) bench.Trial {
		return func(c *bench.Clock) error {
			return errors.Join(sh(before), run("sync"), c.Time(func() error { return sh(script) }))
		}
	}
	r, err := b.interleave(runs, trial(func(line string) error { return m.Script(b.ctx, line) }), trial(image.chroot))
	if err != nil {
		return nil, err
	}
	return []row{compare(label, r[0].Took, "a chroot", r[1].Took, target)}, nil
}
