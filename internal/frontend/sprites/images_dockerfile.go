package sprites

import (
	"errors"
	"io"
	"mime/multipart"
	"net/http"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/catalog"
	"github.com/roostvm/roost/internal/catalog/dockerfile"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image/oci"
	"github.com/roostvm/roost/internal/jsonapi"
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
	options.Operator = r.principal.May(auth.Operate)
	if options.Context != nil {
		options.Context = &lastPart{Reader: upload{options.Context}, form: form, body: r.Body}
	} else {
		finishBody(r.Body)
	}
	return a.streamImage(w, r, func(progress io.Writer) (machine.Image, error) {
		return a.Catalog.Build(r.Context(), r.ref(), options, progress)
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
			Isolation   string                     `json:"isolation"`
			CPUs        int                        `json:"cpus"`
			MemoryBytes int64                      `json:"memory_bytes"`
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
	o.Isolation, o.CPUs, o.MemoryBytes = body.Isolation, body.CPUs, body.MemoryBytes
	return o, nil
}

// lastPart fails at its end if another part follows, which would go unheeded.
type lastPart struct {
	io.Reader
	form *multipart.Reader
	body io.Reader
	err  error
}

func (l *lastPart) Read(p []byte) (n int, _ error) {
	if l.err != nil {
		return 0, l.err
	}
	if n, l.err = l.Reader.Read(p); errors.Is(l.err, io.EOF) {
		if _, err := l.form.NextPart(); !errors.Is(err, io.EOF) {
			l.err = errBuildForm
		}
		finishBody(l.body)
	}
	return n, l.err
}

// finishBody reads past the end of a form. Only at the end of the body does net/http
// begin to notice a client that leaves.
func finishBody(body io.Reader) {
	_, _ = io.CopyN(io.Discard, body, jsonapi.MaxBody) // a failure ends the request's context
}
