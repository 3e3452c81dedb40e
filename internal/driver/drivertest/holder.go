package drivertest

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/roostvm/roost/internal/wire"
)

//go:embed holder.pl
var holderScript string

// holder talks to a guest process whose state shows whether memory and open
// files are intact. Every copy of the guest has its own.
type holder struct{ requests int }

func startHolder(m *Machine) *holder {
	m.t.Helper()
	_, err := m.Guest.StartDetached(bounded(m.t), wire.Command{Args: []string{"perl", "-e", holderScript}})
	check(m.t, err)
	return new(holder)
}

// ask returns the process's state. Any word but "report" first changes it.
func (h *holder) ask(m *Machine, word string) string {
	m.t.Helper()
	ctx := bounded(m.t)
	h.requests++
	reply := wire.Path{Path: fmt.Sprint("reply", h.requests)}
	_, err := m.Guest.WriteFile(ctx, wire.Write{Path: wire.Path{Path: "request"}}, strings.NewReader(reply.Path+" "+word))
	check(m.t, err)
	var file io.ReadCloser
	Eventually(m.t, "the guest's process answers", func() bool {
		file, _, err = m.Guest.ReadFile(ctx, reply)
		failure, ok := errors.AsType[*wire.Error](err)
		return !ok || failure.Code != "ENOENT"
	})
	check(m.t, err)
	defer file.Close()
	state, err := io.ReadAll(file)
	check(m.t, err)
	return string(state)
}

func (h *holder) want(m *Machine, want string) {
	m.t.Helper()
	if got := h.ask(m, "report"); got != want {
		m.t.Fatalf("the guest's process holds %q, want %q", got, want)
	}
}
