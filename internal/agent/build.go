package agent

import (
	"archive/tar"
	"io"

	"github.com/roostvm/roost/internal/agent/rootfs"
	"github.com/roostvm/roost/internal/agent/system"
	"github.com/roostvm/roost/internal/tartree/subtree"
	"github.com/roostvm/roost/internal/wire"
)

func (s *Server) buildPart() part {
	var binds rootfs.Binds
	return part{handlers: map[wire.Op]handler{
		wire.OpReadTree:  withArgs((*call).readTree),
		wire.OpWriteTree: withArgs((*call).writeTree),
		wire.OpBind:      withArgs(func(c *call, bind wire.Bind) error { return c.done(binds.Add(bind)) }),
		wire.OpEndStep: func(c *call, _ wire.Request) error {
			if guest, ok := s.config.System.(*system.System); ok { // only a guest's first process may do this
				guest.KillAll()
			}
			if err := binds.Clear(); err != nil {
				return err
			}
			return c.done(rootfs.With(rootfs.Root.KeepRunDirs))
		},
	}}
}

func (c *call) readTree(from wire.ReadTree) error {
	return c.download(wire.Entry{}, func(w io.Writer) error {
		return rootfs.With(func(root rootfs.Root) error {
			tree, archive := root.Without(system.OwnFiles(root)), tar.NewWriter(w)
			sources, err := subtree.Match(tree, from.Sources)
			if err != nil {
				return err
			}
			packer, err := subtree.NewPacker(archive, tree, from.Exclude)
			if err != nil {
				return err
			}
			for _, source := range sources {
				if err := packer.Pack(source); err != nil {
					return err
				}
			}
			return archive.Close()
		})
	})
}

func (c *call) writeTree(to wire.WriteTree) error {
	archive := c.upload()
	if err := rootfs.With(func(root rootfs.Root) error { return root.Write(to, archive) }); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, archive) // up to End, which says that nothing is missing
	return c.reply(wire.Entry{}, err)
}
