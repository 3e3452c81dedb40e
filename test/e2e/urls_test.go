package e2e

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestURLWakesTheMachineAndWaitsForItsService(t *testing.T) {
	on(t, "gvisor", testURLWakesTheMachineAndWaitsForItsService)
}

func testURLWakesTheMachineAndWaitsForItsService(t *testing.T, s *site) {
	web := s.create("web")
	web.createWebService(3000, "3000", "3")
	address, stranger := web.info().URL, s.visitor(t, nil)
	owner := stranger.withToken(s.Token)

	// The first sleeps come before the service listens.
	web.pause()
	web.wantCrowdServed(owner, address)
	first := owner.see(address)
	saved := web.checkpoint(client.CheckpointOptions{})
	for _, sleep := range []func(){web.pause, web.hibernate} {
		sleep()
		if saw := owner.see(address); saw.Instance != first.Instance {
			t.Fatalf("after a sleep the answer is from %s, not %s", saw.Instance, first.Instance)
		}
	}
	web.hibernate()
	web.wantCrowdServed(owner, address)

	web.hibernate()
	stranger.upgrade(address+"/ws", http.StatusUnauthorized)
	if state := web.info().State; state != client.Hibernated {
		t.Fatalf("a refused upgrade left the machine %s", state)
	}
	socket := owner.openSocket(address + "/ws")
	wantUnbuffered(owner, address)

	// Open connections last through a fork and a hibernation.
	var held errgroup.Group
	req := owner.request(http.MethodGet, address+"/held", nil)
	held.Go(func() error { return owner.decode(req, new(webAppSaw)) })
	await(t, "the request to arrive", func() bool { return owner.see(address).Held > 0 })
	events := owner.with("Accept", "text/event-stream").get(address+"/events", http.StatusOK)
	events.next("data: 0\n\n")
	if saw := owner.see(web.fork("copy").info().URL); saw.Instance != first.Instance {
		t.Errorf("the copy answers from %s, not %s", saw.Instance, first.Instance)
	}
	web.hibernate()
	socket.wantEcho()
	owner.see(address + "/let-go")
	must(t, held.Wait())
	owner.see(address + "/step")
	events.next("data: 1\n\n")
	must(t, s.box("copy").Destroy(s.ctx()))

	web.stop()
	socket.wantCut()
	booted := web.wantCrowdServed(owner, address)
	web.want("tail -n 2 starts-3000", first.Instance+"\n"+booted)

	owner.see(address) // leaves a pooled connection, and a POST is never sent twice
	web.restore(saved)
	if got := owner.postForm(address, "once", http.StatusOK).text(); got != "once" {
		t.Errorf("the first POST after a restore got %q", got)
	}
	if saw := owner.see(address); saw.Instance == booted || saw.Port != 3000 {
		t.Errorf("after a restore the answer is %+v", saw)
	}
}

// wantCrowdServed sends 100 requests at once, which one process must answer. It
// returns that process's name for itself.
func (b box) wantCrowdServed(v visitor, address string) string {
	b.t.Helper()
	var crowd errgroup.Group
	answers := make([]webAppSaw, 100)
	for i := range answers {
		req := v.request(http.MethodGet, address, nil)
		crowd.Go(func() error { return v.decode(req, &answers[i]) })
	}
	must(b.t, crowd.Wait())
	counts := map[int]bool{}
	for _, saw := range answers {
		if saw.Instance != answers[0].Instance || counts[saw.Count] {
			b.t.Fatalf("the machine woke more than once: %+v and %+v", answers[0], saw)
		}
		counts[saw.Count] = true
	}
	return answers[0].Instance
}

// wantUnbuffered has each side wait for the other's last piece before it sends more.
func wantUnbuffered(v visitor, address string) {
	v.t.Helper()
	for _, path := range []string{"/events", "/drip"} {
		stream := v.get(address+path, http.StatusOK)
		for n := range 3 {
			if n > 0 {
				v.see(address + "/step")
			}
			stream.next(fmt.Sprintf("data: %d\n\n", n))
		}
		if rest := stream.text(); rest != "" {
			v.t.Errorf("%s ends with %q", path, rest)
		}
	}

	large := make([]byte, 4<<20)
	rand.Read(large)
	body, send := io.Pipe()
	defer send.Close()
	req := v.request(http.MethodPost, address, body)
	req.ContentLength = int64(len("first") + len(large))
	go func() { _, _ = io.WriteString(send, "first") }() // the reader notices a failure
	echo := v.send(req, http.StatusOK)
	echo.next("first")
	go func() { _, err := send.Write(large); send.CloseWithError(err) }()
	if !bytes.Equal([]byte(echo.text()), large) {
		v.t.Error("a large body came back changed")
	}
}

func TestURLConnectionsAndSleep(t *testing.T) {
	t.Parallel()
	s := newSite(t, roosttest.Options{Args: []string{"--idle", "500ms"}})
	web, idle := s.create("web"), s.create("idle")
	// It has no HTTP port and listens only on loopback, and is waited for all the same.
	web.createWebService(0, "8080", "3", "127.0.0.1")
	address, stranger := web.info().URL, s.visitor(t, nil)
	owner := stranger.withToken(s.Token)

	web.wantCrowdServed(owner, address)
	socket := owner.openSocket(address + "/ws")
	for range 2 {
		idle.sh("true")
		idle.awaitState(client.Paused)
	}
	if state := web.info().State; state != client.Running {
		t.Errorf("with a WebSocket open the machine is %s", state)
	}
	must(t, socket.conn.CloseNow())
	owner.see(address)
	web.awaitState(client.Paused)

	// A visitor who has stopped reading is cut off too.
	share := web.share(client.ShareOptions{Duration: time.Hour})
	stranger.get(strings.Replace(share.Link, "/?", "/flood?", 1), http.StatusOK)
	must(t, web.RevokeShare(s.ctx(), share.ID))
	web.awaitState(client.Paused)
}

// Packets that reach gVisor while it saves can leave the copy deaf on some sockets.
func TestURLOfACopyMadeUnderTraffic(t *testing.T) {
	t.Parallel()
	s := newSite(t, roosttest.Options{})
	web := s.create("web")
	web.runWebApp(8080)
	address, owner := web.info().URL, s.visitor(t, nil).withToken(s.Token)
	for i := range 2 {
		// These hang up one by one while the machine is saved.
		var leaving sync.WaitGroup
		ctx, leave := context.WithCancel(s.ctx())
		const visitors = 40
		for n := range visitors {
			own, hangUp := context.WithCancel(t.Context())
			context.AfterFunc(ctx, func() { time.AfterFunc(time.Duration(n)*10*time.Millisecond, hangUp) })
			req := owner.request(http.MethodGet, address+"/held", nil).WithContext(own)
			leaving.Go(func() { _ = owner.decode(req, new(webAppSaw)) })
		}
		await(t, "the requests to arrive", func() bool { return owner.see(address).Held >= (i+1)*visitors })
		leave()
		copied := web.fork(fmt.Sprint("copy", i))
		leaving.Wait()
		copied.want("for i in 1 2 3 4 5 6 7 8; do timeout 20 bash -c ': </dev/tcp/127.0.0.1/8080' || exit; done; echo open", "open")
		owner.see(copied.info().URL)
	}
}
