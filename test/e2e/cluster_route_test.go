package e2e

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
)

// In these tests the clients are on n1, which has no machines, and the machine m is on the
// worker n3, which no client can reach.
func TestClusterRouting(t *testing.T) {
	t.Parallel()
	c := startSpread(t)
	siteOnNode(t, c.Nodes[0]).createIn("west", "m").runWebApp(8080)
	runOnSpread(t, c, "Commands", routeCommands)
	runOnSpread(t, c, "Tokens", routeTokens)
	runOnSpread(t, c, "Audit", routeAudit)
	runOnSpread(t, c, "URLs", routeURLs)
	runOnSpread(t, c, "SignIn", routeSignIn)
	runOnSpread(t, c, "Console", routeConsole)
	runOnSpread(t, c, "Sandboxes", routeSandboxes)
	runOnSpread(t, c, "Timing", routeTiming)
	runOnSpread(t, c, "Placement", routePlacement)
}

func routeTiming(t *testing.T, c spread) {
	s := c.front
	var timing client.Timing
	ctx := client.WithTiming(s.ctx(), &timing)
	reported := func(_ any, err error) {
		t.Helper()
		if must(t, err); timing.TotalMS <= 0 || timing.Steps == nil {
			t.Errorf("got %+v", timing)
		}
		timing = client.Timing{}
	}
	reported(s.Client.CreateMachine(ctx, "timed", client.MachineOptions{Region: "west"}))
	m := s.Client.Machine("timed")
	saved, err := m.CreateCheckpoint(ctx, client.CheckpointOptions{})
	must(t, err)
	reported(m.Restore(ctx, saved.ID))
	reported(m.Fork(ctx, client.ForkOptions{Names: []string{"timed-copy"}}))
	reported(m.Wake(ctx))
	must(t, m.Destroy(ctx))
	must(t, s.Client.Machine("timed-copy").Destroy(ctx))

	// The hardware is that of a node with machines.
	if info, err := s.Client.ServerInfo(ctx); err != nil || info.Node != "n2" && info.Node != "n3" || info.Hardware.CPUs == 0 {
		t.Errorf("got %+v, %v", info, err)
	}
	if info, err := s.issue(client.TokenOptions{Role: client.RoleMember}).Client.ServerInfo(ctx); err != nil || info.Node != "" || info.Hardware != (client.Hardware{}) {
		t.Errorf("a member is told %+v, %v", info, err)
	}
}

func routeCommands(t *testing.T, c spread) {
	for _, s := range []*site{c.front, c.east} {
		m := s.box("m")
		if info := m.info(); info.Node != "n3" || info.Region != "west" || info.State != client.Running {
			t.Errorf("got %+v", info)
		}
		sent := make([]byte, 1<<20)
		_, _ = rand.Read(sent) // never fails
		cmd := m.shell("cat; exit 3")
		cmd.Stdin = bytes.NewReader(sent)
		if got, err := cmd.Output(); status(err) != 3 || !bytes.Equal(got, sent) {
			t.Errorf("%d bytes came back as %d: %v", len(sent), len(got), err)
		}
	}
	m := c.front.box("m")
	terminal := m.shell("test -t 0 && read -r word && echo got-$word")
	terminal.TTY, terminal.Stdin = true, strings.NewReader("it\n")
	if out, err := terminal.Output(); err != nil || !strings.Contains(string(out), "got-it") {
		t.Errorf("on a terminal: %q, %v", out, err)
	}
	roundTrip(t, m, 4<<20)

	// The answer begins, and goes on, while the request has not ended.
	input, typed := io.Pipe()
	defer typed.Close()
	v := c.front.visitor(t, nil).withToken(c.front.Token)
	answer := v.send(v.request(http.MethodPost, c.front.URL+"/v1/sprites/m/exec?cmd=cat&stdin=true", input), http.StatusOK)
	for _, word := range []string{"one", "two"} {
		_, err := io.WriteString(typed, word)
		must(t, err)
		answer.next("\x01" + word)
	}
	if got := answer.Header.Values("Sprite-Version"); len(got) != 1 || answer.Header.Get("Roost-Received") != "" {
		t.Errorf("the headers are %v", answer.Header)
	}

	c.front.refusal(http.StatusNotFound, "no machine")(c.front.box("ghost").Wake(c.front.ctx()))
	c.front.refusal(http.StatusConflict, "already exists")(c.front.Client.CreateMachine(c.front.ctx(), "m", client.MachineOptions{Region: "east"}))
	if u := c.front.usage(); len(u.Machines) != 1 || u.Machines[0].DiskBytes < 4<<20 {
		t.Errorf("the space is %+v", u)
	}
}

func routeTokens(t *testing.T, c spread) {
	token, err := c.east.Client.CreateToken(c.east.ctx(), "passing", client.TokenOptions{})
	must(t, err)
	m := c.front.as(token.Secret).box("m")
	attached := m.shell("echo ready; sleep 1000")
	follow(t, attached)
	must(t, c.front.Client.RevokeToken(c.front.ctx(), token.ID))
	for _, s := range []*site{c.front, c.east} {
		s.refusal(http.StatusUnauthorized, "token")(s.as(token.Secret).box("m").Wake(s.ctx()))
	}
	c.front.refusal(http.StatusUnauthorized, "token")(nil, attached.Wait())

	outsider := c.front.limited(client.TokenLimits{Prefix: "ci-"})
	c.front.refusal(http.StatusNotFound, "no machine")(outsider.box("m").Wake(c.front.ctx()))
	c.front.wantAudited("machine.wake", func(e client.AuditEntry) bool { return e.Machine == "m" && e.Outcome == "refused" })
}

