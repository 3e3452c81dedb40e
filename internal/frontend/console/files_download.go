package console

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"mime"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/fault"
)

// issueTicket answers with the path of a download. It tries the file first, since a
// browser does not say why a download has failed.
func (c *console) issueTicket(w http.ResponseWriter, r request) error {
	files := r.machine().Files()
	info, err := files.Stat(r.Context(), r.file())
	if err != nil {
		return err
	}
	if !info.IsDir() {
		nothing, _, err := files.OpenPart(r.Context(), r.file(), 0, 0)
		if err != nil {
			return err
		}
		nothing.Close()
	}
	secret, err := c.tickets.issue(ticket{
		key: r.key(), token: r.principal.TokenID, org: r.principal.Org, machine: r.PathValue("name"), file: r.file(), folder: info.IsDir(),
	})
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, own+"/download/"+secret) // fails only if the browser has left
	return nil
}

// serveDownload answers as the sign-in that got the ticket, if that is still in force.
func (c *console) serveDownload(w http.ResponseWriter, r request) error {
	// Should a browser show a guest's file after all, it runs nothing and has no origin.
	w.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'; frame-ancestors 'none'")
	if r.Method != http.MethodGet || !isSameOrigin(r.Request) {
		return fault.New(fault.Forbidden, "the console answers only its own pages")
	}
	t, ok := c.tickets.redeem(r.PathValue("ticket"))
	if !ok {
		return fault.New(fault.Gone, "this link has been used or has expired; download the file again from the console")
	}
	r.Request = r.Clone(r.Context())
	r.Header.Del("Sec-WebSocket-Protocol")
	r.Header.Set(keyHeader, t.key)
	r.SetPathValue("org", t.org)
	r.SetPathValue("name", t.machine)
	return c.signedIn(t.send)(w, r)
}

func (t ticket) send(w http.ResponseWriter, r request) error {
	files, name := r.machine().Files(), downloadName(t.file, t.machine)
	if t.folder {
		archive, err := files.ReadTar(r.Context(), t.file)
		if err != nil {
			return err
		}
		defer archive.Close()
		attach(w, name+".tar", func(w io.Writer) error { return nest(w, archive, name) })
		return nil
	}
	contents, size, err := files.OpenPart(r.Context(), t.file, 0, -1)
	if err != nil {
		return err
	}
	defer contents.Close()
	w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	attach(w, name, func(w io.Writer) error {
		_, err := io.Copy(w, contents)
		return err
	})
	return nil
}

// downloadName has nothing that could hide the name's ending, or lead to another folder.
func downloadName(file, machine string) string {
	name := strings.Map(func(r rune) rune {
		if strings.ContainsRune(legible(string(r)), '\\') {
			return '_'
		}
		return r
	}, path.Base(path.Join("/", file)))
	return cmp.Or(strings.Trim(name, "/"), machine)
}

// attach breaks the connection after a failure, so that a part never passes for the whole.
func attach(w http.ResponseWriter, name string, write func(io.Writer) error) {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	control := http.NewResponseController(w)
	// Once it has the header, a browser lists the download, and so its failure.
	if control.Flush() != nil || write(patientWriter{w, control}) != nil {
		panic(http.ErrAbortHandler)
	}
}

type patientWriter struct {
	body    io.Writer
	control *http.ResponseController
}

func (w patientWriter) Write(p []byte) (int, error) {
	_ = w.control.SetWriteDeadline(time.Now().Add(transferPatience)) // the write finds a closed connection too
	defer func() { _ = w.control.SetWriteDeadline(time.Time{}) }()
	return w.body.Write(p)
}

// nest copies a machine's archive with everything inside one folder, so that it does not
// spill over wherever it is unpacked. It refuses an entry that would leave that folder.
func nest(w io.Writer, archive io.Reader, folder string) error {
	from, to := tar.NewReader(archive), tar.NewWriter(w)
	for {
		h, err := from.Next()
		if errors.Is(err, io.EOF) {
			if _, err := io.Copy(io.Discard, archive); err != nil {
				return err
			}
			return to.Close()
		} else if err != nil {
			return err
		}
		nested := &tar.Header{
			Typeflag: h.Typeflag, Name: path.Join(folder, h.Name), Linkname: h.Linkname,
			Size: h.Size, Mode: h.Mode & int64(fs.ModePerm), ModTime: h.ModTime, Format: tar.FormatPAX,
		}
		inside := staysInside(h.Name)
		switch h.Typeflag {
		case tar.TypeReg, tar.TypeSymlink:
		case tar.TypeDir:
			nested.Name += "/"
		case tar.TypeLink:
			nested.Linkname, inside = path.Join(folder, h.Linkname), inside && staysInside(h.Linkname)
		default:
			continue
		}
		if !inside {
			return fmt.Errorf("the archive's entry %.100q leads out of it", h.Name)
		}
		if err := to.WriteHeader(nested); err != nil {
			return err
		}
		if _, err := io.Copy(to, from); err != nil {
			return err
		}
	}
}

func staysInside(name string) bool {
	name = path.Clean(name)
	return !path.IsAbs(name) && name != ".." && !strings.HasPrefix(name, "../")
}
