package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
)

// rawApp answers /trailer with a trailer, and /busy with early hints and what looks like a node's
// refusal. After an upgrade it reads to the end, and only then answers.
const rawApp = `
import socket
server = socket.create_server(("", 9000))
print("ready", flush=True)
while True:
    conn = server.accept()[0]
    stream = conn.makefile("rb")
    head = b"".join(iter(lambda: stream.readline() or b"\r\n", b"\r\n"))
    if b"/trailer" in head:
        conn.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\nTrailer: Sum\r\n\r\n2\r\nhi\r\n0\r\nSum: 42\r\n\r\n")
    elif b"/busy" in head:
        conn.sendall(b'HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 503 Busy\r\nConnection: close\r\n\r\n{"message":"busy","from":"the app"}')
    elif head:
        conn.sendall(b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: raw\r\n\r\n")
        conn.sendall(stream.read().upper())
    stream.close()
    conn.close()
`

func routeURLs(t *testing.T, c spread) {
	m, stranger := c.front.box("m"), c.front.visitor(t, nil)
	address, owner := m.info().URL, stranger.withToken(m.Token)
	stranger.get(address, http.StatusUnauthorized)
	saw := owner.with("X-Forwarded-For", "203.0.113.9", "Roost-Forwarded", "forged").see(address + "/a%2Fb?x=1;y=%zz")
	if h := saw.Headers; saw.URI != "/a%2Fb?x=1;y=%zz" || "http://"+h["Host"] != address || h["X-Forwarded-For"] != "127.0.0.1" ||
		h["Authorization"]+h["Roost-Forwarded"]+h["Roost-Service"] != "" {
		t.Errorf("the app saw %+v", saw)
	}
	owner.openSocket(address + "/ws")
	drip := owner.get(address+"/drip", http.StatusOK)
	drip.next("data: 0\n\n")
	c.east.visitor(t, nil).withToken(m.Token).see(address + "/step")
	drip.next("data: 1\n\n")
	if kind := drip.Header["Content-Type"]; kind != nil {
		t.Errorf("an answer without a type has become %q", kind)
	}
	stranger.see(m.share(client.ShareOptions{Duration: time.Hour}).Link)

	m.setURLAuth(client.URLPublic)
	socket := stranger.openSocket(address + "/ws")
	c.east.box("m").setURLAuth(client.URLPrivate)
	socket.wantCut()
	stranger.get(address, http.StatusUnauthorized)

	app := m.Command(m.ctx(), "python3", "-c", rawApp)
	follow(t, app)
	raw := strings.Replace(address, "//", "//9000-", 1)
	response, err := owner.client.Do(owner.request(http.MethodGet, raw+"/trailer", nil))
	must(t, err)
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); err != nil || string(body) != "hi" || response.Trailer.Get("Sum") != "42" {
		t.Errorf("got %q, %v, and the trailers %v", body, err, response.Trailer)
	}

	owner.get(raw+"/busy", http.StatusServiceUnavailable).has(`"from":"the app"`)

	conn := c.front.dialHost(strings.TrimPrefix(c.front.URL, "http://"))
	upgrade := owner.with("Connection", "Upgrade", "Upgrade", "raw").request(http.MethodGet, raw, nil)
	must(t, upgrade.Write(conn))
	rest := bufio.NewReader(conn)
	switched, err := http.ReadResponse(rest, upgrade)
	must(t, err)
	defer switched.Body.Close()
	_, err = io.WriteString(conn, "half")
	must(t, err)
	must(t, conn.CloseWrite())
	if got, err := io.ReadAll(rest); err != nil || string(got) != "HALF" {
		t.Errorf("after a half-close: %s, %q, %v", switched.Status, got, err)
	}
}

// routeSignIn begins each flow at one node and ends it at the other, so one half is not at the leader.
func routeSignIn(t *testing.T, c spread) {
	address, own := c.front.box("m").info().URL, strings.Replace(c.front.URL, "127.0.0.1", "localhost", 1)
	for _, pair := range [][2]*site{{c.front, c.east}, {c.east, c.front}} {
		first, second := pair[0].visitor(t, nil).withJar().browsing(), pair[1].visitor(t, nil).withJar().browsing()
		signIn := first.redirect(address)
		first.postForm(signIn, "token="+url.QueryEscape(c.front.Token), http.StatusSeeOther)
		second.following().see(first.redirect(signIn))

		link, err := pair[0].Client.CreateSignInLink(pair[0].ctx(), client.SignInLinkOptions{Machine: "m"})
		must(t, err)
		entered := pair[1].visitor(t, nil).scripting("").postForm(own+"/.roost/console/link", "secret="+secretOf(link.Link), http.StatusNoContent)
		key := entered.Header.Get("Roost-Console-Key")

		c.front.box("m").sh("echo saved >/tmp/saved")
		ticket := consoleUser{pair[0], key}.ticket("/tmp/saved")
		if got := (consoleUser{pair[1], key}).redeem(http.StatusOK, ticket, nil).text; strings.TrimSpace(got) != "saved" {
			t.Errorf("the download is %q", got)
		}
	}
}

