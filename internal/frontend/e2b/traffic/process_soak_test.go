//go:build soak

package traffic_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
)

// It waits out the server's patience with a client that has stopped reading.
func TestSoakAnUnreadStreamWedgesNothing(t *testing.T) {
	g := newRig(t)
	e := g.newSandbox(t, g.Token, "")
	c := g.processes(e.headers())
	// Each fills every buffer on the way. The first then writes less than the agent keeps.
	little, _ := started(t, c, script("timeout 60 seq 100000000; echo; seq 100000; touch little"))
	much, _ := started(t, c, script("head -c 200000000 /dev/zero; touch much"))
	began := time.Now()
	waiter, _ := started(t, c, script("until [ -e little -a -e much ]; do sleep 1; done"))
	_, _, err := drained(waiter)
	noError(t, err)
	t.Logf("they went on after %s", time.Since(began))

	out, end, err := drained(little)
	if err != nil || end.GetStatus() != "exit status 0" || !strings.HasSuffix(out, "\n99999\n100000\n") {
		t.Fatalf("got %d bytes, %v, %v", len(out), end, err)
	}
	lines := strings.Split(out, "\n")
	for i, line := range lines[:len(lines)-100_002] { // the next was cut short
		if line != strconv.Itoa(i+1) {
			t.Fatalf("line %d is %q", i+1, line)
		}
	}
	_, _, err = drained(much)
	hasCode(t, err, connect.CodeDataLoss)

	// Nor does such a client hold up a pause.
	stalled, _ := started(t, c, script("cat /dev/zero"))
	g.control(t, g.Token, "POST /sandboxes/"+e.ID+"/pause", "{}")
	if _, end, err := drained(stalled); end != nil || err == nil {
		t.Errorf("got %v, %v", end, err)
	}
}
