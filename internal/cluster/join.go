package cluster

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base32"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/store"
)

const (
	// joinService is the only one that asks for no certificate.
	joinService = "join"
	joinTimeout = time.Minute

	tokenPrefix      = "roost1-"
	tokenSecretBytes = 20
)

var (
	tokenEncoding = base32.StdEncoding.WithPadding(base32.NoPadding)
	label         = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

	errSingleHost = fault.New(fault.Conflict, "this server is a single host; a cluster starts with --database and --object-store, or with: roost database move")
	errBadToken   = fault.New(fault.Unauthorized, "this token has expired or has been used; for another, run on a node of the cluster: roost node token")
)

// Token lets one host join. It names a node to ask, and pins the cluster's authority.
type Token struct {
	authority [sha256.Size]byte
	secret    []byte
	address   string
}

// Text is the token as a user passes it on: one word, with a checksum against a bad paste.
func (t Token) Text() string {
	raw := slices.Concat(t.authority[:], t.secret, []byte(t.address))
	return tokenPrefix + strings.ToLower(tokenEncoding.EncodeToString(fmt.Appendf(raw, "%08x", crc32.ChecksumIEEE(raw))))
}

// ParseToken reads what Text wrote, even if a terminal has broken the line.
func ParseToken(text string) (Token, error) {
	text = strings.ToLower(strings.Join(strings.FieldsFunc(text, unicode.IsSpace), ""))
	raw, _ := tokenEncoding.DecodeString(strings.ToUpper(strings.TrimPrefix(text, tokenPrefix))) // the checksum tells
	var t Token
	if end := len(raw) - 8; end > sha256.Size+tokenSecretBytes {
		t = Token{[sha256.Size]byte(raw), raw[sha256.Size:][:tokenSecretBytes], string(raw[sha256.Size+tokenSecretBytes : end])}
	}
	if t.Text() != text {
		return Token{}, errors.New(`this is not a whole join token; copy it again from "roost node token"`)
	}
	return t, nil
}

// IsFor reports whether the token is one of the cluster that id belongs to.
func (t Token) IsFor(id *Identity) bool { return t.authority == sha256.Sum256(id.authority.Raw) }

func hashOf(secret []byte) string {
	sum := sha256.Sum256(secret)
	return hex.EncodeToString(sum[:])
}

// NewToken makes a token that lasts for that long, and returns when it expires.
func (c *Cluster) NewToken(ctx context.Context, lifetime time.Duration) (Token, time.Time, error) {
	if c == nil {
		return Token{}, time.Time{}, errSingleHost
	}
	t := Token{authority: sha256.Sum256(c.cfg.Identity.authority.Raw), secret: make([]byte, tokenSecretBytes), address: c.address}
	rand.Read(t.secret)
	row := store.InsertJoinTokenParams{Hash: hashOf(t.secret)}
	err := c.cfg.Store.Write(ctx, func(q *store.Queries) error {
		now, err := q.Clock(ctx)
		if row.ExpiresAt = now + lifetime.Milliseconds(); err != nil {
			return err
		}
		return q.InsertJoinToken(ctx, row)
	})
	return t, time.UnixMilli(row.ExpiresAt).UTC(), err
}

// Welcome is what every node must have alike. A file that the cluster lacks is empty.
type Welcome struct {
	SecretKey    []byte `json:"secret_key"`
	BackupKey    []byte `json:"backup_key"`
	SSHHostKey   []byte `json:"ssh_host_key"`
	AdminToken   []byte `json:"admin_token"`
	ClientSecret []byte `json:"oidc_client_secret"`
	// Settings are by name, as they would be typed.
	Settings map[string]string `json:"settings"`
}

type joinRequest struct {
	Applicant
	Secret []byte `json:"secret"`
	// Request is for a certificate. It proves that the node has its key, so that nobody else
	// can repeat the join with a token that has been used.
	Request []byte `json:"request"`
}

type joinAnswer struct {
	Identity storedIdentity `json:"identity"`
	Welcome  Welcome        `json:"welcome"`
}

