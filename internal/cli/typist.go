package cli

import (
	"errors"
	"io"
	"time"
)

const (
	endKey = 0x04 // Ctrl-D
	// endKeyPause keeps a program that answers the key from being flooded with it.
	endKeyPause = 100 * time.Millisecond
)

// typist types its input, and then Ctrl-D whenever there has been output. Once would not
// do: the key is lost if it comes before the shell's line editor has the terminal.
type typist struct {
	input          io.Reader
	screen         io.Writer
	printed, done  chan struct{}
	midLine, ended bool
}

func (t *typist) Write(p []byte) (int, error) {
	select {
	case t.printed <- struct{}{}:
	default:
	}
	return t.screen.Write(p)
}

func (t *typist) Read(p []byte) (int, error) {
	if !t.ended {
		n, err := t.input.Read(p)
		if n > 0 {
			t.midLine = p[n-1] != '\n' && p[n-1] != '\r'
		}
		if t.ended = errors.Is(err, io.EOF); !t.ended {
			return n, err
		} else if n > 0 {
			return n, nil
		}
	}
	if t.midLine { // where the key would only delete
		t.midLine = false
		return copy(p, "\n"), nil
	}
	select {
	case <-t.printed:
		time.Sleep(endKeyPause)
		return copy(p, []byte{endKey}), nil
	case <-t.done:
		return 0, io.EOF
	}
}
