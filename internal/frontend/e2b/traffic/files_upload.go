package traffic

import (
	"errors"
	"io"
	"math"
	"mime"
	"mime/multipart"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// maxReport bounds the answer to a batch, which is held until the last file is written.
	maxReport = 16 << 20
	// maxFormFiller bounds what a form has between two files. A file itself is bounded by
	// the guest's disk, and so is all that gzip can make the host unpack.
	maxFormFiller = 1 << 20

	metadataHeader              = "x-metadata-"
	maxMetadataKey, maxMetadata = 246, 4096
)

// uploaded is a file in the answer to an upload.
type uploaded struct {
	Name     string            `json:"name"`
	Path     string            `json:"path"`
	Type     string            `json:"type"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

// writeFunc replaces a file and its metadata, if content ends with io.EOF.
type writeFunc func(path string, metadata map[string]string, content io.Reader) (wire.Entry, error)

func serveUpload(w http.ResponseWriter, r *http.Request, v *visit) error {
	files := v.filesAt(r.URL.Query().Get("path"))
	body, count := patientBody{r.Body, http.NewResponseController(w)}, 0
	written, err := receiveFiles(r, body, func(path string, metadata map[string]string, content io.Reader) (wire.Entry, error) {
		if count++; count == 1 {
			v.About(path)
		} else {
			v.Note("files", strconv.Itoa(count))
		}
		return files.Write(r.Context(), path, metadata, content)
	})
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, written)
	return nil
}

// receiveFiles writes each file of a request as it arrives. A failure leaves those before it.
func receiveFiles(r *http.Request, body io.Reader, write writeFunc) ([]uploaded, error) {
	metadata, err := metadataOf(r.Header)
	if err != nil {
		return nil, err
	}
	if body, err = unpacked(r.Header, body); err != nil {
		return nil, err
	}
	b := &batch{write: write, metadata: metadata}
	path := r.URL.Query().Get("path")
	switch kind, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); {
	case kind == "multipart/form-data":
		err = b.addForm(body, params["boundary"], path)
	case kind != "application/octet-stream":
		err = fault.New(fault.Invalid, "send files as multipart/form-data, or one as application/octet-stream, and not as %.80q", kind)
	case path == "":
		err = fault.New(fault.Invalid, "an upload of application/octet-stream needs the query parameter path")
	default:
		err = b.add(path, body)
	}
	return b.files, err
}

func metadataOf(h http.Header) (map[string]string, error) {
	metadata, size := map[string]string{}, 0
	for name, values := range h {
		key, ok := strings.CutPrefix(strings.ToLower(name), metadataHeader)
		if !ok {
			continue
		}
		value := strings.Join(values, ", ")
		switch size += len(key) + len(value); {
		case key == "" || len(key) > maxMetadataKey:
			return nil, fault.New(fault.Invalid, "a metadata key has from 1 to %d bytes, not %d", maxMetadataKey, len(key))
		case strings.ContainsFunc(value, func(c rune) bool { return c < ' ' || c > '~' }):
			return nil, fault.New(fault.Invalid, "the metadata value of %q is not printable ASCII; encode it", key)
		case size > maxMetadata:
			return nil, fault.New(fault.Invalid, "a file's metadata has at most %d bytes of keys and values; keep more in a file", maxMetadata)
		}
		metadata[key] = value
	}
	return metadata, nil
}

func unpacked(h http.Header, body io.Reader) (io.Reader, error) {
	switch coding := strings.ToLower(strings.Join(h.Values("Content-Encoding"), ", ")); coding {
	case "", "identity":
		return body, nil
	case "gzip":
		r, err := gzip.NewReader(body)
		if err != nil {
			return nil, brokenUpload(err)
		}
		return r, nil
	default:
		return nil, fault.New(fault.Invalid, "an upload's Content-Encoding is gzip or none, not %.40q", coding)
	}
}

// batch is the files of one request.
type batch struct {
	write    writeFunc
	metadata map[string]string
	files    []uploaded
	report   int // bytes
}

func (b *batch) add(path string, content io.Reader) error {
	if b.report > maxReport {
		return fault.New(fault.TooLarge, "the batch has too many files; the first %d are written, so send the rest in another", len(b.files))
	}
	entry, err := b.write(path, b.metadata, clientReader{content})
	if err != nil {
		return err
	}
	b.files = append(b.files, uploaded{Name: entry.Name, Path: entry.Path, Type: "file", Metadata: b.metadata})
	b.report += 64 + len(entry.Name) + len(entry.Path)
	for key, value := range b.metadata {
		b.report += 8 + len(key) + len(value)
	}
	return nil
}

// addForm writes the parts named file. A path takes the place of the name of the only one.
func (b *batch) addForm(body io.Reader, boundary, path string) error {
	// Package multipart would take an end among a part's headers for the form's. The line
	// break is for a form whose last line has none.
	body = io.MultiReader(body, strings.NewReader("\r\n"), cutShort{})
	limited := &io.LimitedReader{R: body, N: maxFormFiller}
	form := multipart.NewReader(limited, boundary)
	for {
		part, err := form.NextRawPart()
		switch {
		case err != nil && limited.N == 0:
			return fault.New(fault.TooLarge, "the form has over 1 MiB that is not in a part named file; leave that out")
		case err == io.EOF && len(b.files) == 0: //nolint:errorlint // a wrapped one is a form that was cut short
			return fault.New(fault.Invalid, "the form has no part named file; send each file as one")
		case err == io.EOF: //nolint:errorlint // as above
			return nil
		case err != nil:
			return brokenUpload(err)
		}
		name, isFile, err := fileOf(part)
		switch {
		case err != nil:
			return err
		case !isFile:
			continue
		case path != "" && len(b.files) > 0:
			return fault.New(fault.Invalid, "the form has several files for one path, and only the first is written; leave out the query parameter path")
		case path != "":
			name = path
		case name == "":
			return fault.New(fault.Invalid, "a file has no name; give the query parameter path, or the part's filename")
		}
		limited.N = math.MaxInt64
		if err := b.add(name, part); err != nil {
			return err
		}
		limited.N = maxFormFiller
	}
}

// cutShort is what follows the body of a form, and is never reached in a whole one.
type cutShort struct{}

func (cutShort) Read([]byte) (int, error) { return 0, io.ErrUnexpectedEOF }

// formEscapes undoes what browsers and both SDKs do to a file's name. Python escapes the other
// control characters too, but a name is likelier to hold "%10" than one of those.
var formEscapes = strings.NewReplacer("%22", `"`, "%0A", "\n", "%0D", "\r")

// backslashes matches each one, with the character after it if it is an escape. Python
// doubles them in a name. JavaScript leaves them, and package mime would drop some.
var backslashes = regexp.MustCompile(`\\(\\|".)?`)

// fileOf returns a part's whole path, of which its FileName would give only the last step.
func fileOf(part *multipart.Part) (path string, isFile bool, _ error) {
	disposition := part.Header.Get("Content-Disposition")
	_, params, err := mime.ParseMediaType(backslashes.ReplaceAllStringFunc(disposition, func(found string) string {
		if found == `\` {
			return `\\`
		}
		return found
	}))
	if err != nil {
		return "", false, fault.New(fault.Invalid, "the form has a part whose Content-Disposition, %.200q, cannot be read; send that file as application/octet-stream", disposition)
	}
	return formEscapes.Replace(params["filename"]), params["name"] == "file", nil
}

// clientReader tells the client's failures from the server's.
type clientReader struct{ io.Reader }

func (r clientReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // only this is the end of a whole file
		err = brokenUpload(err)
	}
	return n, err
}

func brokenUpload(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fault.New(timedOut, "nothing of the upload came for %s, and the file is as it was; send it again", transferPatience)
	}
	return fault.New(fault.Invalid, "the upload is cut short or malformed (%.200v), and the file is as it was; send it again", err)
}

// patientBody fails a read that takes longer than transferPatience.
type patientBody struct {
	io.Reader
	client *http.ResponseController
}

func (b patientBody) Read(p []byte) (int, error) {
	_ = b.client.SetReadDeadline(time.Now().Add(transferPatience)) // the read fails if this does
	defer b.client.SetReadDeadline(time.Time{})                    //nolint:errcheck // as above
	return b.Reader.Read(p)
}
