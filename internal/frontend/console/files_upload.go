package console

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/fault"
)

// transferPatience is how long a browser that sends or takes nothing holds its machine awake.
const transferPatience = 2 * time.Minute

// takenHeader tells the script that an upload needs leave to replace a file.
const takenHeader = "Roost-Taken"

// uploadFile streams the body into the folder at path. The parameter name may lead through
// folders, and names one itself if it ends in a slash. With check, nothing is written.
func uploadFile(w http.ResponseWriter, r request) (err error) {
	query, files, file := r.URL.Query(), r.machine().Files(), r.file()
	name, isFolder := strings.CutSuffix(query.Get("name"), "/")
	for step := range strings.SplitSeq(name, "/") {
		if file, err = pathWithin(file, step); err != nil {
			return err
		}
	}
	if isFolder {
		if err := makeFolder(r.Context(), files, file); err != nil {
			return err
		}
		return done(w, "")
	}
	if err := checkWay(w, r, file); err != nil {
		return err
	}
	if !query.Has("check") {
		if err := receiveFile(w, r, file); err != nil {
			return err
		}
	}
	return done(w, "")
}

// checkWay refuses an upload that something is in the way of.
func checkWay(w http.ResponseWriter, r request, file string) error {
	switch old, err := r.machine().Files().Stat(r.Context(), file); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case old.IsDir():
		return fault.New(fault.Conflict, "a folder has that name")
	case !r.URL.Query().Has("replace"):
		w.Header().Set(takenHeader, "true")
		return fault.New(fault.Conflict, "a file has that name")
	}
	return nil
}

// receiveFile reads the body here, since the client's reading could outlast the handler.
// The API replaces a file only once all of it has come.
func receiveFile(w http.ResponseWriter, r request, file string) error {
	from, to := io.Pipe()
	written := make(chan error)
	go func() {
		err := r.machine().Files().Write(r.Context(), file, from, 0)
		from.Close()
		written <- err
	}()
	control := http.NewResponseController(w)
	_, err := io.Copy(to, patientReader{r.Body, control})
	switch {
	case err == nil:
		_ = control.SetReadDeadline(time.Time{}) // or it would end the request while the machine syncs
		err = checkWay(w, r, file)               // the name may have been taken since the start
	case errors.Is(err, io.ErrClosedPipe):
		return <-written
	default:
		err = fault.New(fault.Invalid, "the upload was cut short, and has changed nothing")
	}
	to.CloseWithError(err)
	return cmp.Or(err, <-written)
}

type patientReader struct {
	body    io.Reader
	control *http.ResponseController
}

func (r patientReader) Read(p []byte) (int, error) {
	_ = r.control.SetReadDeadline(time.Now().Add(transferPatience)) // the read finds a closed connection too
	return r.body.Read(p)
}
