package sandbox

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"iter"
	"strings"
	"sync"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guard"
	"github.com/roostvm/roost/internal/secret"
)

// Kind says what a derived token is for. One of another kind is worth nothing there.
type Kind string

// The kinds of a sandbox's tokens.
const (
	// EnvdToken is for commands and files.
	EnvdToken Kind = "envd"
	// TrafficToken is for the sandbox's ports.
	TrafficToken Kind = "traffic"
)

// key is read from the box at its first use.
type key struct {
	mu    sync.Mutex
	bytes []byte
}

func (k *key) get(box *secret.Box) (_ []byte, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.bytes == nil {
		if k.bytes, err = box.Derive("sandbox tokens"); err != nil {
			return nil, fmt.Errorf("read the key of sandboxes' tokens: %w", err)
		}
	}
	return k.bytes, nil
}

// Sign derives a token for one subject from p's own. It is stored nowhere, is the same
// each time, and ends with p's. subject must never come to name another thing.
func (sv *Service) Sign(kind Kind, subject string, p auth.Principal) (string, error) {
	key, err := sv.key.get(sv.cfg.Secrets)
	if err != nil {
		return "", err
	}
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%q%q%q", kind, subject, p.Bond())
	return p.TokenID + "_" + hex.EncodeToString(mac.Sum(nil)), nil
}

// Verify returns whom Sign gave a token to, with what they may do now, or a fault of the
// kind Unauthorized.
func (sv *Service) Verify(kind Kind, subject, token string) (auth.Principal, error) {
	id, _, _ := strings.Cut(token, "_")
	// A stranger learns nothing of the token that the id names.
	if p, err := sv.cfg.Tokens.Delegated(id); err == nil {
		want, err := sv.Sign(kind, subject, p)
		if err != nil {
			return auth.Principal{}, err
		} else if hmac.Equal([]byte(want), []byte(token)) {
			return p, nil
		}
	}
	return auth.Principal{}, fault.New(fault.Unauthorized, "the %s access token is missing or not valid, or the API key that it came from has ended; connect again", kind)
}

// Token returns p's token for a sandbox.
func (sv *Service) Token(kind Kind, s Sandbox, p auth.Principal) (string, error) {
	return sv.Sign(kind, s.ID, p)
}

// Admit returns the holder of a sandbox's token, if they may still reach inside it.
// A holder who may not is returned with the refusal.
func (sv *Service) Admit(s Sandbox, kind Kind, token string) (auth.Principal, error) {
	p, err := sv.Verify(kind, s.ID, token)
	if err != nil {
		return p, err
	}
	return p, p.Authorize(auth.Exec, guard.Target(s.Info))
}

// Candidate is an envd token that has been given out, and so may have signed a URL.
type Candidate struct {
	Sandbox Sandbox
	Token   string
}

// Candidates yields those of the sandbox with this id, or with "" those of all. Pass the
// one that matches to Admit. Without the database, it has only this node's.
func (sv *Service) Candidates(ctx context.Context, id string) iter.Seq[Candidate] {
	return func(yield func(Candidate) bool) {
		var among []Sandbox
		if id == "" {
			among, _ = sv.anywhere(ctx, "")
		} else if s, err := sv.Locate(ctx, id); err == nil {
			among = []Sandbox{s}
		}
		for _, s := range among {
			for _, holder := range s.Sandbox.Holders {
				p, err := sv.cfg.Tokens.Delegated(holder)
				if err != nil {
					continue
				}
				if token, err := sv.Token(EnvdToken, s, p); err == nil && !yield(Candidate{s, token}) {
					return
				}
			}
		}
	}
}
