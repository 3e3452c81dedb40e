package sprites

import (
	"bufio"
	"io"
	"net"
	"net/http"
)

// observedWriter tells when an answer begins, and can do all that the writer in it can.
type observedWriter struct {
	http.ResponseWriter
	// answered is called once, and streaming at each flush or hijack.
	answered  func(status int)
	streaming func()
	begun     bool
}

func (w *observedWriter) begin(status int) {
	if !w.begun {
		w.begun = true
		w.answered(status)
	}
}

func (w *observedWriter) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.begin(status)
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *observedWriter) Write(p []byte) (int, error) {
	w.begin(http.StatusOK)
	return w.ResponseWriter.Write(p)
}

func (w *observedWriter) ReadFrom(r io.Reader) (int64, error) {
	if !w.begun { // a source that fails at once leaves the status open
		return io.Copy(struct{ io.Writer }{w}, r)
	}
	return io.Copy(w.ResponseWriter, r)
}

func (w *observedWriter) Flush() { _ = w.FlushError() }

func (w *observedWriter) FlushError() error {
	w.begin(http.StatusOK)
	w.streaming()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *observedWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffer, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.begin(http.StatusSwitchingProtocols)
		w.streaming()
	}
	return conn, buffer, err
}

// Unwrap is for http.ResponseController.
func (w *observedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
