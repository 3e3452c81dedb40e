package sprites

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/wire"
)

// transfer bounds how long a guest may stall an upload or a download. Time spent
// waiting for the client does not count, so a transfer may take as long as it needs.
type transfer struct {
	limit  time.Duration
	timer  *time.Timer
	cancel context.CancelFunc
}

// newTransfer returns a context that ends when the guest has stalled for limit.
func newTransfer(ctx context.Context, limit time.Duration) (context.Context, *transfer) {
	ctx, cancel := context.WithCancel(ctx)
	return ctx, &transfer{limit: limit, timer: time.AfterFunc(limit, cancel), cancel: cancel}
}

func (t *transfer) end() {
	t.timer.Stop()
	t.cancel()
}

// withClient does a read or a write that waits for the client.
func (t *transfer) withClient(f func([]byte) (int, error), p []byte) (int, error) {
	t.timer.Stop()
	defer t.timer.Reset(t.limit)
	return f(p)
}

// download streams contents. A failure midway breaks the connection before the
// body's end, which every HTTP client reports.
func (t *transfer) download(w http.ResponseWriter, contents io.Reader, contentType string) error {
	w.Header().Set("Content-Type", contentType)
	n, err := io.CopyBuffer(response{w, t}, contents, make([]byte, wire.MaxData))
	if err != nil && n > 0 {
		panic(http.ErrAbortHandler)
	}
	return err
}

type response struct {
	body     io.Writer
	transfer *transfer
}

func (r response) Write(p []byte) (int, error) { return r.transfer.withClient(r.body.Write, p) }

// upload reads a request's body.
func (t *transfer) upload(body io.Reader) io.Reader { return timedUpload{upload{body}, t} }

type timedUpload struct {
	body     io.Reader
	transfer *transfer
}

func (u timedUpload) Read(p []byte) (int, error) { return u.transfer.withClient(u.body.Read, p) }

// upload is a request's body whose failures are the client's, not the server's.
type upload struct{ body io.Reader }

func (u upload) Read(p []byte) (int, error) {
	n, err := u.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = jsonapi.ErrBodyCut
	}
	return n, err
}
