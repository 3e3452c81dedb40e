package forward

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/relay"
)

const (
	requestService = "request"
	// envelopeHeader is read only from other nodes. What a client puts in it is replaced.
	envelopeHeader = "Roost-Forwarded"
	// receivedHeader tells an answer from the refusal of a node that is not serving.
	receivedHeader = "Roost-Received"
)

// envelope says how a request came to the first node.
type envelope struct {
	Hops    int    `json:"hops"`
	Address string `json:"address"`
	TLS     bool   `json:"tls,omitzero"`
	Domain  string `json:"domain"`
	// Caller is set for one that came through the relay.
	Caller *Caller `json:"caller,omitempty"`
}

// Caller is a relay.Caller on the way to another node. Only a node may be believed about it.
type Caller struct {
	TokenID string         `json:"token_id"`
	Bond    string         `json:"bond"`
	Org     string         `json:"org"`
	Via     string         `json:"via"`
	Source  string         `json:"source"`
	Detail  journal.Detail `json:"detail,omitempty"`
}

// Pack readies a caller for another node. It carries none of the caller's rights, which
// that node looks up.
func Pack(c relay.Caller) Caller {
	p := c.Principal
	return Caller{TokenID: p.TokenID, Bond: p.Bond(), Org: p.Org, Via: c.Via, Source: c.Source, Detail: c.Detail}
}

// Unpack returns a caller with the rights that the token has now. Call CatchUp first. After
// an error the caller's principal is zero, and may do nothing.
func (rt *Router) Unpack(c Caller) (relay.Caller, error) {
	caller := relay.Caller{Via: c.Via, Source: c.Source, Detail: c.Detail}
	p, err := rt.cfg.Tokens.Delegated(c.TokenID)
	if err == nil && p.Bond() != c.Bond {
		err = fault.New(fault.Unauthorized, "the token has been replaced")
	}
	if err == nil {
		p, err = rt.cfg.Tokens.In(p, c.Org)
	}
	if err == nil {
		caller.Principal = p
	}
	return caller, err
}

func (rt *Router) seal(r *http.Request) string {
	e := envelope{Hops: journeyOf(r.Context()).hops + 1, Address: r.RemoteAddr, TLS: r.TLS != nil, Domain: rt.cfg.Domain}
	if caller, ok := relay.CallerOf(r.Context()); ok {
		e.Caller = new(Pack(caller))
	}
	text, _ := json.Marshal(e) // of plain fields
	return base64.RawURLEncoding.EncodeToString(text)
}

func unseal(header string) (e envelope, _ error) {
	text, err := base64.RawURLEncoding.DecodeString(header)
	if err == nil {
		err = json.Unmarshal(text, &e)
	}
	return e, err
}

// Receive serves what other nodes forward: the relay's requests with api, and the others
// with web. Neither needs Before.
func (rt *Router) Receive(web, api http.Handler) {
	if rt.Alone() {
		return
	}
	rt.cfg.Cluster.Handle(requestService, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e, err := unseal(r.Header.Get(envelopeHeader))
		if err != nil {
			rt.cfg.Log.Error("cannot read a forwarded request", "from", cluster.Caller(r.Context()), "error", err)
			cluster.Refuse(w, err)
			return
		}
		if e.Domain != rt.cfg.Domain && strings.Contains(strings.ToLower(r.Host), "."+e.Domain) {
			cluster.Refuse(w, fault.New(fault.Unavailable, "the node %s does not serve the URLs under %s; start every node with the same --domain", rt.cfg.Cluster.Name(), e.Domain))
			return
		}
		r.Header.Del(envelopeHeader)
		r = r.WithContext(r.Context()) // net/http goes on using the original
		if r.RemoteAddr, r.TLS = e.Address, nil; e.TLS {
			r.TLS = &tls.ConnectionState{HandshakeComplete: true}
		}
		rt.serve(w, r, e.Hops, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set(receivedHeader, "1")
			if e.Caller == nil {
				web.ServeHTTP(w, r)
				return
			}
			caller, _ := rt.Unpack(*e.Caller) // the API refuses a zero principal
			api.ServeHTTP(w, r.WithContext(relay.WithCaller(r.Context(), caller)))
		}))
	}))
}
