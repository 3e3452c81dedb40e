package catalog

import (
	"io"
	"strings"
)

// maxLineBytes bounds what recipeOutput holds back for a line's end.
const maxLineBytes = 8 << 10

// recipeOutput passes on a recipe's output by lines, without the host's paths and
// without mmdebstrap's remarks on its own workings.
type recipeOutput struct {
	to      io.Writer
	hostDir string
	partial string
}

func (o *recipeOutput) Write(p []byte) (int, error) {
	text := o.partial + string(p)
	end := strings.LastIndexByte(text, '\n') + 1
	if len(text)-end > maxLineBytes {
		end = len(text)
	}
	o.partial = text[end:]
	for line := range strings.Lines(text[:end]) {
		if strings.HasPrefix(line, "I: running --") || strings.HasPrefix(line, "W: Download is performed unsandboxed") {
			continue
		}
		if _, err := io.WriteString(o.to, strings.ReplaceAll(line, o.hostDir, "")); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// flush passes on a last line that has no end.
func (o *recipeOutput) flush() {
	if o.partial != "" {
		_, _ = o.Write([]byte("\n")) // the image is worth more than its progress
	}
}
