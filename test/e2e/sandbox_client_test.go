package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/roostvm/roost/client"
)

// controlPlane calls E2B's routes with one key.
type controlPlane struct {
	*site
	web visitor
	// token is zero unless keyHolder has made the key.
	token client.Token
}

func (s *site) controlPlane(key string) controlPlane {
	return controlPlane{site: s, web: s.visitor(s.t, nil).with("X-API-KEY", key)}
}

// keyHolder makes a key in an organization. The result's site is the operator's there.
func (s *site) keyHolder(org string, role client.Role, limits client.TokenLimits) controlPlane {
	s.t.Helper()
	operator := s.as(s.Token, client.WithOrg(org))
	token, err := operator.Client.CreateToken(s.ctx(), fmt.Sprint("key-", time.Now().UnixNano()), client.TokenOptions{Role: role, TokenLimits: limits})
	must(s.t, err)
	c := operator.controlPlane(token.Secret)
	c.token = token
	return c
}

// ask takes a request such as "GET /teams", whose answer must have that status.
func (c controlPlane) ask(request, body string, status int) webAnswer {
	c.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	return c.web.send(c.web.request(method, c.URL+path, strings.NewReader(body)), status)
}

// call is ask for the answer's body.
func (c controlPlane) call(request, body string, status int) string {
	c.t.Helper()
	return c.ask(request, body, status).text()
}

func (c controlPlane) decode(request, body string, status int, into any) {
	c.t.Helper()
	must(c.t, json.Unmarshal([]byte(c.call(request, body, status)), into))
}

// try returns the status, or 0 if there is no answer. It may be called from any goroutine.
func (c controlPlane) try(req *http.Request) int {
	resp, err := c.web.client.Do(req)
	if err != nil {
		return 0
	}
	resp.Body.Close()
	return resp.StatusCode
}

// refused checks an error's body too.
func (c controlPlane) refused(request, body string, status int, words string) {
	c.t.Helper()
	var answer struct {
		Code    int
		Message string
	}
	if c.decode(request, body, status, &answer); answer.Code != status || !strings.Contains(answer.Message, words) {
		c.t.Errorf("%s %s: got %+v, want the code %d and %q", request, body, answer, status, words)
	}
}

// wantKeys checks that a JSON object has these keys, none of them null.
func (c controlPlane) wantKeys(object, keys string) {
	c.t.Helper()
	var fields map[string]json.RawMessage
	must(c.t, json.Unmarshal([]byte(object), &fields))
	for key := range strings.FieldsSeq(keys) {
		if value := string(fields[key]); value == "" || value == "null" {
			c.t.Errorf("%s is missing from %s", key, object)
		}
	}
}

// first returns the first item of a JSON array.
func (c controlPlane) first(array string) string {
	c.t.Helper()
	var items []json.RawMessage
	if must(c.t, json.Unmarshal([]byte(array), &items)); len(items) == 0 {
		c.t.Fatal("the list is empty")
	}
	return string(items[0])
}

// sandboxAccess is what a create or a fork answers for each sandbox.
type sandboxAccess struct {
	SandboxID, Domain, TrafficAccessToken, EnvdAccessToken string
}

// sandboxBox is a sandbox, and its machine as the operator sees it.
type sandboxBox struct {
	box
	sandboxAccess
	api      controlPlane
	id, path string
}

// sandboxWith is the body of a create. It takes more fields, each with a comma before it.
func sandboxWith(fields string) string { return `{"templateID":"base","timeout":3000` + fields + "}" }

// newSandbox takes fields as sandboxWith does.
func (c controlPlane) newSandbox(fields string) sandboxBox {
	c.t.Helper()
	var made sandboxAccess
	c.decode("POST /v2/sandboxes", sandboxWith(fields), http.StatusCreated, &made)
	return c.sandbox(made)
}

func (c controlPlane) sandbox(made sandboxAccess) sandboxBox {
	id := made.SandboxID
	return sandboxBox{c.box(c.token.Prefix + id), made, c, id, "/sandboxes/" + id}
}

func (b sandboxBox) forkBy(c controlPlane) sandboxBox {
	b.t.Helper()
	var copies []struct{ Sandbox sandboxAccess }
	c.decode("POST "+b.path+"/fork", `{"timeout":3000}`, http.StatusCreated, &copies)
	return c.sandbox(copies[0].Sandbox)
}

func (b sandboxBox) host(port int) string {
	return fmt.Sprintf("http://%d-%s.%s", port, b.id, b.Domain)
}

func (b sandboxBox) wantDetail(pieces ...string) {
	b.t.Helper()
	b.api.ask("GET "+b.path, "", http.StatusOK).has(pieces...)
}

func (b sandboxBox) post(route, body string, status int) string {
	b.t.Helper()
	return b.api.call("POST "+b.path+route, body, status)
}

func (b sandboxBox) setTimeout(seconds int) {
	b.t.Helper()
	b.post("/timeout", fmt.Sprintf(`{"timeout":%d}`, seconds), http.StatusNoContent)
}

type sandboxState struct {
	State     string
	EndAt     time.Time
	Lifecycle struct{ OnTimeout string }
}

func (b sandboxBox) state() (state sandboxState) {
	b.t.Helper()
	b.api.decode("GET "+b.path, "", http.StatusOK, &state)
	return state
}

// awaitHeld waits until the sandbox is paused, with its machine in a state.
func (b sandboxBox) awaitHeld(state client.State) {
	b.t.Helper()
	await(b.t, fmt.Sprintf("%s to be held %s", b.id, state), func() bool {
		info := b.info()
		return info.Sandbox.Paused && info.State == state
	})
}

// awaitEvent waits for one of the sandbox's events with a type and a reason.
func (b sandboxBox) awaitEvent(kind, reason string) {
	b.t.Helper()
	await(b.t, kind+" for the reason "+reason, func() bool {
		for e, err := range b.Client.Events(b.ctx(), client.EventOptions{After: new(int64(0)), Types: []string{kind}}) {
			if must(b.t, err); e.Detail["sandbox"] == b.id && e.Detail["reason"] == reason {
				return true
			}
		}
		return false
	})
}
