package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/roostvm/roost/internal/bench"
)

// transfer times "roost cp" and "podman cp", as commands, from a file on the host and back to one.
func (b *benchmark) transfer() ([]row, error) {
	const mebibytes, inside = 1024, "/home/sprite/noise"
	source, back := filepath.Join(b.dir, "noise"), filepath.Join(b.dir, "back")
	p, podmanErr := b.withContainer()
	m, err := b.lab.New(b.ctx, 0)
	file, fileErr := os.Create(source)
	if err := errors.Join(err, podmanErr, fileErr); err != nil {
		return nil, err
	}
	defer os.Remove(source)
	_, err = io.Copy(file, bench.Noise(mebibytes))
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}

	roostCp := func(from, to string) error {
		if out, err := b.server.Command("cp", from, to).CombinedOutput(); err != nil {
			return fmt.Errorf("roost cp: %w: %s", err, out)
		}
		return nil
	}
	podmanCp := func(from, to string) error { return p.do("cp", from, to) }
	copying := func(cp func(from, to string) error, from, to string) bench.Trial {
		return func(c *bench.Clock) error {
			return errors.Join(run("sync"), c.Time(func() error { return cp(from, to) }))
		}
	}
	download := func(cp func(from, to string) error, from string, remove func() error) bench.Trial {
		return func(c *bench.Clock) error {
			return errors.Join(copying(cp, from, back)(c), run("cmp", source, back), os.Remove(back), remove())
		}
	}
	inMachine, inContainer := m.Name()+":"+inside, container+":"+inside
	r, err := b.interleave(b.runs.Heavy(),
		copying(roostCp, source, inMachine),
		download(roostCp, inMachine, func() error { return m.Files().Remove(b.ctx, inside) }),
		copying(podmanCp, source, inContainer),
		download(podmanCp, inContainer, func() error { return p.do("exec", container, "rm", inside) }))
	if err != nil {
		return nil, err
	}
	return []row{
		compare("Upload of 1 GiB", r[0].Took, "`podman cp`", r[2].Took, 1),
		compare("Download of 1 GiB", r[1].Took, "`podman cp`", r[3].Took, 1),
	}, nil
}
