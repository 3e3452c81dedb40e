package agent

import (
	"io"

	"github.com/roostvm/roost/internal/agent/volumes"
	"github.com/roostvm/roost/internal/wire"
)

func (s *Server) volumeContentPart() part {
	on := func(serve func(*call, *volumes.Tree, wire.VolumeChange) error) handler {
		return withArgs(func(c *call, args wire.VolumeChange) error {
			tree, err := s.volumes.Tree(args.Place)
			if err != nil {
				return err
			}
			defer tree.Close()
			return serve(c, tree, args)
		})
	}
	return part{handlers: map[wire.Op]handler{
		wire.OpOpenVolume:    func(c *call, _ wire.Request) error { return c.done(s.volumes.Open()) },
		wire.OpVolumeList:    on((*call).listVolume),
		wire.OpVolumeRead:    on((*call).readVolume),
		wire.OpVolumeStat:    on(func(c *call, t *volumes.Tree, a wire.VolumeChange) error { return c.reply(t.Stat(a.Path)) }),
		wire.OpVolumeWrite:   on(func(c *call, t *volumes.Tree, a wire.VolumeChange) error { return c.reply(t.Write(a, c.upload())) }),
		wire.OpVolumeMakeDir: on(func(c *call, t *volumes.Tree, a wire.VolumeChange) error { return c.reply(t.MakeDir(a)) }),
		wire.OpVolumeUpdate:  on(func(c *call, t *volumes.Tree, a wire.VolumeChange) error { return c.reply(t.Update(a)) }),
		wire.OpVolumeRemove:  on(func(c *call, t *volumes.Tree, a wire.VolumeChange) error { return c.done(t.Remove(a.Path)) }),
	}}
}

func (c *call) listVolume(t *volumes.Tree, args wire.VolumeChange) error {
	c.watchForHangUp()
	return c.end(t.List(args.Path, args.Depth, func(e wire.VolumeEntry) error { return c.queueJSON(wire.KindItem, e) }))
}

func (c *call) readVolume(t *volumes.Tree, args wire.VolumeChange) error {
	return t.Read(args.Path, func(e wire.VolumeEntry, r io.Reader) error {
		return c.download(e, func(w io.Writer) error {
			_, err := io.Copy(w, r)
			return err
		})
	})
}
