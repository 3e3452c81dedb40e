package service

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

// journal passes what a service prints to its log, and all that happens to it to
// those who follow it. They get it from memory, so also when the disk is full.
type journal struct {
	// writing keeps the log and the feeds in step, and is taken before mu.
	writing sync.Mutex
	file    logFile

	mu    sync.Mutex // taken after the supervisor's
	feeds []*Feed
}

// note is a line of roost's own among a service's output.
func note(format string, args ...any) wire.ServiceEvent {
	return wire.ServiceEvent{Type: wire.ServiceEventStderr, Time: time.Now(), Data: "roost: " + fmt.Sprintf(format, args...) + "\n"}
}

func (j *journal) record(lines []wire.ServiceEvent) {
	j.writing.Lock()
	defer j.writing.Unlock()
	j.file.append(lines)
	j.publish(lines...)
}

// remark logs a line about something that feeds get as an event of its own.
func (j *journal) remark(line wire.ServiceEvent) {
	j.writing.Lock()
	defer j.writing.Unlock()
	j.file.append([]wire.ServiceEvent{line})
}

// publish never waits for a reader or for the disk.
func (j *journal) publish(events ...wire.ServiceEvent) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, feed := range j.feeds {
		feed.push(events...)
	}
}

func (j *journal) subscribe() *Feed {
	j.mu.Lock()
	defer j.mu.Unlock()
	feed := newFeed(j)
	j.feeds = append(j.feeds, feed)
	return feed
}

func (j *journal) unsubscribe(feed *Feed) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.feeds = slices.DeleteFunc(j.feeds, func(other *Feed) bool { return other == feed })
}

func (j *journal) finishFeeds() {
	j.mu.Lock()
	feeds := slices.Clone(j.feeds)
	j.mu.Unlock()
	for _, feed := range feeds {
		feed.finish()
	}
}

// replay returns a feed that begins with the log's last lines, and goes on from
// there without a gap or a repeat.
func (j *journal) replay(lines int) (*Feed, error) {
	j.writing.Lock()
	defer j.writing.Unlock()
	past, err := j.file.open(lines)
	if err != nil {
		return nil, err
	}
	feed := j.subscribe()
	feed.past = past
	return feed, nil
}
