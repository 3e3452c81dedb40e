package build

import (
	"archive/tar"
	"bufio"
	"context"
	"io"
	"path"
	"time"

	"github.com/docker/go-units"

	"github.com/roostvm/roost/internal/catalog/plan"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/tartree/subtree"
	"github.com/roostvm/roost/internal/wire"
)

func (b *Build) copy(ctx context.Context, g *guest.Client, c *plan.Copy) error {
	to := wire.WriteTree{Dest: c.Dest, Owner: c.Owner, Mode: c.Mode, KeepDirs: c.KeepDirs}
	if c.Stage != nil {
		if err := b.copyFromStage(ctx, g, c.Files, to); err != nil || len(c.Inline) == 0 {
			return err
		}
	}
	return send(ctx, g, to, b.bounded, func(archive *tar.Writer) error {
		if c.Stage == nil {
			if err := b.packContext(archive, c); err != nil {
				return err
			}
		}
		for _, file := range c.Inline {
			if err := packFile(archive, file); err != nil {
				return err
			}
		}
		return nil
	})
}

// copyFromStage passes one guest's archive to another, unread.
func (b *Build) copyFromStage(ctx context.Context, g *guest.Client, from plan.Files, to wire.WriteTree) error {
	archive, err := b.builders[from.Stage].Guest().ReadTree(ctx, wire.ReadTree{Sources: from.Sources, Exclude: from.Exclude})
	if err != nil {
		return err
	}
	defer archive.Close()
	return g.WriteTree(ctx, to, b.bounded(archive))
}

func (b *Build) packContext(archive *tar.Writer, c *plan.Copy) error {
	sources, err := b.Context.sources(c)
	if err != nil {
		return err
	}
	packer, err := subtree.NewPacker(archive, b.Context, c.Exclude)
	if err != nil {
		return err
	}
	for _, source := range sources {
		unpacked := false
		if c.Unpack {
			unpacked, err = b.Context.unpack(archive, source)
		}
		if err == nil && !unpacked {
			err = packer.Pack(source)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sources finds what a copy selects.
func (c *Context) sources(of *plan.Copy) (sources []subtree.Source, _ error) {
	if !of.Literal {
		return subtree.Match(c, of.Sources)
	}
	for _, name := range of.Sources {
		name = path.Join("/", name)
		entry, err := c.Stat(name)
		if err != nil {
			return nil, err
		}
		sources = append(sources, subtree.Source{Name: path.Base(name), Path: name, Entry: entry})
	}
	return sources, nil
}

func packFile(archive *tar.Writer, file plan.InlineFile) error {
	err := archive.WriteHeader(&tar.Header{Name: file.Name, Mode: 0o644, Size: int64(len(file.Contents)), ModTime: time.Now().Truncate(time.Second)})
	if err == nil {
		_, err = io.WriteString(archive, file.Contents)
	}
	return err
}

// makeDir leaves a directory that exists as it is.
func makeDir(ctx context.Context, g *guest.Client, to wire.WriteTree) error {
	return send(ctx, g, to, func(r io.Reader) io.Reader { return r }, func(archive *tar.Writer) error {
		return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: subtree.Within, Mode: 0o755, ModTime: time.Now().Truncate(time.Second)})
	})
}

// send writes the archive that pack makes into a guest.
func send(ctx context.Context, g *guest.Client, to wire.WriteTree, bound func(io.Reader) io.Reader, pack func(*tar.Writer) error) error {
	r, w := io.Pipe()
	packed := make(chan struct{})
	go func() {
		defer close(packed)
		buffered := bufio.NewWriterSize(w, wire.MaxData)
		archive := tar.NewWriter(buffered)
		err := pack(archive)
		if err == nil {
			err = archive.Close()
		}
		if err == nil {
			err = buffered.Flush()
		}
		w.CloseWithError(err)
	}()
	err := g.WriteTree(ctx, to, bound(r))
	r.Close()
	<-packed
	return err
}

func (b *Build) bounded(r io.Reader) io.Reader { return &boundedReader{Reader: r, limit: b.MaxBytes} }

type boundedReader struct {
	io.Reader
	read, limit int64
}

func (b *boundedReader) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if b.read += int64(n); b.read > b.limit {
		return 0, fault.New(fault.TooLarge, "the files are over the %s that an image may hold; copy fewer", units.BytesSize(float64(b.limit)))
	}
	return n, err
}
