package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/secret"
	"github.com/roostvm/roost/internal/store"
)

const (
	attemptTimeout = 15 * time.Second
	// maxReply bounds the headers of a reply, and what is read of its body.
	maxReply = 64 << 10
	maxURL   = 2048
)

var errForbidden = fault.New(fault.Invalid,
	"the endpoint's address is private or the server's own; only the operator can make such a webhook, or open the address with --allow-private")

// Attempt is how one request to an endpoint went. Its JSON is the API's.
type Attempt struct {
	OK bool `json:"ok"`
	// Status is 0 without an answer.
	Status int `json:"status,omitempty"`
	// Error has none of the endpoint's words, and no part of its URL.
	Error string `json:"error,omitempty"`

	retryAfter time.Duration
}

// payload is the body that the specification recommends.
type payload struct {
	Type      string        `json:"type"`
	Timestamp time.Time     `json:"timestamp"`
	Data      journal.Event `json:"data"`
}

type sender struct {
	secrets *secret.Box
	judge   func(network, address string, c syscall.RawConn) error
	// They share no connections, or one webhook could use what another was allowed.
	guarded, free *http.Transport
}

func newSender(cfg Config) *sender {
	s := &sender{secrets: cfg.Secrets, judge: func(network, address string, c syscall.RawConn) error {
		if cfg.Dialer.Control(network, address, c) != nil {
			return errForbidden
		}
		return nil
	}}
	dialer := *cfg.Dialer
	dialer.Control = s.judge
	s.guarded = &http.Transport{
		DialContext: dialer.DialContext, MaxResponseHeaderBytes: maxReply, DisableCompression: true,
		TLSHandshakeTimeout: attemptTimeout, IdleConnTimeout: time.Minute,
	}
	s.free = s.guarded.Clone()
	s.free.DialContext = (&net.Dialer{Timeout: attemptTimeout, Resolver: dialer.Resolver}).DialContext
	s.free.Proxy = http.ProxyFromEnvironment // which would hide the address from the guard
	return s
}

func (s *sender) close() {
	s.guarded.CloseIdleConnections()
	s.free.CloseIdleConnections()
}

// parse checks a new webhook's URL, and never quotes it. A name is judged by its
// addresses at each delivery.
func (s *sender) parse(text string, byOperator bool) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || len(text) > maxURL {
		return nil, fault.New(fault.Invalid, "a webhook's URL looks like https://example.com/hooks/roost, and has at most %d bytes", maxURL)
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return nil, fault.New(fault.Invalid, "the port in a webhook's URL is from 1 to 65535")
	}
	if addr, err := netip.ParseAddr(u.Hostname()); err == nil && !byOperator {
		return u, s.judge("tcp", netip.AddrPortFrom(addr, 443).String(), nil)
	}
	return u, nil
}

// send posts an event once. id is the same for each attempt at it.
func (s *sender) send(ctx context.Context, hook store.Webhook, id string, e journal.Event) Attempt {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	req, err := s.request(ctx, hook, id, e)
	if err != nil {
		return Attempt{Error: explain(err, "the server cannot read the webhook's secret")}
	}
	client := http.Client{Transport: s.guarded, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	if hook.ByOperator {
		client.Transport = s.free
	}
	resp, err := client.Do(req)
	if err != nil {
		return Attempt{Error: explain(err, "the connection failed, or the answer was not HTTP")}
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, maxReply) // only lets the connection be reused
	attempt := Attempt{OK: resp.StatusCode/100 == 2, Status: resp.StatusCode}
	if !attempt.OK {
		attempt.Error = strings.TrimSpace(fmt.Sprintf("the endpoint answered %d %s", resp.StatusCode, http.StatusText(resp.StatusCode)))
	}
	if resp.StatusCode/100 == 3 {
		attempt.Error += ", and redirects are not followed"
	}
	if seconds, err := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 32); err == nil {
		attempt.retryAfter = time.Duration(seconds) * time.Second
	}
	return attempt
}

func (s *sender) request(ctx context.Context, hook store.Webhook, id string, e journal.Event) (*http.Request, error) {
	endpoint, urlErr := s.secrets.Open(hook.ID+"/url", hook.SealedURL)
	key, keyErr := s.secrets.Open(hook.ID, hook.SealedSecret)
	signer, signerErr := standard.NewWebhookRaw(key)
	body, bodyErr := json.Marshal(payload{e.Type, e.Time, e})
	if err := errors.Join(urlErr, keyErr, signerErr, bodyErr); err != nil {
		return nil, err
	}
	now := time.Now()
	signature, err := signer.Sign(id, now, body)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, string(endpoint), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "roost-webhook")
	req.Header.Set(standard.HeaderWebhookID, id)
	req.Header.Set(standard.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	req.Header.Set(standard.HeaderWebhookSignature, signature)
	return req, nil
}

// explain words an error afresh, since its own text may hold the URL, the host's
// addresses or what the endpoint sent.
func explain(err error, otherwise string) string {
	if e, ok := errors.AsType[*fault.Error](err); ok {
		return e.Message
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "the endpoint's name does not resolve"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "the endpoint's certificate has expired, is for another name, or is from an authority that the server does not trust"
	}
	if e, ok := errors.AsType[net.Error](err); ok && e.Timeout() {
		return fmt.Sprintf("the endpoint did not answer within %s", attemptTimeout)
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		return "the endpoint refused the connection"
	}
	return otherwise
}
