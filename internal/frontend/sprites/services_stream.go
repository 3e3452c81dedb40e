package sprites

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/wire"
)

// maxEventData keeps a line within the 64 KiB that the Go SDK reads, even if JSON
// takes six bytes for each.
const maxEventData = 8 << 10

// serviceLine is a line of the streams about a service.
type serviceLine struct {
	Type      string          `json:"type"`
	Data      string          `json:"data,omitempty"`
	ExitCode  *int            `json:"exit_code,omitempty"`
	Timestamp int64           `json:"timestamp"`
	LogFiles  serviceLogFiles `json:"log_files,omitzero"`
	// Code and Status are set on an error that cuts the stream short.
	Code   string `json:"code,omitempty"`
	Status int    `json:"status,omitempty"`
}

type serviceLogFiles struct {
	Stdout   string `json:"stdout"`
	Stderr   string `json:"stderr"`
	Combined string `json:"combined"`
}

// toServiceLines makes several lines of an event with much data.
func toServiceLines(e wire.ServiceEvent) []serviceLine {
	line := serviceLine{Type: string(e.Type), Timestamp: guestTime(e.Time).UnixMilli()}
	switch e.Type {
	case wire.ServiceEventExit, wire.ServiceEventStopped:
		line.ExitCode = &e.ExitCode
	case wire.ServiceEventError:
		line.Data = guestText(e.Data)
	case wire.ServiceEventStdout, wire.ServiceEventStderr:
		var lines []serviceLine
		for rest := e.Data; rest != ""; lines = append(lines, line) {
			end := min(len(rest), maxEventData)
			for end < len(rest) && end > maxEventData-utf8.UTFMax && !utf8.RuneStart(rest[end]) {
				end--
			}
			line.Data, rest = rest[:end], rest[end:]
		}
		return lines
	}
	return []serviceLine{line}
}

type feedOpener func(g *guest.Client, ctx context.Context, name string, span time.Duration) (*guest.ServiceFeed, error)

// serviceStream is a request that the events of a service answer.
type serviceStream struct {
	open feedOpener
	// span is how long the guest may rightly be silent.
	span time.Duration
	// attached lets a user put the machine to sleep under the stream.
	attached bool
}

func (a *api) streamService(w http.ResponseWriter, r request, stream serviceStream) error {
	lease, err := a.use(r)
	if err != nil {
		return err
	}
	defer lease.Release()
	ctx, t := newTransfer(r.Context(), stream.span+answerLimit)
	defer t.end()
	name := r.PathValue("service")
	feed, err := stream.open(lease.Guest(), ctx, name, stream.span)
	if err != nil {
		return serviceError(r, err)
	}
	defer feed.Close()
	if stream.attached {
		lease.Attach()
	}

	w.Header().Set("Content-Type", ndjson)
	buffer := bufio.NewWriter(response{w, t})
	encoder := jsonapi.NewEncoder(buffer)
	for buffer.Flush() == nil && http.NewResponseController(w).Flush() == nil {
		events, err := feed.Next(ctx)
		if err != nil {
			writeLines(w, a.lastServiceLine(r, name, err))
			break
		}
		for _, e := range events {
			for _, line := range toServiceLines(e) {
				_ = encoder.Encode(line) // the buffer keeps the error for Flush
			}
		}
	}
	return nil
}

func (a *api) lastServiceLine(r request, name string, end error) serviceLine {
	now := time.Now().UnixMilli()
	if errors.Is(end, io.EOF) {
		log := wire.ServiceLog(name)
		return serviceLine{Type: "complete", Timestamp: now, LogFiles: serviceLogFiles{Stdout: log, Stderr: log, Combined: log}}
	}
	f := a.explain(r.Request, end)
	return serviceLine{Type: "error", Timestamp: now, Data: f.Message, Code: f.Error, Status: f.status}
}
