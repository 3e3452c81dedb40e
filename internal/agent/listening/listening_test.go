package listening

import (
	"context"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

func TestParseTableKeepsListeners(t *testing.T) {
	const rest = " 00000000:00000000 00:00000000 00000000  1001        0 "
	table := strings.Join([]string{
		"  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode",
		"   0: 0100007F:1F90 00000000:0000 0A" + rest + "11 1 0000000000000000 100 0 0 10 0",
		"   1: 0100007F:1F90 0100007F:C350 01" + rest + "12 1 0000000000000000 20 4 0 10 -1",
		"   2: 00000000000000000000000001000000:0016 00000000000000000000000000000000:0000 0A" + rest + "13 1",
		"   3: 0000000000000000FFFF0000020000C0:0050 00000000000000000000000000000000:0000 0A" + rest + "14 1",
		"   4: 00007F:1F90 00000000:0000 0A" + rest + "15 1",
		"   5: 0100007F:1F90 00000000:0000 0A cut",
	}, "\n")
	want := []socket{
		{netip.MustParseAddrPort("127.0.0.1:8080"), "socket:[11]"},
		{netip.MustParseAddrPort("[::1]:22"), "socket:[13]"},
		{netip.MustParseAddrPort("192.0.0.2:80"), "socket:[14]"},
	}
	if got, err := parseTable(strings.NewReader(table)); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestWatchFollowsAListener(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var (
		m        Monitor
		listener net.Listener
		ours     wire.Port
		steps    []string
	)
	err := m.Watch(ctx, func(ports []wire.Port) (err error) {
		switch open := slices.Contains(ports, ours); {
		case listener == nil:
			if listener, err = net.Listen("tcp", "127.0.0.1:0"); err == nil {
				ours = wire.Port{Port: listener.Addr().(*net.TCPAddr).Port, Address: "127.0.0.1", PID: os.Getpid()}
			}
		case open && len(steps) == 0:
			steps, err = append(steps, "opened"), listener.Close()
		case !open && len(steps) == 1:
			steps = append(steps, "closed")
			cancel()
		}
		return err
	})
	if err != nil || len(steps) != 2 || m.watches != 0 {
		t.Errorf("saw %v of %v, with %d watches left: %v", steps, ours, m.watches, err)
	}
}
