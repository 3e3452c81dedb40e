package connector

import (
	"bytes"
	"io"
)

// WithoutAnswers wraps the output of the package log. There, net/http quotes what an
// upstream has sent past the end of an answer, which may be a credential.
func WithoutAnswers(log io.Writer) io.Writer { return withoutAnswers{log} }

type withoutAnswers struct{ io.Writer }

func (w withoutAnswers) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("Unsolicited response received")) {
		return len(line), nil
	}
	return w.Writer.Write(line)
}
