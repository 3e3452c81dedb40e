package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
)

const (
	// serviceHeader chooses the handler. A path could not, since users choose the paths of
	// the requests that are forwarded.
	serviceHeader = "Roost-Service"
	// refreshService has a node read the others' records at once.
	refreshService  = "refresh"
	announceTimeout = 2 * time.Second
)

type callerKey struct{}

// Caller names the node whose request has this context, or is "" if no node sent it.
func Caller(ctx context.Context) string {
	node, _ := ctx.Value(callerKey{}).(string)
	return node
}

// Handle has h answer what other nodes send to a service. It gets requests as they were sent,
// with any host and path, and only while this node serves and has its lease.
func (c *Cluster) Handle(service string, h http.Handler) {
	if c != nil {
		c.peers.services.Store(service, h)
	}
}

func (c *Cluster) dispatch(w http.ResponseWriter, r *http.Request) {
	service := r.Header.Get(serviceHeader)
	r.Header.Del(serviceHeader)
	h, known := c.peers.services.Load(service)
	switch noLease := c.Check(); {
	case len(r.TLS.VerifiedChains) == 0 && service != joinService:
		w.Header().Set("Connection", "close")
		Refuse(w, fault.New(fault.Unauthorized, "this port is for the nodes of a roost cluster"))
	case service == refreshService:
		_ = c.Refresh(r.Context()) // or the next upkeep does
		c.stirUp()
	case !c.serving.Load():
		Refuse(w, fault.New(fault.Unavailable, "the node %s is starting or stopping; try again shortly", c.Name()))
	case noLease != nil:
		Refuse(w, noLease)
	case service == joinService:
		c.serveJoin(w, r)
	case !known:
		Refuse(w, fault.New(fault.Unavailable, "the node %s runs a roost that cannot do this; upgrade it", c.Name()))
	default:
		caller := r.TLS.PeerCertificates[0].Subject.CommonName
		h.(http.Handler).ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, caller)))
	}
}

// Guard answers in place of h while the node has no lease.
func (c *Cluster) Guard(h http.Handler) http.Handler {
	if c == nil {
		return h
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := c.Check(); err != nil {
			Refuse(w, err)
			return
		}
		h.ServeHTTP(w, r)
	})
}

// refusal has the form of the REST API's errors, so a forwarded one reads alike.
type refusal struct {
	Error   fault.Kind `json:"error"`
	Message string     `json:"message"`
}

// Refuse answers with an error, which Call and Dial return as a fault. Only a fault's own
// words are sent, so the caller logs any other error.
func Refuse(w http.ResponseWriter, err error) {
	status, answer := http.StatusInternalServerError, refusal{fault.Internal, "a node has failed; its log says why"}
	if f, ok := errors.AsType[*fault.Error](err); ok {
		status, answer = http.StatusBadRequest, refusal{f.Kind, f.Message}
	}
	if answer.Error == fault.Unavailable {
		status = http.StatusServiceUnavailable
		w.Header().Set("Retry-After", "1")
	}
	jsonapi.Write(w, status, answer)
}

func refused(response *http.Response) error {
	var answer refusal
	if err := json.NewDecoder(io.LimitReader(response.Body, jsonapi.MaxBody)).Decode(&answer); err != nil || answer.Message == "" {
		return fmt.Errorf("a node answered %s", response.Status)
	}
	return &fault.Error{Kind: answer.Error, Message: answer.Message}
}

// Transport sends requests to a service of a node, over pooled connections of HTTP/1.1. It
// replaces only the URL's scheme and host, and keeps the request's Host.
func (c *Cluster) Transport(node, service string) http.RoundTripper {
	if c == nil {
		return toService{}
	}
	return toService{c.peers.transport, node, service}
}

type toService struct {
	transport     *http.Transport
	node, service string
}

func (t toService) RoundTrip(r *http.Request) (*http.Response, error) {
	if t.transport == nil {
		return nil, errSingleHost
	}
	r = r.Clone(r.Context())
	if r.Header == nil {
		r.Header = http.Header{}
	}
	r.Header.Set(serviceHeader, t.service)
	r.Host = cmp.Or(r.Host, r.URL.Host)
	r.URL.Scheme, r.URL.Host = "https", t.node
	return t.transport.RoundTrip(r)
}

// Call posts in as JSON to a service of a node, and decodes the answer into out unless that is nil.
func (c *Cluster) Call(ctx context.Context, node, service string, in, out any) error {
	return call(ctx, c.Transport(node, service), in, out)
}

func call(ctx context.Context, to http.RoundTripper, in, out any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "/", bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := to.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return refused(response)
	}
	answer, err := io.ReadAll(response.Body)
	if err != nil || out == nil {
		return err
	}
	return json.Unmarshal(answer, out)
}

// Announce has the other nodes read the nodes' records now, and waits briefly for that. One
// that is not reached does so within seconds anyway.
func (c *Cluster) Announce(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, announceTimeout)
	defer cancel()
	var telling errgroup.Group
	telling.SetLimit(64)
	for _, n := range c.Nodes() {
		if n.Live && n.Name != c.Name() {
			telling.Go(func() error { return c.Call(ctx, n.Name, refreshService, nil, nil) })
		}
	}
	_ = telling.Wait()
}
