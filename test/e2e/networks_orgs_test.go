package e2e

import (
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/image/imagetest"
	"github.com/roostvm/roost/internal/roosttest"
)

// tenant returns the site as a new token of an organization sees it.
func (s *site) tenant(org, name string, options client.TokenOptions) *site {
	s.t.Helper()
	operator, err := client.New(s.URL, s.Token, client.WithHTTPClient(s.net.HTTPClient()), client.WithOrg(org))
	must(s.t, err)
	token, err := operator.CreateToken(s.ctx(), name, options)
	must(s.t, err)
	seen, server, process := *s, *s.Server, *s.Server.Server
	process.Client, err = client.New(s.URL, token.Secret, client.WithHTTPClient(s.net.HTTPClient()))
	must(s.t, err)
	server.Server, seen.Server = &process, &server
	return &seen
}

func wantTenantError(t *testing.T, err error, status int, words string) {
	t.Helper()
	if e, ok := errors.AsType[*client.Error](err); !ok || e.StatusCode != status || !strings.Contains(e.Message, words) {
		t.Errorf("got %v, want %d and %q", err, status, words)
	}
}

func TestOrganizationsShareNoNetworkOrImage(t *testing.T) {
	t.Parallel()
	const proxy = "198.51.100.9:3128"
	tools := t.TempDir()
	must(t, errors.Join(os.WriteFile(filepath.Join(tools, "mmdebstrap"), []byte(fakeBootstrap), 0o755), os.WriteFile(filepath.Join(tools, "go"), nil, 0o644)))
	s := newSite(t, roosttest.Options{Env: []string{"PATH=" + tools + ":" + os.Getenv("PATH"), "HTTP_PROXY=http://" + proxy, "NO_PROXY=none.test"}})
	_, err := s.Client.CreateOrganization(s.ctx(), "acme")
	must(t, err)
	admin := client.TokenOptions{Role: client.RoleAdmin}
	ours, theirs := s.tenant("default", "ours", admin), s.tenant("acme", "theirs", admin)

	t.Log("only the operator's pull reaches the host, private ranges and the proxy")
	for _, address := range []string{"127.0.0.1:5000", "10.1.2.3:5000"} {
		registry := imagetest.NewRegistry(t, s.net.Listen(address))
		reference := registry.Push("app:1", imagetest.Busybox(t))
		var asked atomic.Int32
		registry.Intercept(func(http.ResponseWriter, *http.Request) bool { asked.Add(1); return false })
		_, err := ours.Client.PullImage(s.ctx(), reference, client.PullOptions{PlainHTTP: true})
		wantTenantError(t, err, http.StatusForbidden, "machines may not reach")
		_, err = ours.Client.BuildImage(s.ctx(), "built", []byte("FROM "+reference), client.BuildOptions{})
		if err == nil || !strings.Contains(err.Error(), "machines may not reach") || asked.Load() > 0 {
			t.Errorf("FROM %s gave %v, after %d requests", reference, err, asked.Load())
		}
	}
	_, err = s.Client.PullImage(s.ctx(), "127.0.0.1:5000/app:1", client.PullOptions{})
	must(t, err)
	var proxied atomic.Int32
	s.net.ServeHTTP(proxy, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { proxied.Add(1); w.WriteHeader(http.StatusTeapot) }))
	private := imagetest.NewRegistry(t, s.net.Listen("198.51.100.7:5000")).Push(imagetest.Private+"app:1", imagetest.Busybox(t))
	signedIn := client.PullOptions{Name: "secret", PlainHTTP: true, Credentials: registryAccount}
	img, err := ours.Client.PullImage(s.ctx(), private, signedIn)
	if must(t, err); proxied.Load() > 0 {
		t.Error("an admin's pull went through the host's proxy")
	}
	if _, err := s.Client.PullImage(s.ctx(), private, signedIn); err == nil || proxied.Load() == 0 {
		t.Errorf("the operator's pull passed by the proxy, and gave %v", err)
	}

	t.Log("neither a name nor a digest gives another organization that image")
	for _, reference := range []string{private, strings.TrimPrefix(img.Source, "pull ")} {
		_, err = theirs.Client.PullImage(s.ctx(), reference, client.PullOptions{Name: "secret", PlainHTTP: true})
		wantTenantError(t, err, http.StatusForbidden, "without credentials")
	}
	for _, name := range []string{"secret", img.Digest} {
		_, err = theirs.Client.CreateMachine(s.ctx(), "thief", client.MachineOptions{Image: name})
		wantTenantError(t, err, http.StatusBadRequest, "there is no image")
	}
	if again, err := theirs.Client.PullImage(s.ctx(), private, signedIn); err != nil || again.Digest == img.Digest {
		t.Errorf("their own pull gave %s and %v, and ours %s", again.Digest, err, img.Digest)
	}

	t.Log("whoever may create has a built-in image built, and only the operator replaces it")
	creator := s.tenant("acme", "creator", client.TokenOptions{TokenLimits: client.TokenLimits{Actions: []string{"create"}}})
	creator.createWith("first", client.MachineOptions{Image: "dev", BuildProgress: io.Discard})
	must(t, theirs.box("first").Destroy(s.ctx()))
	_, err = theirs.Client.BuildBuiltIn(s.ctx(), "dev", nil)
	wantTenantError(t, err, http.StatusForbidden, "operator")
	wantTenantError(t, theirs.Client.DeleteImage(s.ctx(), "dev"), http.StatusForbidden, "operator")
	must(t, s.Client.DeleteImage(s.ctx(), "dev"))
	_, err = theirs.Client.BuildBuiltIn(s.ctx(), "dev", nil)
	must(t, err)

	t.Log("a network's name joins no two organizations")
	ours.createNetwork("back")
	theirs.createNetwork("back")
	ours.createWith("ci-app", client.MachineOptions{Image: "secret", Networks: []string{"back"}})
	db := ours.createWith("db", client.MachineOptions{Image: "secret", Networks: []string{"back"}})
	db.pause()
	spy := theirs.createPeer("spy", "back")
	spy.callPeer("db.roost.internal", "unknown")
	spy.callPeer(db.peerAddress(), "refused")
	if state := db.info().State; state != client.Paused {
		t.Errorf("another organization has left db %s", state)
	}
	must(t, spy.Destroy(s.ctx()))

	t.Log("a limited token joins nothing, and sees only its own")
	limited := s.tenant("default", "ci", client.TokenOptions{TokenLimits: client.TokenLimits{Prefix: "ci-"}})
	_, err = limited.Client.CreateMachine(s.ctx(), "ci-new", client.MachineOptions{Networks: []string{"back"}})
	wantTenantError(t, err, http.StatusForbidden, "prefix")
	_, err = creator.Client.CreateMachine(s.ctx(), "new", client.MachineOptions{Networks: []string{"back"}})
	wantTenantError(t, err, http.StatusForbidden, "policy")
	if networks, err := limited.Client.Networks(s.ctx()); err != nil || len(networks) != 1 || len(networks[0].Members) != 1 || networks[0].Members[0].Machine != "ci-app" {
		t.Errorf("it sees %+v, %v", networks, err)
	}
	limited.box("ci-app").leaveNetwork("back")
	_, err = limited.box("ci-app").JoinNetwork(s.ctx(), "back")
	wantTenantError(t, err, http.StatusForbidden, "prefix")
}
