// Package oauth is the authorization server for MCP clients: it registers them, turns
// a person's consent into a grant, and issues and checks the grant's tokens. It draws
// no page and reads no request's body: front ends do. docs/oauth.md describes it.
package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/secret"
	"github.com/roostvm/roost/internal/store"
)

const (
	codeLifetime   = 5 * time.Minute
	accessLifetime = time.Hour
	sweepPeriod    = time.Minute
)

// Config is what a Service works with.
type Config struct {
	Site    Site
	Tokens  *auth.Tokens
	Store   *store.Store
	Secrets *secret.Box
	Journal *journal.Journal
	Log     *slog.Logger     // nil means slog.Default
	Now     func() time.Time // nil means time.Now
}

// Service keeps the grants. It stores only hashes. A check needs the database only in a
// cluster, at the first use of an access token after a refresh.
type Service struct {
	config   Config
	stop     context.CancelFunc
	sweeping sync.WaitGroup

	// changing makes a change to the database and to a grant one step. Lock order:
	// changing, then mu.
	changing *store.Topic
	mu       sync.Mutex
	grants   map[string]*grant // by the id of the token
}

// Open loads the grants. Call Close.
func Open(ctx context.Context, config Config) (_ *Service, err error) {
	config.Log = cmp.Or(config.Log, slog.Default())
	if config.Now == nil {
		config.Now = time.Now
	}
	s := &Service{config: config}
	if s.changing, err = config.Store.Follow(ctx, "OAuth grants", s.load); err != nil {
		return nil, err
	}
	ctx, s.stop = context.WithCancel(ctx)
	s.sweeping.Go(func() {
		for ticks := time.Tick(sweepPeriod); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				s.sweep(ctx)
			}
		}
	})
	return s, nil
}

// Close stops the revoking of grants that no client has collected.
func (s *Service) Close() {
	s.stop()
	s.sweeping.Wait()
}

// Site returns where the server is.
func (s *Service) Site() Site { return s.config.Site }

// Code is the name that OAuth has for an error.
type Code string

// The codes of RFC 6749, 7591 and 8707 that this server uses.
const (
	InvalidRequest          Code = "invalid_request"
	InvalidClient           Code = "invalid_client"
	InvalidGrant            Code = "invalid_grant"
	InvalidTarget           Code = "invalid_target"
	InvalidRedirectURI      Code = "invalid_redirect_uri"
	InvalidClientMetadata   Code = "invalid_client_metadata"
	UnsupportedGrantType    Code = "unsupported_grant_type"
	UnsupportedResponseType Code = "unsupported_response_type"
	AccessDenied            Code = "access_denied"
	ServerError             Code = "server_error"
)

// Error is a refusal that a client may be told of. Its JSON is OAuth's.
type Error struct {
	Code        Code   `json:"error"`
	Description string `json:"error_description"`
}

func (e *Error) Error() string { return e.Description }

// Refuse returns an Error, in those characters that RFC 6749 allows a description.
func Refuse(code Code, format string, args ...any) *Error {
	return &Error{code, strings.Map(func(r rune) rune {
		switch {
		case r == '"':
			return '\''
		case r < ' ' || r > '~' || r == '\\':
			return '?'
		}
		return r
	}, fmt.Sprintf(format, args...))}
}

func random() string { return strings.ToLower(rand.Text()) }

// hash needs no salt or stretching: a secret holds over 128 random bits.
func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}