func routeConsole(t *testing.T, c spread) {
	m, u := c.front.box("m"), c.front.consoleAs(c.front.Token)
	u.see("machines/m", "Running")
	terminal := u.terminal("m")
	terminal.enter("echo at-$((6*7))")
	terminal.shows("at-42")
	c.front.wantAudited("command.run", func(e client.AuditEntry) bool { return e.Via == "console" && e.Source == "127.0.0.1" })

	changes, v := u.socket("changes"), c.front.visitor(t, nil).withToken(m.Token).with("Accept", "application/x-ndjson")
	states := bufio.NewScanner(v.get(m.URL+"/v1/sprites", http.StatusOK).Body)
	c.east.box("m").pause()
	if _, names, err := changes.conn.Read(u.ctx()); err != nil || string(names) != "m" {
		t.Errorf("the console heard of %q, %v", names, err)
	}
	for !strings.Contains(states.Text(), `"state":"paused"`) {
		if !states.Scan() {
			t.Fatalf("the watch ended before the pause: %v", states.Err())
		}
	}

	link, stranger := m.shareShell(time.Hour), c.front.visitor(t, nil)
	page, secret, _ := strings.Cut(link.Link, "#")
	stranger.scripting("").postForm(page, "secret="+secret, http.StatusOK)
	stranger.followShellLink(link.Link, nil).sleeps(4242)
	must(t, c.east.box("m").RevokeShellLink(m.ctx(), link.ID))
	m.awaitSleepers(4242, 0)

	agent := stranger.withToken(m.Token).with("Content-Type", "application/json", "Accept", "application/json, text/event-stream")
	call := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"exec","arguments":{"sprite":"m","argv":["hostname"]}}}`
	agent.send(agent.request(http.MethodPost, m.URL+"/mcp", strings.NewReader(call)), http.StatusOK).has(`"stdout":"m\n"`)
	c.front.wantAudited("command.run", func(e client.AuditEntry) bool { return e.Via == "mcp" && e.Source == "127.0.0.1" })
}

func routeSandboxes(t *testing.T, c spread) {
	k, stranger := c.front.keyHolder("default", client.RoleMember, client.TokenLimits{}), c.front.visitor(t, nil)
	other := c.east.keyHolder("default", client.RoleMember, client.TokenLimits{})
	made := []sandboxBox{k.newSandbox(""), k.newSandbox("")}
	for _, s := range made {
		for _, key := range []controlPlane{k, other} {
			key.ask("GET /v2/sandboxes", "", http.StatusOK).has(s.id)
			key.ask("GET "+s.path, "", http.StatusOK).has(`"state":"running"`)
			key.ask("GET /sandboxes/metrics?sandbox_ids="+s.id, "", http.StatusOK).has(s.id, `"memTotal"`)
		}
		named := stranger.with("E2b-Sandbox-Id", s.id, "E2b-Sandbox-Port", "49983")
		named.get(k.URL+"/health", http.StatusNoContent)
		named.get(k.URL+"/envs", http.StatusUnauthorized)
		s.sh("echo inside >/tmp/note")
		named.with("X-Access-Token", s.EnvdAccessToken).get(k.URL+"/files?path=/tmp/note", http.StatusOK).has("inside")
		stranger.with("X-Access-Token", s.EnvdAccessToken).get(s.host(49983)+"/envs", http.StatusOK).has(s.id)
		stranger.with("E2b-Traffic-Access-Token", s.TrafficAccessToken).get(s.host(3000), http.StatusBadGateway).has("port is not open")

		other.ask("DELETE "+s.path, "", http.StatusNoContent)
		k.ask("GET "+s.path, "", http.StatusNotFound)
		named.get(k.URL+"/health", http.StatusBadGateway)
		stranger.get(s.host(3000), http.StatusBadGateway).has(fmt.Sprintf(`"sandboxId":%q`, s.id), "was not found")
	}
}
