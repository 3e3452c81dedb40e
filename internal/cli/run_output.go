package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

// What one run may put on this computer's disk.
const (
	maxSavedImages     = 1000
	maxSavedImageBytes = 1 << 30
)

// codePrinter shows the events of a run.
type codePrinter struct {
	cmd *cobra.Command
	// images is nil where no file can be written.
	images *imageFiles
	raised bool
	// unsaved is why an image could not be saved. The code goes on regardless.
	unsaved error
	// rawOut and rawErr are set for a file or a pipe, which gets the bytes as they are.
	rawOut, rawErr bool
	// midLine says that standard output does not end with a line break.
	midLine bool
}

func newCodePrinter(cmd *cobra.Command, dir string) *codePrinter {
	if overSSH(cmd) != nil { // the files would be the server's, and a pipe here may end at a terminal
		return &codePrinter{cmd: cmd}
	}
	return &codePrinter{cmd: cmd, images: &imageFiles{dir: dir}, rawOut: !isTerminal(os.Stdout), rawErr: !isTerminal(os.Stderr)}
}

func (p *codePrinter) print(event client.CodeEvent) error {
	switch {
	case event.Stdout != "":
		return p.out(event.Stdout)
	case event.Stderr != "":
		return writeCodeText(p.cmd.ErrOrStderr(), event.Stderr, p.rawErr)
	case event.Result != nil:
		return p.result(*event.Result)
	case event.Exception != nil:
		p.raised = true
		return writeCodeText(p.cmd.ErrOrStderr(), describeException(*event.Exception), false)
	}
	return nil
}

func (p *codePrinter) out(text string) error {
	p.midLine = !strings.HasSuffix(text, "\n")
	return writeCodeText(p.cmd.OutOrStdout(), text, p.rawOut)
}

func (p *codePrinter) result(r client.CodeResult) error {
	if data, extension := imageOf(r); data != nil {
		p.save(data, extension)
		return nil
	}
	text := r.Readable()
	if text == "" {
		return nil
	}
	if p.midLine {
		text = "\n" + text
	}
	return p.out(strings.TrimSuffix(text, "\n") + "\n")
}

func (p *codePrinter) save(data []byte, extension string) {
	if p.images == nil {
		notef(p.cmd, "An image (%s, %s) is not saved over SSH. --json prints it in base64.", extension, formatSize(int64(len(data))))
		return
	}
	if p.unsaved != nil {
		return
	}
	path, err := p.images.save(data, extension)
	if err != nil {
		p.unsaved = fmt.Errorf("the code ran, but not all of its images are saved: %w", err)
		return
	}
	notef(p.cmd, "Saved %s", path)
}

func imageOf(r client.CodeResult) (data []byte, extension string) {
	switch {
	case len(r.PNG) > 0:
		return r.PNG, "png"
	case len(r.JPEG) > 0:
		return r.JPEG, "jpg"
	case r.SVG != "":
		return []byte(r.SVG), "svg"
	case len(r.PDF) > 0:
		return r.PDF, "pdf"
	}
	return nil, ""
}

// describeException gives the traceback, and the name and the value unless it has them.
func describeException(e client.CodeException) string {
	text := strings.TrimSpace(withoutControls(e.Traceback))
	if summary := strings.TrimSpace(e.Name + ": " + e.Value); !strings.Contains(text, e.Name) || !strings.Contains(text, strings.TrimSpace(e.Value)) {
		text = strings.TrimSpace(text + "\n" + summary)
	}
	return text + "\n"
}

func writeCodeText(w io.Writer, text string, raw bool) error {
	if !raw {
		text = withoutControls(text)
	}
	_, err := io.WriteString(w, text)
	return err
}

var controlSequence = regexp.MustCompile("\x1b\\[[0-?]*[ -/]*[@-~]")

// withoutControls keeps a program's output from steering the terminal. Unlike plain, it leaves
// tabs and line ends, with which tables and progress bars are drawn.
func withoutControls(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' && r != '\r' {
			return -1
		}
		return r
	}, controlSequence.ReplaceAllString(text, ""))
}

// imageFiles saves a run's images under names that are free.
type imageFiles struct {
	dir                string
	last, count, bytes int
}

func (f *imageFiles) save(data []byte, extension string) (path string, err error) {
	if f.count, f.bytes = f.count+1, f.bytes+len(data); f.count > maxSavedImages || f.bytes > maxSavedImageBytes {
		return "", fmt.Errorf("a run saves at most %d images and %s; write more to files in the machine, and fetch them with roost cp",
			maxSavedImages, formatSize(maxSavedImageBytes))
	}
	if err := os.MkdirAll(cmp.Or(f.dir, "."), 0o777); err != nil {
		return "", fmt.Errorf("%w; choose another directory with --images", err)
	}
	for {
		f.last++
		path = filepath.Join(f.dir, fmt.Sprintf("image-%d.%s", f.last, extension))
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return "", fmt.Errorf("%w; choose another directory with --images", err)
		}
		_, err = file.Write(data)
		if err = errors.Join(err, file.Close()); err != nil {
			return "", errors.Join(err, os.Remove(path))
		}
		return path, nil
	}
}
