package sprites

import (
	"errors"
	"io"
	"mime/multipart"
	"net/http"
	"sync"

	"github.com/roostvm/roost/internal/catalog"
	"github.com/roostvm/roost/internal/catalog/dockerfile"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image/oci"
	"github.com/roostvm/roost/internal/machine"
)

var errBuildForm = fault.New(fault.Invalid, "the body must be multipart/form-data with the parts dockerfile, options and context; "+
	"only dockerfile is required, and context comes last")

func (a *api) buildDockerfile(w http.ResponseWriter, r request) error {
	form, err := r.MultipartReader()
	if err != nil {
		return errBuildForm
	}
	options, err := readBuildForm(form)
	if err != nil {
		return err
	}
	if options.Context != nil {
		options.Context = upload{options.Context}
	}
	return a.streamImage(w, r, func(progress io.Writer) (machine.Image, error) {
		return a.Catalog.Build(r.Context(), r.ref(), options, &afterUpload{Writer: progress, body: r.Body})
	})
}

// readBuildForm reads up to the context, which it leaves to be streamed.
func readBuildForm(form *multipart.Reader) (catalog.BuildOptions, error) {
	var (
		o    catalog.BuildOptions
		body struct {
			Args        map[string]string          `json:"args"`
			Target      string                     `json:"target"`
			Credentials map[string]oci.Credentials `json:"credentials"`
		}
	)
	for seen := map[string]bool{}; o.Context == nil; {
		part, err := form.NextPart()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil || seen[part.FormName()] {
			return o, errBuildForm
		}
		seen[part.FormName()] = true
		switch part.FormName() {
		case "dockerfile":
			o.Dockerfile.Text, err = io.ReadAll(io.LimitReader(upload{part}, dockerfile.MaxBytes+1))
		case "options":
			err = readJSON(request{Request: &http.Request{Body: part}}, &body)
		case "context":
			o.Context = part
		default:
			err = errBuildForm
		}
		if err != nil {
			return o, err
		}
	}
	if o.Dockerfile.Text == nil {
		return o, errBuildForm
	}
	o.Dockerfile.Args, o.Dockerfile.Target, o.Credentials = body.Args, body.Target, body.Credentials
	return o, nil
}

// afterUpload reads the end of a request's body before the first line of progress,
// which follows the upload. Only from then on does net/http notice a client leaving.
type afterUpload struct {
	io.Writer
	body io.Reader
	once sync.Once
}

func (a *afterUpload) Write(p []byte) (int, error) {
	a.once.Do(func() { _, _ = io.Copy(io.Discard, a.body) }) // a failure ends the request's context
	return a.Writer.Write(p)
}
