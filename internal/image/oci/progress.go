package oci

import (
	"fmt"
	"io"
	"time"

	"github.com/docker/go-units"
)

const progressInterval = 2 * time.Second

// counter counts what is written to it, and reports in a line now and then.
type counter struct {
	out         io.Writer
	title       string
	done, total int64
	reported    time.Time
}

func newCounter(out io.Writer, title string, total int64) *counter {
	fmt.Fprintf(out, "%s (%s)\n", title, units.BytesSize(float64(total)))
	return &counter{out: out, title: title, total: total, reported: time.Now()}
}

func (c *counter) Write(p []byte) (int, error) {
	c.done += int64(len(p))
	if time.Since(c.reported) >= progressInterval {
		c.reported = time.Now()
		fmt.Fprintf(c.out, "%s (%s of %s)\n", c.title, units.BytesSize(float64(c.done)), units.BytesSize(float64(c.total)))
	}
	return len(p), nil
}
