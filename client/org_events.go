package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

const (
	// eventSilence is three of the server's heartbeats.
	eventSilence = 45 * time.Second
	eventRetry   = 250 * time.Millisecond
)

// OrgEvent is something that happened in an organization.
type OrgEvent struct {
	// ID counts from 1 in each organization.
	ID   int64     `json:"id"`
	Time time.Time `json:"time"`
	Org  string    `json:"organization"`
	// Type is a noun and what became of it, such as "machine.created".
	Type      string            `json:"type"`
	Machine   string            `json:"machine,omitempty"`
	MachineID string            `json:"machine_id,omitempty"`
	Labels    []string          `json:"labels,omitempty"`
	Message   string            `json:"message"`
	Detail    map[string]string `json:"detail,omitempty"`
}

// EventOptions selects an organization's events.
type EventOptions struct {
	// After is the id of the last event that the caller has. 0 stands for all that
	// are kept, and nil leaves the start to Tail.
	After *int64
	// Tail is how many of the latest events come first.
	Tail    int
	Machine string
	// Types are types, or first words such as "machine".
	Types []string
	// Follow goes on with events as they happen.
	Follow bool
}

func (o EventOptions) query() url.Values {
	query := url.Values{"type": o.Types, "follow": {strconv.FormatBool(o.Follow)}}
	if o.After != nil {
		query.Set("after", strconv.FormatInt(*o.After, 10))
	} else {
		query.Set("tail", strconv.Itoa(o.Tail))
	}
	if o.Machine != "" {
		query.Set("machine", o.Machine)
	}
	return query
}

// Events yields the organization's events that the token may see, oldest first. An
// error is the last thing that it yields.
//
// After a break it resumes where it was, with no gap and no repeat, for as long as
// [WithReconnectTimeout] allows. Events that are no longer kept give [ErrGone].
func (c *Client) Events(ctx context.Context, options EventOptions) iter.Seq2[OrgEvent, error] {
	return func(yield func(OrgEvent, error) bool) {
		reader := eventReader{client: c, options: options, yield: yield}
		var brokeAt time.Time
		for {
			reader.heard = false
			err := reader.read(ctx)
			if err == nil {
				return
			}
			if reader.heard {
				brokeAt = time.Now()
			}
			refusal, refused := errors.AsType[*Error](err)
			if ctx.Err() != nil {
				err = ctx.Err()
			} else if (!refused || refusal.StatusCode >= http.StatusInternalServerError) && time.Since(brokeAt) < c.reconnect {
				select {
				case <-ctx.Done():
				case <-time.After(eventRetry):
				}
				continue
			}
			yield(OrgEvent{}, err)
			return
		}
	}
}

// eventReader keeps its place in options.After.
type eventReader struct {
	client  *Client
	options EventOptions
	yield   func(OrgEvent, error) bool
	heard   bool
}

// read returns nil if there is no more to do.
func (r *eventReader) read(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(eventSilence, cancel)
	defer silence.Stop()
	body, err := r.client.open(ctx, request{method: http.MethodGet, path: "/v1/events", query: r.options.query()})
	if err != nil {
		return err
	}
	defer body.Close()
	for lines := json.NewDecoder(body); ; silence.Reset(eventSilence) {
		var line OrgEvent
		if err := lines.Decode(&line); errors.Is(err, io.EOF) && !r.options.Follow {
			return nil
		} else if err != nil {
			return fmt.Errorf("the stream of events broke: %w", err)
		}
		silence.Stop() // the caller may take its time
		r.heard, r.options.After = true, &line.ID
		if line.Type != "heartbeat" && !r.yield(line, nil) {
			return nil
		}
	}
}
