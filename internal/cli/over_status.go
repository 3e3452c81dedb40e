package cli

import (
	"fmt"
	"io"
	"os"
)

// overStatus writes lines in place of the one that working keeps redrawing.
type overStatus struct{ io.Writer }

func (w overStatus) Write(p []byte) (int, error) {
	if isTerminal(os.Stderr) {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
	return w.Writer.Write(p)
}
