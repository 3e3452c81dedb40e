package mcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"io"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/roostvm/roost/client"
)

const (
	// defaultCodeTimeout is under the minute after which most clients give up on a call.
	defaultCodeTimeout = 50 * time.Second
	// A model's API refuses a whole conversation that has more than these in it.
	maxImages, maxImageBytes, maxImageSide = 8, 3 << 20, 8000
)

func (h *Handler) addCodeTools() {
	add(h, about{"run_code", "Run code", destroys | reachesOut,
		"Run Python, JavaScript, TypeScript or Bash in a sprite's interpreter, as in a notebook: variables and imports last from one call to the next. " +
			"Returns the output, the value of the last expression, and plots as images. An error in the code is an ordinary result. " +
			"For Python, create the sprite from the image code-interpreter, which has pandas, NumPy and matplotlib."}, call.runCode)
}

type codeArguments struct {
	onSprite
	Code     string   `json:"code" jsonschema:"The code to run"`
	Language string   `json:"language,omitempty" jsonschema:"python, javascript, typescript or bash. Default: python"`
	Context  string   `json:"context,omitempty" jsonschema:"Rarely needed: the id of a context that was made in another way, in place of language"`
	Env      []string `json:"env,omitempty" jsonschema:"Variables for this call, as KEY=VALUE"`
	Timeout  span     `json:"timeout,omitempty" jsonschema:"Interrupt the code after this long, up to 10m. Default 50s"`
}

func (codeArguments) adapt(arguments object) { adaptEnv(arguments) }

type codeResult struct {
	Stdout   string     `json:"stdout"`
	Stderr   string     `json:"stderr"`
	Results  string     `json:"results" jsonschema:"What the code displayed, and the value of its last expression, as text"`
	Images   int        `json:"images" jsonschema:"How many images come with this result"`
	Error    *codeError `json:"error,omitempty" jsonschema:"What the code raised"`
	TimedOut bool       `json:"timed_out,omitempty"`
	Note     string     `json:"note,omitempty"`

	pictures []sdk.Content
}

type codeError struct {
	Name      string `json:"name"`
	Value     string `json:"value"`
	Traceback string `json:"traceback"`
}

func (r codeResult) images() []sdk.Content { return r.pictures }

func (r codeResult) text() string {
	titled := func(title, text string) string {
		if text == "" {
			return ""
		}
		return title + ":\n" + text
	}
	raised := ""
	if r.Error != nil {
		raised = paragraphs("error: "+r.Error.Name+": "+r.Error.Value, r.Error.Traceback)
	}
	return cmp.Or(paragraphs(titled("stdout", r.Stdout), titled("stderr", r.Stderr), titled("results", r.Results), raised, r.Note), "The code ran, and gave no output.")
}

func (c call) runCode(ctx context.Context, in codeArguments) (codeResult, error) {
	env, envErr := parseEnv(in.Env)
	timeout, timeoutErr := in.Timeout.parse("timeout", defaultCodeTimeout, maxWait)
	if err := errors.Join(envErr, timeoutErr); err != nil {
		return codeResult{}, err
	}
	timeout = cmp.Or(timeout, maxWait)
	running, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var seen notebook
	err := c.machine(in.onSprite).StreamCode(running, in.Code, client.CodeOptions{Language: in.Language, Context: in.Context, Env: env}, seen.take)
	result := seen.result()
	if err != nil && running.Err() != nil && ctx.Err() == nil {
		result.TimedOut = true
		result.Note = paragraphs(result.Note, fmt.Sprintf("The code was interrupted after %s. Give a longer timeout, or run long work with exec.", timeout))
		return result, nil
	}
	if err != nil && seen.begun {
		err = withSequel{err, "Before that:\n" + result.text()}
	}
	return result, err
}

// notebook gathers the events of a run, in bounded memory.
type notebook struct {
	begun                  bool
	stdout, stderr, values clip
	raised                 *codeError
	pictures               []sdk.Content
	pictureBytes, leftOut  int
}

func (n *notebook) take(event client.CodeEvent) error {
	n.begun = true
	_, _ = io.WriteString(&n.stdout, event.Stdout) // a clip takes everything
	_, _ = io.WriteString(&n.stderr, event.Stderr)
	if e := event.Exception; e != nil {
		var traceback clip
		_, _ = io.WriteString(&traceback, e.Traceback)
		n.raised = &codeError{Name: shorten(e.Name, 200), Value: shorten(e.Value, 2000), Traceback: traceback.text(codeGap)}
	}
	if r := event.Result; r != nil {
		if text := r.Readable(); text != "" {
			_, _ = io.WriteString(&n.values, strings.TrimSuffix(text, "\n")+"\n")
		}
		if len(r.PNG) > 0 {
			n.addImage(r.PNG, "image/png", png.DecodeConfig)
		} else if len(r.JPEG) > 0 {
			n.addImage(r.JPEG, "image/jpeg", jpeg.DecodeConfig)
		}
	}
	return nil
}

func (n *notebook) addImage(data []byte, mimeType string, describe func(io.Reader) (image.Config, error)) {
	size, err := describe(bytes.NewReader(data))
	if err != nil || max(size.Width, size.Height) > maxImageSide || len(n.pictures) == maxImages || n.pictureBytes+len(data) > maxImageBytes {
		n.leftOut++
		return
	}
	n.pictures, n.pictureBytes = append(n.pictures, &sdk.ImageContent{Data: data, MIMEType: mimeType}), n.pictureBytes+len(data)
}

func codeGap(_, length int64) string {
	return fmt.Sprintf("%d bytes are left out here. Print less, or write to a file and call file_read", length)
}

func (n *notebook) result() codeResult {
	r := codeResult{
		Stdout: n.stdout.text(codeGap), Stderr: n.stderr.text(codeGap), Results: n.values.text(codeGap),
		Images: len(n.pictures), Error: n.raised, pictures: n.pictures,
	}
	if n.leftOut > 0 {
		r.Note = fmt.Sprintf("Images left out: %d. A call returns up to %d sound PNG or JPEG images, of %d MiB together and %d pixels a side.",
			n.leftOut, maxImages, maxImageBytes>>20, maxImageSide)
	}
	return r
}