func routeAudit(t *testing.T, c spread) {
	// This is what a node would send for the operator, from another address.
	forged := base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil,
		`{"hops":1,"address":"203.0.113.9:1","tls":true,"domain":"localhost","caller":{"token_id":%q,"bond":"%x","org":"default","via":"mcp","source":"203.0.113.9"}}`,
		strings.Split(c.front.Token, "/")[2], sha256.Sum256([]byte(c.front.Token))))
	for i, s := range []*site{c.front, c.east} {
		v := s.visitor(t, nil).with("Roost-Forwarded", forged, "Roost-Service", "request", "X-Forwarded-For", "203.0.113.9")
		write := fmt.Sprint(s.URL, "/v1/sprites/m/fs/write?path=/tmp/audited-", i)
		v.send(v.request(http.MethodPut, write, strings.NewReader("x")), http.StatusUnauthorized)
		v = v.withToken(s.Token)
		v.send(v.request(http.MethodPut, write, strings.NewReader("x")), http.StatusOK)
	}
	// A node stores its entries in order, so these come after any that the others would have made.
	for _, s := range []*site{c.front, c.east} {
		mark := "mark-" + strings.ToLower(rand.Text())
		s.createNetwork(mark)
		s.wantAudited("network.create", func(e client.AuditEntry) bool { return e.Target == mark })
	}
	var writes []client.AuditEntry
	await(t, "the writes in the audit log", func() bool {
		page, err := c.front.Client.Audit(c.front.ctx(), client.AuditOptions{Operation: "file.write"})
		must(t, err)
		writes = slices.DeleteFunc(page.Entries, func(e client.AuditEntry) bool {
			return !strings.HasPrefix(e.Target, "/tmp/audited") || e.Outcome == "started"
		})
		return len(writes) >= 2
	})
	for _, e := range writes {
		if len(writes) != 2 || e.Count > 1 || e.Outcome != "ok" || e.Via != "api" || e.Source != "127.0.0.1" || e.Detail["forwarded_for"] != "203.0.113.9" {
			t.Errorf("one of %d entries is %+v", len(writes), e)
		}
	}
}

func routePlacement(t *testing.T, c spread) {
	s := c.front
	refuse := func(status int, words string, options client.MachineOptions) {
		t.Helper()
		s.refusal(status, words)(s.Client.CreateMachine(s.ctx(), "nowhere", options))
	}
	refuse(http.StatusBadRequest, `another region than "north" (east, west)`, client.MachineOptions{Region: "north"})
	refuse(http.StatusBadRequest, `lacks the isolation "jail"`, client.MachineOptions{Isolation: "jail"})
	refuse(http.StatusConflict, "n1 has the role api", client.MachineOptions{Node: "n1"})
	refuse(http.StatusBadRequest, `no node "n9"`, client.MachineOptions{Node: "n9"})
	refuse(http.StatusBadRequest, "must be between", client.MachineOptions{MemoryBytes: 1 << 50})
	member := s.issue(client.TokenOptions{Role: client.RoleMember})
	s.refusal(http.StatusForbidden, "only the operator")(member.Client.CreateMachine(s.ctx(), "nowhere", client.MachineOptions{Node: "n2"}))

	volume := func(name, node string, options client.VolumeOptions) client.Mount {
		t.Helper()
		options.SizeBytes = 128 << 20
		if v, err := s.Client.CreateVolume(s.ctx(), name, options); err != nil || v.Node != node {
			t.Fatalf("got %+v, %v; want it on %s", v, err, node)
		}
		return client.Mount{Volume: name, Path: "/" + name}
	}
	beside := volume("beside", "n3", client.VolumeOptions{Near: "m"})
	data, more := volume("data", "n2", client.VolumeOptions{Region: "east"}), volume("more", "n2", client.VolumeOptions{})
	refuse(http.StatusConflict, `"beside" is on n3, and the volume "data" is on n2`, client.MachineOptions{Volumes: []client.Mount{data, beside}})
	refuse(http.StatusBadRequest, `must be with its volume "data"`, client.MachineOptions{Volumes: []client.Mount{data}, Region: "west"})
	s.refusal(http.StatusConflict, "--near m")(s.box("m").AttachVolume(s.ctx(), data))

	db := s.createWith("db", client.MachineOptions{Volumes: []client.Mount{data, more}})
	volumes, err := s.Client.Volumes(s.ctx())
	must(t, err)
	if v := volumes[1]; db.info().Node != "n2" || v.Name != "data" || v.Region != "east" || v.UsedBytes == 0 || len(v.Users) != 1 {
		t.Errorf("db is on %s, and the volumes are %+v", db.info().Node, volumes)
	}
	s.refusal(http.StatusConflict, `in use by "db"`)(nil, s.Client.DeleteVolume(s.ctx(), "data"))
	must(t, s.Client.DeleteVolume(s.ctx(), "beside"))
	s.wantPrinted(0, "n2", "list")
}
