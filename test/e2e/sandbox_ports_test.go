package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

const (
	trafficHeader = "E2b-Traffic-Access-Token"
	sandboxAway   = `"message":"The sandbox was not found"`
)

func TestSandboxPorts(t *testing.T) {
	t.Parallel()
	sandboxPorts(t, "gvisor")
}

func sandboxPorts(t *testing.T, isolation string) {
	s := newSite(t, roosttest.Options{Isolation: isolation})
	_, err := s.Client.CreateOrganization(s.ctx(), "acme")
	must(t, err)
	public := s.keyHolder("acme", client.RoleMember, client.TokenLimits{Prefix: "ci-"}).newSandbox("")
	public.runWebApp(8080)
	stranger := s.visitor(t, nil)
	sandboxIsReachedByItsID(s, public, stranger)
	sandboxServicePortsAreNotForwarded(public, stranger)
	sandboxesArePublicOnlyByRight(s, public, stranger)
	privateSandbox(s, public, stranger)
	sandboxPausesAndGoes(s, public, stranger)
}

func sandboxIsReachedByItsID(s *site, b sandboxBox, stranger visitor) {
	instance := stranger.see(b.host(8080)).Instance
	stranger.openSocket(b.host(8080) + "/ws")
	stranger.get(b.host(8081), http.StatusBadGateway).has(`"sandboxId":"`+b.id, "port is not open", `"port":8081,"code":502`)

	squatter := s.create(b.id)
	squatter.runWebApp(8080)
	squatter.setURLAuth(client.URLPublic)
	for _, address := range []string{b.host(8080), squatter.info().URL, b.info().URL} {
		if stranger.withToken(s.Token).see(address).Instance != instance {
			s.t.Errorf("%s leads to another machine", address)
		}
	}
}

func sandboxServicePortsAreNotForwarded(b sandboxBox, stranger visitor) {
	b.runWebApp(49999)
	service := client.ServiceDefinition{Cmd: "python3", Args: []string{"webapp.py", "49983"}, HTTPPort: 49983}
	must(b.t, b.CreateService(b.ctx(), "app", service, client.ServiceWatch{Duration: time.Millisecond}))
	owner, main := stranger.withToken(b.Token).with(trafficHeader, b.TrafficAccessToken), b.info().URL
	owner.get(main, http.StatusBadGateway).has("never forwarded")
	for _, port := range []int{49983, 49999} {
		for _, address := range []string{b.host(port), strings.ToUpper(b.host(port)), strings.Replace(main, "://", fmt.Sprintf("://%d-", port), 1)} {
			owner.with("E2b-Sandbox-Port", "8080").get(address+"/v1/sprites", http.StatusNotFound).has("a sandbox has no route")
		}
		owner.get(b.share(client.ShareOptions{Duration: time.Hour, Port: port}).URL, http.StatusNotFound).has("a sandbox has no route")
		owner.get(strings.Replace(b.host(port), "://", "://0", 1), http.StatusNotFound).has("no machine")
	}
	stranger.get(b.host(49983)+"/health", http.StatusNoContent)
	stranger.get(b.host(49983)+"/envs", http.StatusUnauthorized)
	stranger.with("X-Access-Token", b.EnvdAccessToken).get(b.host(49983)+"/envs", http.StatusOK).has(b.id)
}

func sandboxesArePublicOnlyByRight(s *site, b sandboxBox, stranger visitor) {
	agent := s.keyHolder("acme", client.RoleMember, client.TokenLimits{Actions: []string{"read", "create", "exec", "visit"}})
	agent.ask("POST /v2/sandboxes", sandboxWith(`, "network": {"allowPublicTraffic": true}`), http.StatusForbidden).has("allowPublicTraffic", "expose")
	for _, own := range []sandboxBox{agent.newSandbox(""), b.forkBy(agent)} {
		own.wantDetail(`"allowPublicTraffic":false`)
		stranger.get(own.host(8080), http.StatusForbidden)
		stranger.get(own.info().URL, http.StatusForbidden)
		must(s.t, own.Destroy(s.ctx()))
	}
	twin := b.forkBy(b.api)
	twin.wantDetail(`"allowPublicTraffic":true`)
	socket := stranger.openSocket(twin.host(8080) + "/ws")
	twin.setURLAuth(client.URLPrivate)
	socket.wantCut()
	stranger.get(twin.host(8080), http.StatusForbidden)
	twin.wantDetail(`"allowPublicTraffic":false`)
	must(s.t, twin.Destroy(s.ctx()))
}

func privateSandbox(s *site, other sandboxBox, stranger visitor) {
	k := s.keyHolder("acme", client.RoleMember, client.TokenLimits{})
	b := k.newSandbox(`, "autoPause": true, "autoResume": {"enabled": true}, "network": {"allowPublicTraffic": false}`)
	b.runWebApp(8080)
	address, holder := b.host(8080), stranger.with(trafficHeader, b.TrafficAccessToken)
	wantGuestSaw(s.t, holder.see(address), trafficHeader, "")
	b.setURLAuth(client.URLPublic) // which is for the main URL alone

	browser := stranger.withJar().browsing()
	browser.get(address, http.StatusForbidden).has("Sign in")
	form := "http://" + b.Domain + "/.roost/sign-in?to=8080-" + b.id
	browser.postForm(form, "token="+url.QueryEscape(k.token.Secret), http.StatusSeeOther)
	browser.redirect(browser.redirect(form))
	browser.see(address)

	k.ask("POST "+b.path+"/pause", "", http.StatusNoContent)
	for _, v := range []visitor{
		stranger, stranger.with(trafficHeader, other.TrafficAccessToken), stranger.with(trafficHeader, b.EnvdAccessToken),
		stranger.withToken(s.keyHolder("default", client.RoleAdmin, client.TokenLimits{}).token.Secret),
	} {
		v.get(address, http.StatusForbidden).has(`"sandboxId":"`+b.id, "trafficAccessToken", `"code":403`)
	}
	b.wantDetail(`"state":"paused"`)
	socket := holder.openSocket(address + "/ws")
	b.wantDetail(`"state":"running"`)
	must(s.t, k.Client.RevokeToken(s.ctx(), k.token.ID))
	socket.wantCut()
	holder.get(address, http.StatusForbidden)
	must(s.t, b.Destroy(s.ctx()))
}

func sandboxPausesAndGoes(s *site, b sandboxBox, stranger visitor) {
	socket := stranger.openSocket(b.host(8080) + "/ws")
	b.api.ask("POST "+b.path+"/pause", "", http.StatusNoContent)
	socket.wantCut()
	stranger.get(b.host(8080), http.StatusBadGateway).has(sandboxAway)
	s.Restart()
	stranger.browsing().get(b.host(8080), http.StatusBadGateway).has("<html", "not found")
	b.api.ask("POST "+b.path+"/connect", `{"timeout": 3000}`, http.StatusCreated)
	stranger.see(b.host(8080))

	// The machine that has its id for a name is still there, and public.
	main := s.box(b.id).info().URL
	b.api.ask("DELETE "+b.path, "", http.StatusNoContent)
	for _, address := range []string{b.host(8080), b.host(49983) + "/health", main} {
		stranger.withToken(s.Token).get(address, http.StatusBadGateway).has(sandboxAway, `"code":502`)
	}
}
