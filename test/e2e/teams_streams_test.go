package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/roostvm/roost/client"
)

// openStreams opens one of each kind to the machine. Each function waits for its end.
func openStreams(b box) map[string]func() error {
	t := b.t
	command := b.shell("truncate -s 1G /tmp/big; echo begun; sleep 1000")
	follow(t, command)
	conn, err := b.Dial(b.ctx(), 8080)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	watch, err := b.Files().Watch(b.ctx(), []string{"/etc"}, client.WatchOptions{})
	must(t, err)
	t.Cleanup(func() { _ = watch.Close() })
	download, err := b.Files().Open(b.ctx(), "/tmp/big")
	must(t, err)
	t.Cleanup(func() { download.Close() })
	sender, uploaded := pausedUpload(t, b, "upload", make([]byte, 1<<20))

	logged, logEnded := make(chan struct{}, 1), make(chan error, 1)
	go func() {
		var last error
		for _, last = range b.ServiceLogs(b.ctx(), "talker", client.ServiceLogOptions{Follow: true}) {
			select {
			case logged <- struct{}{}:
			default:
			}
		}
		close(logged)
		logEnded <- last
	}()
	<-logged

	drain := func(r io.Reader) func() error {
		return func() error {
			_, err := io.Copy(io.Discard, r)
			return err
		}
	}
	must(t, conn.SetReadDeadline(time.Now().Add(patience)))
	return map[string]func() error{
		"command": command.Wait, "proxy": drain(conn), "download": drain(download),
		"log": func() error { return <-logEnded },
		"upload": func() error {
			defer sender.Close()
			return <-uploaded
		},
		"file watch": func() error {
			_, err := watch.Next(b.ctx())
			return err
		},
	}
}

func testStreamsEnd(_, acme *site) {
	t, web := acme.t, acme.box("web")
	talker := client.ServiceDefinition{Cmd: "sh", Args: []string{"-c", "echo hello; sleep 1000"}}
	must(t, web.CreateService(web.ctx(), "talker", talker, client.ServiceWatch{}))
	bystander := web.shell("echo begun; sleep 1000")
	follow(t, bystander)
	dev := acme.invite("dev@example.com", client.RoleMember)
	revoked := dev.issue(client.TokenOptions{})

	for _, c := range []struct {
		holder tenant
		end    func() error
		status int
		words  string
	}{
		{revoked.issue(client.TokenOptions{}), func() error { return revoked.Client.RevokeOwnToken(acme.ctx()) }, http.StatusUnauthorized, "revoked"},
		{dev, func() error {
			_, err := acme.Client.SetRole(acme.ctx(), "dev@example.com", client.RoleViewer)
			return err
		}, http.StatusForbidden, "role"},
	} {
		streams, v := openStreams(c.holder.box("web")), acme.visitor(t, nil).withToken(c.holder.Token)
		socket, events := v.openSocket(web.info().URL+"/ws"), v.get(web.info().URL+"/drip", http.StatusOK)
		machines := v.with("Accept", "application/x-ndjson").get(acme.URL+"/v1/sprites", http.StatusOK)
		must(t, c.end())
		for name, wait := range streams {
			acme.refusal(c.status, c.words)(nil, fmt.Errorf("%s: %w", name, wait()))
		}
		socket.wantCut()
		for _, stream := range []webAnswer{events, machines} {
			if _, err := io.Copy(io.Discard, stream.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("a stream ended with %v, and not with a break", err)
			}
		}
		web.want("test -e upload || echo none", "none")
	}

	brief := acme.issue(client.TokenOptions{Lifetime: time.Second})
	acme.refusal(http.StatusUnauthorized, "expired")(nil, brief.box("web").shell("sleep 1000").Run())
	must(t, bystander.Signal("KILL"))
	if exit, ok := errors.AsType[*client.ExitError](bystander.Wait()); !ok || exit.Code != 137 {
		t.Errorf("another token's command ended with %v", exit)
	}
}
