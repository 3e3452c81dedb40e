package catalog

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

const (
	// sharedOutputBytes is how much of a build's output those who come late get.
	sharedOutputBytes = 64 << 10
	causeLines        = 20
	// quietLimit is the longest that a follower hears nothing, so that neither a
	// person nor a proxy gives up.
	quietLimit = 30 * time.Second
)

// sharedBuild is the output and the result of a build that any number of callers
// follow. None of them can hold it up.
type sharedBuild struct {
	cancel  context.CancelFunc
	started time.Time
	done    chan struct{}
	err     error // set before done is closed

	mu      sync.Mutex
	output  string // the end of it
	written int
	news    chan struct{} // closed and replaced by each write
}

func newSharedBuild(cancel context.CancelFunc) *sharedBuild {
	return &sharedBuild{cancel: cancel, started: time.Now(), done: make(chan struct{}), news: make(chan struct{})}
}

func (b *sharedBuild) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.output, b.written = b.output+string(p), b.written+len(p)
	b.output = b.output[max(0, len(b.output)-sharedOutputBytes):]
	close(b.news)
	b.news = make(chan struct{})
	return len(p), nil
}

func (b *sharedBuild) finish(err error) {
	b.err = err
	close(b.done)
}

// since returns the output from an offset on, and the offset of its end.
func (b *sharedBuild) since(offset int) (text string, end int, news <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.output[max(0, len(b.output)-(b.written-offset)):], b.written, b.news
}

// last returns the last lines of the output.
func (b *sharedBuild) last() string {
	text, _, _ := b.since(0)
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-causeLines):], "\n")
}

// follow copies the output to progress until the build or ctx ends.
func (b *sharedBuild) follow(ctx context.Context, progress io.Writer) error {
	for offset, ended := 0, false; ; {
		text, end, news := b.since(offset)
		_, _ = io.WriteString(progress, text) // the image is worth more than its progress
		if offset = end; ended {
			return b.err
		}
		select {
		case <-news:
		case <-b.done:
			ended = true
		case <-time.After(quietLimit):
			fmt.Fprintf(progress, "Still building (%v)\n", time.Since(b.started).Round(time.Second))
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