// Join has a cluster admit this host. With the same token, it may be repeated until the
// node's first start.
func Join(ctx context.Context, data datadir.Dir, t Token, as Applicant) (*Identity, Welcome, error) {
	key, err := ensureKey(data)
	if err != nil {
		return nil, Welcome{}, err
	}
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	if err != nil {
		return nil, Welcome{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	// The token stands in for the usual checks.
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: 2 * dialTimeout}, Config: &tls.Config{MinVersion: tls.VersionTLS13, InsecureSkipVerify: true, VerifyConnection: t.verify}}
	transport := &http.Transport{DisableKeepAlives: true, DialTLSContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return dialer.DialContext(ctx, network, t.address)
	}}
	var answer joinAnswer
	if err := call(ctx, toService{transport, "cluster", joinService}, joinRequest{as, t.secret, request}, &answer); err != nil {
		if _, answered := errors.AsType[*fault.Error](err); !answered {
			err = fmt.Errorf("cannot join through the node at %s: %w; it must be up, and its port open to this host", t.address, err)
		}
		return nil, Welcome{}, err
	}
	id, err := answer.Identity.with(key)
	return id, answer.Welcome, err
}

// verify accepts only a node of the token's cluster, before the secret is sent.
func (t Token) verify(state tls.ConnectionState) error {
	chain := state.PeerCertificates
	if len(chain) != 2 || sha256.Sum256(chain[1].Raw) != t.authority {
		return errors.New("the server there is not of the cluster that made the token")
	}
	return chain[0].CheckSignatureFrom(chain[1])
}

func (c *Cluster) serveJoin(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(joinTimeout)) // every connection here takes one
	var request joinRequest
	var answer joinAnswer
	err := jsonapi.Read(r, &request)
	if err == nil {
		answer, err = c.admit(r.Context(), request)
	}
	if err != nil {
		c.cfg.Log.Warn("a join was refused", "from", r.RemoteAddr, "error", err)
		Refuse(w, err)
		return
	}
	c.cfg.Log.Info("a node has joined", "node", request.Name, "from", r.RemoteAddr)
	jsonapi.Write(w, http.StatusOK, answer)
}

func (c *Cluster) admit(ctx context.Context, r joinRequest) (answer joinAnswer, _ error) {
	request, err := x509.ParseCertificateRequest(r.Request)
	switch {
	case err != nil || request.CheckSignature() != nil || fingerprint(request.PublicKey) == "":
		return answer, fault.New(fault.Invalid, "the request for a certificate is not valid")
	case !label.MatchString(r.Name) || r.Name == store.LocalNode || r.Region != "" && !label.MatchString(r.Region) || !slices.Contains([]Role{All, API, Worker}, r.Role):
		return answer, fault.New(fault.Invalid, "the node's name, role or region is not valid")
	}
	key := fingerprint(request.PublicKey)
	// One at a time and not through the node's own writer, so that strangers hold up neither
	// that nor the renewals.
	c.admitting.Lock()
	defer c.admitting.Unlock()
	err = c.cfg.Store.WriteUnfenced(ctx, func(q *store.Queries) error {
		now, err := q.Clock(ctx)
		if err != nil {
			return err
		}
		if rows, err := q.UseJoinToken(ctx, store.UseJoinTokenParams{Hash: hashOf(r.Secret), PublicKey: key, Now: now}); err != nil {
			return err
		} else if rows == 0 {
			return errBadToken
		}
		if err := q.ForgetUnstartedNode(ctx, key); err != nil {
			return err
		}
		if rows, err := q.AdmitNode(ctx, r.admission(key)); err != nil {
			return err
		} else if rows == 0 {
			return fault.New(fault.Conflict, "the cluster has a node named %s already; choose another name with --node-name, or first run: roost node remove %[1]s", r.Name)
		}
		a, err := openAuthority(ctx, q, c.cfg.Secrets)
		if err != nil {
			return err
		}
		if answer.Identity, err = a.issue(r.Name, request.PublicKey); err != nil {
			return err
		}
		answer.Welcome, err = c.cfg.Welcome()
		return err
	})
	return answer, err
}
