package cli

import (
	"fmt"
	"io"
	"time"
)

const transferInterval = 2 * time.Second

// transfer tells now and then how much has been read.
type transfer struct {
	r        io.Reader
	out      io.Writer
	verb     string
	bytes    int64
	total    int64
	reported time.Time
}

// newTransfer takes a total of zero for one that is not known.
func newTransfer(r io.Reader, out io.Writer, verb string, total int64) *transfer {
	return &transfer{r: r, out: out, verb: verb, total: total, reported: time.Now()}
}

func (t *transfer) Read(p []byte) (int, error) {
	n, err := t.r.Read(p)
	if t.bytes += int64(n); time.Since(t.reported) >= transferInterval {
		t.reported = time.Now()
		line := t.verb + " " + formatSize(t.bytes)
		if t.total > 0 {
			line += fmt.Sprintf(" of %s (%d%%)", formatSize(t.total), t.bytes*100/t.total)
		}
		fmt.Fprintln(t.out, line)
	}
	return n, err
}
