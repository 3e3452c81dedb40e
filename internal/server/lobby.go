package server

import (
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync/atomic"

	"github.com/roostvm/roost/internal/atomicfile"
	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/process"
)

// door is the API's address, which outlasts the servers that a process opens in turn. While a
// node waits for its lease, it tells whoever asks why.
type door struct {
	settings config.Settings
	log      *slog.Logger
	ready    func()

	lobby         *http.Server
	lobbyListener *listener
	why           atomic.Pointer[error]
}

// listen opens the API's listener, in place of the lobby. A worker's only has an address.
func (d *door) listen() (*listener, error) {
	d.closeLobby()
	if d.settings.Cluster.Role == config.RoleWorker {
		return unbound(portOf(d.settings.Listen)), nil
	}
	l, err := listen(d.settings.Listen)
	if err == nil && portOf(d.settings.Listen) == 0 {
		d.settings.Listen = l.address().String()
	}
	return l, err
}

// announce writes the files that whoever started the server waits for.
func (d *door) announce(l *listener) error {
	data := d.settings.Data
	if l.bound() {
		if err := atomicfile.Write(data.URLFile(), []byte(localURL(l.address())+"\n"), 0o644); err != nil {
			return err
		}
	}
	return process.Record(data.PIDFile(), os.Getpid())
}

// wait opens the lobby. If it cannot, the server's own start will say why.
func (d *door) wait(why error) {
	if last := d.why.Swap(&why); last == nil || (*last).Error() != why.Error() {
		d.log.Warn("waiting to start", "reason", why)
		_ = atomicfile.Write(d.settings.Data.NodeWaiting(), []byte(strings.Join(strings.Fields(why.Error()), " ")+"\n"), 0o600)
	}
	if d.lobby != nil {
		return
	}
	l, err := d.listen()
	if err != nil {
		return
	}
	d.lobby = &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { cluster.Refuse(w, *d.why.Load()) }),
		ReadHeaderTimeout: headerTimeout,
	}
	if d.lobbyListener = l; l.bound() {
		go func(lobby *http.Server) { _ = lobby.Serve(l) }(d.lobby) // fails only when it is closed
	}
	if d.announce(l) == nil {
		d.ready()
	}
}

func (d *door) closeLobby() {
	if d.lobby != nil {
		d.lobby.Close()
		d.lobbyListener.cut()
		d.lobby = nil
	}
}

// waited ends a wait, which there need not have been.
func (d *door) waited() {
	d.closeLobby()
	d.why.Store(nil)
	_ = os.Remove(d.settings.Data.NodeWaiting())
}
