package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"sync"

	"github.com/roostvm/roost/client"
)

// pageBytes is how much a call returns of a command that has no log.
const pageBytes = headBytes + tailBytes

var errCursor = errors.New("cursor must come from an earlier result of this command; leave it out to read from the start")

// cursor counts the bytes that a client has had of each stream. Their sum is an offset
// of the API, and each is an offset in that stream's log.
type cursor struct{ stdout, stderr int64 }

func (c cursor) offset() int64 { return c.stdout + c.stderr }

func (c cursor) String() string { return fmt.Sprintf("%d:%d", c.stdout, c.stderr) }

func parseCursor(text string) (cursor, error) {
	if text == "" || text == "0" {
		return cursor{}, nil
	}
	first, second, _ := strings.Cut(text, ":")
	stdout, firstErr := strconv.ParseUint(first, 10, 62)
	stderr, secondErr := strconv.ParseUint(second, 10, 62)
	if firstErr != nil || secondErr != nil {
		return cursor{}, errCursor
	}
	return cursor{int64(stdout), int64(stderr)}, nil
}

// transcript is the output of one visit. A Cmd writes to it, one Write at a time, once
// begun is closed. It is read after the Cmd's end.
type transcript struct {
	stdout, stderr stream
	last           *stream // that was written to

	files  client.Files
	joined client.Joined
	// paged is for a command that has no log in which to find what a clip leaves out.
	// Its output is taken in order, until the page is full.
	paged, more bool
	// dropped counts what the machine no longer had of such a command.
	dropped, received int64

	begun, caughtUp, full chan struct{}
	catchUp, fill         func()
}

// stream is the standard output or the standard error in a transcript.
type stream struct {
	clip
	of        *transcript
	name, log string
	start     int64 // in the whole stream
}

func newTranscript() *transcript {
	t := &transcript{begun: make(chan struct{}), caughtUp: make(chan struct{}), full: make(chan struct{})}
	t.catchUp, t.fill = sync.OnceFunc(func() { close(t.caughtUp) }), sync.OnceFunc(func() { close(t.full) })
	t.stdout, t.stderr = stream{of: t, name: "stdout"}, stream{of: t, name: "stderr"}
	return t
}

// begin makes up for the output between the cursor and the oldest in the machine's memory.
func (t *transcript) begin(ctx context.Context, v visit, joined client.Joined) error {
	t.files, t.joined = v.machine.Files(), joined
	if joined.Offset >= joined.Written {
		t.catchUp()
	}
	t.stdout.start, t.stderr.start = v.from.stdout, v.from.stderr
	if joined.StdoutLog == "" {
		t.paged, t.dropped = v.session != "", joined.Offset-v.from.offset()
		t.stdout.start += t.dropped // which stream it was matters only in a log
		return nil
	}
	t.stdout.log, t.stderr.log = joined.StdoutLog, joined.StderrLog
	stdout := joined.Offset - joined.StderrOffset
	if stdout < v.from.stdout || joined.StderrOffset < v.from.stderr {
		return errCursor
	}
	return errors.Join(t.stdout.readLog(ctx, stdout), t.stderr.readLog(ctx, joined.StderrOffset))
}

// readLog takes the head and the tail of the stream up to end from its log.
func (s *stream) readLog(ctx context.Context, end int64) error {
	for _, upTo := range []int64{min(end, s.start+headBytes), end} {
		s.skip(upTo - tailBytes - s.position())
		wanted := upTo - s.position()
		if wanted == 0 {
			continue
		}
		part, _, err := s.of.files.OpenPart(ctx, s.log, s.position(), wanted)
		if err == nil {
			_, err = io.Copy(&s.clip, part)
			part.Close()
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			return err
		}
		s.skip(upTo - s.position())
	}
	return nil
}

func (s *stream) position() int64 { return s.start + s.size() }

func (s *stream) Write(p []byte) (int, error) {
	t := s.of
	<-t.begun
	taken := p
	if room := pageBytes - t.stdout.size() - t.stderr.size(); t.paged && int64(len(p)) > room {
		taken, t.more = p[:room], true
		t.fill()
	}
	if len(taken) > 0 {
		t.last = s
		_, _ = s.clip.Write(taken) // cannot fail
	}
	if t.received += int64(len(p)); t.joined.Offset+t.received >= t.joined.Written {
		t.catchUp()
	}
	return len(p), nil
}

