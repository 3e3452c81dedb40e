package guest

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/treediff"
	"github.com/roostvm/roost/internal/wire"
)

// ShowViews makes a VM show exactly these checkpoints. Reading them takes LendDisks.
func (c *Client) ShowViews(ctx context.Context, views []wire.View) error {
	return c.tellWith(ctx, wire.OpShowViews, views)
}

// BusyViews returns those of a sandbox's views that its processes are using.
func (c *Client) BusyViews(ctx context.Context, ids []string) ([]string, error) {
	return askWith[[]string](ctx, c, wire.OpBusyViews, ids)
}

// ForgetViews makes a sandbox let go of views that the host has removed.
func (c *Client) ForgetViews(ctx context.Context, ids []string) error {
	return c.tellWith(ctx, wire.OpForgetViews, ids)
}

// LendDisks answers a VM's reads with readAt, one at a time, until the call is
// lost. The key and the offset are the guest's words.
func (c *Client) LendDisks(ctx context.Context, readAt func(key string, p []byte, offset int64) error) error {
	call, err := c.open(ctx, wire.Request{Op: wire.OpLendDisks})
	if err != nil {
		return err
	}
	defer call.close()
	_, err = await(ctx, func() (struct{}, error) {
		for {
			if err := call.answerRead(readAt); err != nil {
				return struct{}{}, err
			}
		}
	})
	return err
}

func (c *call) answerRead(readAt func(string, []byte, int64) error) error {
	m, err := c.next()
	if err != nil {
		return err
	}
	var read wire.DiskRead
	if err := decode(m, wire.KindItem, &read); err != nil {
		return err
	}
	if read.Length <= 0 || read.Length > wire.MaxData {
		return malformed("a read of %d bytes", read.Length)
	}
	data := make([]byte, read.Length)
	if readAt(read.Key, data, read.Offset) == nil {
		return c.send(wire.Message{Kind: wire.KindData, Payload: data})
	}
	refusal, err := wire.JSON(wire.KindError, wire.Error{Code: "EIO", Message: "the disk cannot be read"})
	if err != nil {
		return err
	}
	return c.send(refusal)
}

// Diff has a helper VM compare two lent disks, and calls emit with each change
// until that fails.
func (c *Client) Diff(ctx context.Context, diff wire.Diff, emit func(treediff.Change) error) error {
	call, err := c.openWith(ctx, wire.OpDiff, diff)
	if err != nil {
		return err
	}
	defer call.close()
	for {
		m, err := await(ctx, call.next)
		if e, ok := errors.AsType[*wire.Error](err); ok && e.Code == wire.CodeTooDeep {
			return treediff.ErrTooDeep
		} else if err != nil || m.Kind == wire.KindEnd {
			return err
		}
		change, err := decodeChange(m)
		if err != nil {
			return err
		}
		if err := emit(change); err != nil {
			return err
		}
	}
}

func decodeChange(m wire.Message) (treediff.Change, error) {
	var item wire.Change
	if err := decode(m, wire.KindItem, &item); err != nil {
		return treediff.Change{}, err
	}
	c := treediff.Change{Path: string(item.Path), Kind: treediff.Kind(item.Kind), Type: treediff.Type(item.Type)}
	if !strings.HasPrefix(c.Path, "/") ||
		!slices.Contains([]treediff.Kind{treediff.Added, treediff.Modified, treediff.Deleted}, c.Kind) ||
		!slices.Contains([]treediff.Type{treediff.File, treediff.Directory, treediff.Symlink, treediff.Other}, c.Type) {
		return c, malformed("a change that is none")
	}
	return c, nil
}
