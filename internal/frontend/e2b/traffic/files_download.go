package traffic

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/wire"
)

// transferPatience is how long a client may go without sending or taking a byte of a file.
const transferPatience = 10 * time.Minute

func serveDownload(w http.ResponseWriter, r *http.Request, v *visit) error {
	name := r.URL.Query().Get("path")
	files := v.filesAt(name)
	return sendFile(w, r, func(offset int64) (io.ReadCloser, wire.Entry, error) { return files.Read(r.Context(), name, offset) })
}

// sendFile answers with the file that open reads, or with the range of it that is asked for.
func sendFile(w http.ResponseWriter, r *http.Request, open func(offset int64) (io.ReadCloser, wire.Entry, error)) error {
	body, entry, err := open(0)
	if err != nil {
		return err
	}
	file := &remoteFile{open: open, entry: entry, body: body, client: http.NewResponseController(w)}
	defer file.close()
	h := w.Header()
	h.Set("Content-Type", passiveType(entry.Name))
	h.Set("Content-Disposition", cmp.Or(mime.FormatMediaType("attachment", map[string]string{"filename": entry.Name}), "attachment"))
	h.Add("Vary", "Accept-Encoding")
	if strings.Contains(r.Header.Get("Range"), ",") { // each range would cost a call
		r.Header.Del("Range")
	}
	if entry.Size > 0 && r.Method == http.MethodGet && r.Header.Get("Range") == "" && wantsGzip(r.Header) {
		h.Set("Content-Encoding", "gzip")
		return compress(w, file)
	}
	h.Set("Etag", fmt.Sprintf(`"%x-%x"`, entry.ModTime.UnixNano(), entry.Size))
	http.ServeContent(w, r, "", entry.ModTime, file)
	return file.err
}

func compress(w io.Writer, r io.Reader) error {
	packed, err := gzip.NewWriterLevel(w, gzip.BestSpeed)
	if err == nil {
		_, err = io.Copy(packed, r)
	}
	if err != nil {
		return err // without the trailer, so that a part is not taken for the whole
	}
	return packed.Close()
}

// wantsGzip reports whether the client asks for gzip in particular. Every HTTP library offers
// it among other codings unasked, and compressing is slower than a local network.
func wantsGzip(h http.Header) bool {
	var taken []string
	for item := range strings.SplitSeq(strings.ToLower(strings.Join(h.Values("Accept-Encoding"), ",")), ",") {
		coding, weight, _ := strings.Cut(strings.ReplaceAll(item, " ", ""), ";q=")
		if q, err := strconv.ParseFloat(weight, 64); err != nil || q > 0 {
			taken = append(taken, coding)
		}
	}
	return len(taken) == 1 && taken[0] == "gzip"
}

// passiveType names only the types that a page can show but never runs. A guest's script or
// style sheet would count as one of the console's origin.
func passiveType(name string) string {
	full := mime.TypeByExtension(path.Ext(name))
	bare, _, _ := strings.Cut(full, ";")
	switch kind, _, _ := strings.Cut(bare, "/"); {
	case kind == "image", kind == "audio", kind == "video":
	case bare == "text/plain", bare == "text/csv", bare == "application/json", bare == "application/pdf":
	default:
		return "application/octet-stream"
	}
	return full
}

// remoteFile lets http.ServeContent seek in a guest's file, by opening it again.
type remoteFile struct {
	open   func(offset int64) (io.ReadCloser, wire.Entry, error)
	entry  wire.Entry
	client *http.ResponseController

	body       io.ReadCloser
	at, wanted int64
	// err is the failure, which ServeContent keeps to itself.
	err error
}

func (f *remoteFile) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekCurrent:
		offset += f.wanted
	case io.SeekEnd:
		offset += f.entry.Size
	}
	f.wanted = offset
	return offset, nil
}

func (f *remoteFile) Read(p []byte) (int, error) {
	if f.at != f.wanted {
		if f.err = f.reopen(); f.err != nil {
			return 0, f.err
		}
	}
	n, err := f.body.Read(p)
	f.at += int64(n)
	f.wanted = f.at
	if !errors.Is(err, io.EOF) {
		f.err = err
	}
	_ = f.client.SetWriteDeadline(time.Now().Add(transferPatience)) // the write fails if this does
	return n, err
}

func (f *remoteFile) reopen() error {
	body, now, err := f.open(f.wanted)
	if err != nil {
		return err
	}
	f.close()
	f.body, f.at = body, f.wanted
	// A file that has grown, as a log does, still holds the range. One that was replaced may not.
	if now.Size < f.entry.Size || now.Size == f.entry.Size && !now.ModTime.Equal(f.entry.ModTime) {
		return fault.New(fault.Conflict, "the file changed while it was read; read it again")
	}
	return nil
}

func (f *remoteFile) close() { f.body.Close() }
