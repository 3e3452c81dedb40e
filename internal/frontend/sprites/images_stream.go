package sprites

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/machine"
)

// imageLine is a line of the stream that answers the making of an image.
type imageLine struct {
	Type  string    `json:"type"`
	Data  string    `json:"data,omitempty"`
	Time  time.Time `json:"time"`
	Image imageInfo `json:"image,omitzero"`
	lineFailure
}

// streamImage answers with each line that work writes to progress, and then with
// the image or the error. An error before the first line gets a real status.
// work may go on reading the request's body, and may write from any goroutine.
func (a *api) streamImage(w http.ResponseWriter, r request, work func(progress io.Writer) (machine.Image, error)) error {
	if r.ContentLength != 0 && r.ProtoMajor == 1 {
		_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 needs no asking
		// work may leave the body unread, and net/http then panics at the next request.
		w.Header().Set("Connection", "close")
	}
	stream := &imageStream{w: w}
	img, err := work(stream)

	stream.mu.Lock()
	defer stream.mu.Unlock()
	stream.ended = true
	if err != nil && !stream.begun {
		return err
	}
	stream.sendPartialLocked()
	if err != nil {
		stream.sendLocked(imageLine{Type: "error", lineFailure: a.explain(r.Request, err).inLine()})
	} else {
		stream.sendLocked(imageLine{Type: "complete", Data: "Image " + img.Name + " is ready", Image: a.toImage(img)})
	}
	return nil
}

// imageStream turns text into lines of the type "info". Writing never fails: a
// client that leaves ends the request's context.
type imageStream struct {
	w http.ResponseWriter

	mu           sync.Mutex
	partial      []byte
	begun, ended bool
}

func (s *imageStream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for rest := p; len(rest) > 0 && !s.ended; {
		text, _, whole := bytes.Cut(rest[:min(len(rest), maxEventData-len(s.partial))], []byte("\n"))
		s.partial, rest = append(s.partial, text...), rest[len(text):]
		if whole {
			rest = rest[1:]
		}
		if whole || len(s.partial) == maxEventData {
			s.sendPartialLocked()
		}
	}
	return len(p), nil
}

func (s *imageStream) sendPartialLocked() {
	// Of a line that redraws itself, a terminal would be left with the last part.
	text := strings.TrimRight(string(s.partial), "\r")
	if text = text[strings.LastIndexByte(text, '\r')+1:]; text != "" {
		s.sendLocked(imageLine{Type: "info", Data: text})
	}
	s.partial = s.partial[:0]
}

func (s *imageStream) sendLocked(line imageLine) {
	s.begun, line.Time = true, time.Now().UTC()
	sendProgress(s.w, line)
}
