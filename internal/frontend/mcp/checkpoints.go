package mcp

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/jsonapi"
)

const (
	maxCheckpointsListed = 100
	maxCommentListed     = 200
)

func (h *Handler) addCheckpointTools() {
	add(h, about{"checkpoint_create", "Take a checkpoint", adds,
		"Save a sprite's files, to restore later. It is quick, and the sprite goes on running."}, call.createCheckpoint)
	add(h, about{"checkpoint_list", "List checkpoints", reads,
		"List a sprite's checkpoints, newest first and 100 at a time, with the automatic ones."}, call.listCheckpoints)
	add(h, about{"checkpoint_get", "Describe a checkpoint", reads, "Get one checkpoint's time and comment."}, call.getCheckpoint)
	add(h, about{"checkpoint_restore", "Restore a checkpoint", destroys,
		"Rewind a sprite to a checkpoint. This ends its commands and replaces its files, which are kept as a new checkpoint."}, call.restore)
}

type checkpoint struct {
	ID      string    `json:"id"`
	Created time.Time `json:"create_time"`
	Comment string    `json:"comment,omitempty"`
	Auto    bool      `json:"is_auto" jsonschema:"The server took it by itself"`
	Memory  bool      `json:"memory" jsonschema:"It holds running processes too"`
}

func toCheckpoint(c client.Checkpoint) checkpoint {
	return checkpoint{c.ID, c.Created.Truncate(time.Second), c.Comment, c.Auto, c.Memory}
}

func (c checkpoint) text() string {
	text := fmt.Sprintf("%s: taken %s", c.ID, c.Created.Format(time.RFC3339))
	if c.Auto {
		text += ", automatic"
	}
	if c.Memory {
		text += ", with processes"
	}
	if c.Comment != "" {
		text += fmt.Sprintf(", %q", c.Comment)
	}
	return text
}

type checkpointArguments struct {
	onSprite
	Comment string `json:"comment,omitempty" jsonschema:"What this state is"`
	Memory  bool   `json:"memory,omitempty" jsonschema:"Save the running processes too, so that a restore resumes them"`
}

func (c call) createCheckpoint(ctx context.Context, in checkpointArguments) (checkpoint, error) {
	taken, err := c.machine(in.onSprite).CreateCheckpoint(ctx, client.CheckpointOptions{Comment: in.Comment, Memory: in.Memory})
	return toCheckpoint(taken), err
}

type listCheckpointsArguments struct {
	onSprite
	Offset int `json:"offset,omitempty" jsonschema:"How many to skip"`
}

type checkpointList struct {
	Checkpoints []checkpoint `json:"checkpoints"`
	NextOffset  int          `json:"next_offset,omitempty" jsonschema:"Where to go on, unless this is the end"`
}

func (l checkpointList) text() string {
	text := lines(l.Checkpoints, "No checkpoints.")
	if l.NextOffset > 0 {
		text += fmt.Sprintf("\nFor older ones, call checkpoint_list with offset %d.", l.NextOffset)
	}
	return text
}

func (c call) listCheckpoints(ctx context.Context, in listCheckpointsArguments) (checkpointList, error) {
	all, err := c.machine(in.onSprite).Checkpoints(ctx)
	slices.Reverse(all)
	start, end := min(in.Offset, len(all)), min(in.Offset+maxCheckpointsListed, len(all))
	list := checkpointList{Checkpoints: jsonapi.Convert(all[start:end], func(c client.Checkpoint) checkpoint {
		c.Comment = shorten(c.Comment, maxCommentListed)
		return toCheckpoint(c)
	})}
	if end < len(all) {
		list.NextOffset = end
	}
	return list, err
}

type onCheckpoint struct {
	onSprite
	CheckpointID string `json:"checkpoint_id" jsonschema:"Such as v1"`
}

func (c call) getCheckpoint(ctx context.Context, in onCheckpoint) (checkpoint, error) {
	found, err := c.machine(in.onSprite).Checkpoint(ctx, in.CheckpointID)
	return toCheckpoint(found), err
}

type restored struct {
	Restored string `json:"restored"`
	Undo     string `json:"undo_checkpoint_id" jsonschema:"Holds the files that were replaced"`
}

func (r restored) text() string {
	return fmt.Sprintf("Restored %s. To undo that, restore %s.", r.Restored, r.Undo)
}

func (c call) restore(ctx context.Context, in onCheckpoint) (restored, error) {
	undo, err := c.machine(in.onSprite).Restore(ctx, in.CheckpointID)
	return restored{in.CheckpointID, undo.ID}, err
}