// omission is the middle of a stream that was too long to show.
type omission struct {
	Stream  string `json:"stream" jsonschema:"stdout or stderr"`
	File    string `json:"file,omitempty" jsonschema:"In the sprite. It holds the stream from its first byte"`
	Offset  int64  `json:"offset" jsonschema:"Of the first byte that is left out"`
	Length  int64  `json:"length"`
	Dropped int64  `json:"dropped,omitempty" jsonschema:"How many of them, at their end, the file lacks. They are gone"`
}

// omit looks at the log, so as to promise no more than it has.
func (s *stream) omit(ctx context.Context, offset, length int64) omission {
	o := omission{Stream: s.name, File: s.log, Offset: s.start + offset, Length: length}
	if s.log == "" {
		return o
	}
	if info, err := s.of.files.Stat(ctx, s.log); err == nil || errors.Is(err, fs.ErrNotExist) {
		o.Dropped = length - min(length, max(0, info.Size-o.Offset))
	}
	return o
}

func (o omission) text() string {
	const why = "a log stops at 256 MiB, sooner if the disk has little room, or when it is changed. To keep everything, send the output to a file"
	text := fmt.Sprintf("%d bytes are left out here. ", o.Length)
	switch {
	case o.File == "":
		return text + "exec_output without a cursor gives the last 4 MiB in pages, and anything before is gone. " +
			"After restart_sprite, this sprite keeps more"
	case o.Dropped == o.Length:
		return text + "They are gone: " + why
	}
	text += fmt.Sprintf("Read them with file_read, path %q, offset %d, or search that file with exec", o.File, o.Offset)
	if o.Dropped > 0 {
		text += fmt.Sprintf(". The last %d of them are gone: %s", o.Dropped, why)
	}
	return text
}

type commandResult struct {
	standing
	TimedOut bool       `json:"timed_out,omitempty"`
	Stdout   string     `json:"stdout"`
	Stderr   string     `json:"stderr"`
	Omitted  []omission `json:"omitted,omitempty"`
	Dropped  int64      `json:"dropped,omitempty" jsonschema:"Bytes from before this output that the sprite no longer has"`
	More     bool       `json:"more,omitempty" jsonschema:"More output is ready at cursor"`
	Cursor   string     `json:"cursor" jsonschema:"For exec_output, to get what follows"`
	Note     string     `json:"note,omitempty" jsonschema:"What to do next"`
}

// result takes a nil exit for a command that still runs.
func (t *transcript) result(ctx context.Context, id sessionID, exit *client.ExitError) commandResult {
	r := commandResult{standing: newStanding(id, nil), Dropped: t.dropped, More: t.more}
	if exit != nil {
		r.standing, r.TimedOut = newStanding(id, &exit.Code), exit.TimedOut
	}
	if t.last != nil && (exit == nil || t.more) {
		t.last.holdBack()
	}
	r.Cursor = cursor{t.stdout.position(), t.stderr.position()}.String()
	show := func(s *stream) string {
		return s.text(func(offset, length int64) string {
			r.Omitted = append(r.Omitted, s.omit(ctx, offset, length))
			return r.Omitted[len(r.Omitted)-1].text()
		})
	}
	r.Stdout, r.Stderr = show(&t.stdout), show(&t.stderr)

	next := fmt.Sprintf("call exec_output with session_id %q and cursor %q.", id, r.Cursor)
	switch {
	case t.more:
		r.Note = "More output is ready: " + next
	case exit == nil:
		r.Note = "To wait for it and get new output, " + next + " exec_kill ends it. " +
			"If it mostly sleeps, it is paused with the sprite until your next call."
	case len(r.Omitted) > 0 && t.stdout.log == "":
		r.Note = fmt.Sprintf("Its session_id is %q.", id)
	}
	if t.dropped > 0 {
		r.Note = paragraphs(fmt.Sprintf("%d bytes before this output are gone: the sprite keeps the last 4 MiB of this command.", t.dropped), r.Note)
	}
	return r
}

// soFar tells the output of a command that was lost.
func (t *transcript) soFar() string {
	mark := func(_, length int64) string { return fmt.Sprintf("%d bytes are left out here", length) }
	return paragraphs(section("stdout", t.stdout.text(mark)), section("stderr", t.stderr.text(mark)))
}

func section(name, text string) string {
	if text == "" {
		return ""
	}
	return "--- " + name + " ---\n" + text
}

func (r commandResult) text() string {
	status := r.standing.text()
	if r.TimedOut {
		status += ", killed at its timeout"
	}
	if r.Stdout == "" && r.Stderr == "" {
		status += ", no output"
	}
	return paragraphs(status, r.Note, section("stdout", r.Stdout), section("stderr", r.Stderr))
}
