package guest_test

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/link"
	"github.com/roostvm/roost/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// scripted returns a client whose agent answers every call with these bytes.
func scripted(t *testing.T, answer []byte) (context.Context, *guest.Client) {
	agent := link.NewAgent(func(conn net.Conn) {
		_, _ = wire.NewReader(conn, wire.MaxRequest).Next()
		_, _ = conn.Write(answer)
		conn.Close()
	})
	var serving sync.WaitGroup
	client := guest.New(func(context.Context) (net.Conn, error) {
		serving.Wait()
		ours, theirs := net.Pipe()
		serving.Go(func() { _ = agent.Serve(theirs) })
		return ours, nil
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(func() {
		cancel()
		client.Close()
		serving.Wait()
		agent.Close()
	})
	return ctx, client
}

func message(kind wire.Kind, payload string) string {
	return string(wire.Message{Kind: kind, Payload: []byte(payload)}.Append(nil))
}

func run(ctx context.Context, c *guest.Client) error {
	s, err := c.Start(ctx, wire.Command{}, wire.Attach{})
	if err != nil {
		return err
	}
	defer s.Close()
	for {
		if event, err := s.Next(ctx); err != nil || event.Kind == guest.Exit {
			return err
		}
	}
}

func read(ctx context.Context, c *guest.Client) error {
	r, _, err := c.ReadFile(ctx, wire.Path{})
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = io.Copy(io.Discard, r)
	return err
}

func list(ctx context.Context, c *guest.Client) error {
	_, err := c.List(ctx, wire.List{})
	return err
}

func writeForever(ctx context.Context, c *guest.Client) error {
	_, err := c.WriteFile(ctx, wire.Write{}, rand.NewChaCha8([32]byte{}))
	return err
}

var (
	started = message(wire.KindReply, `{"id":"1"}`)
	exited  = message(wire.KindExit, `{"code":0}`)
	opened  = message(wire.KindReply, `{"size":3}`)
	end     = message(wire.KindEnd, "")

	badAnswers = map[string]struct {
		call   func(context.Context, *guest.Client) error
		answer string
	}{
		"nothing":            {run, ""},
		"huge message":       {run, "\x02\xff\xff\xff\xff"},
		"id with a path":     {run, message(wire.KindReply, `{"id":"../1"}`) + exited},
		"negative offset":    {run, message(wire.KindReply, `{"id":"1","offset":-1}`) + exited},
		"no exit":            {run, started + message(wire.KindStdout, "half")},
		"long chunk":         {run, started + message(wire.KindStdout, strings.Repeat("x", wire.MaxChunk+1)) + exited},
		"ack of no input":    {run, started + message(wire.KindInputAck, "5") + exited},
		"status of 256":      {run, started + message(wire.KindExit, `{"code":256}`)},
		"file without end":   {read, opened + message(wire.KindData, "abc")},
		"short file":         {read, opened + message(wire.KindData, "ab") + end},
		"long file":          {read, opened + message(wire.KindData, "abcd") + end},
		"list without end":   {list, message(wire.KindItem, "{}")},
		"success too early":  {writeForever, opened},
		"hang-up mid-upload": {writeForever, ""},
	}
)

func TestBadAnswersLoseTheCall(t *testing.T) {
	for name, test := range badAnswers {
		t.Run(name, func(t *testing.T) {
			if err := test.call(scripted(t, []byte(test.answer))); !errors.Is(err, guest.ErrLost) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestListsAreBounded(t *testing.T) {
	err := list(scripted(t, []byte(strings.Repeat(message(wire.KindItem, "{}"), wire.MaxItems+1)+end)))
	if e, ok := errors.AsType[*wire.Error](err); !ok || e.Code != "E2BIG" {
		t.Errorf("got %v", err)
	}
}

func TestErrorsAreShortAndPrintable(t *testing.T) {
	err := list(scripted(t, []byte(message(wire.KindError, `{"message":"\u001b[2J\n`+strings.Repeat("x", 9000)+`"}`))))
	if text := err.Error(); !strings.HasPrefix(text, "?[2J?x") || len(text) > 1024 {
		t.Errorf("got %q", text)
	}
}

func TestCallsWaitForTheLink(t *testing.T) {
	c := guest.New(func(ctx context.Context) (net.Conn, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	})
	waiting := make(chan error)
	go func() { waiting <- c.Sync(t.Context()) }()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := c.Sync(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with a deadline: got %v", err)
	}
	c.Close()
	if err := <-waiting; !errors.Is(err, guest.ErrLost) {
		t.Errorf("after Close: got %v", err)
	}
}

func FuzzAnswers(f *testing.F) {
	f.Add([]byte(started + message(wire.KindStderr, "x") + exited))
	f.Add([]byte(opened + message(wire.KindData, "abc") + end))
	for _, test := range badAnswers {
		f.Add([]byte(test.answer))
	}
	f.Fuzz(func(t *testing.T, answer []byte) {
		ctx, c := scripted(t, answer)
		for _, err := range []error{run(ctx, c), read(ctx, c), list(ctx, c), writeForever(ctx, c)} {
			if _, reported := errors.AsType[*wire.Error](err); err != nil && !reported && !errors.Is(err, guest.ErrLost) {
				t.Errorf("got %v", err)
			}
		}
	})
}
