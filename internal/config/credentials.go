package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/roostvm/roost/internal/atomicfile"
)

// Login is a token that "roost login" keeps, for one organization of one server.
type Login struct {
	URL   string `json:"url"`
	Org   string `json:"org"`
	Token string `json:"token"`
	// Pasted is set if the token was given to login, and not issued for it.
	Pasted bool `json:"pasted,omitempty"`
	// Operator is set if the token can act in other organizations too.
	Operator  bool      `json:"operator,omitempty"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// Expired goes by this computer's clock.
func (l Login) Expired() bool { return !l.ExpiresAt.IsZero() && time.Now().After(l.ExpiresAt) }

// Credentials is a user's file of logins.
type Credentials struct {
	// Path is "" for a user with no home.
	Path string `json:"-"`
	// Logins has the latest first.
	Logins []Login `json:"logins"`
}

// ReadCredentials reads this user's file, which need not exist.
func ReadCredentials() (*Credentials, error) {
	c := &Credentials{Path: os.Getenv("ROOST_CREDENTIALS")}
	if dir, err := os.UserConfigDir(); err == nil {
		c.Path = cmp.Or(c.Path, filepath.Join(dir, "roost", "credentials.json"))
	}
	data, err := os.ReadFile(c.Path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0 {
		return c, nil
	} else if err != nil {
		return c, fmt.Errorf("read your logins: %w", err)
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err == nil {
		err = json.Unmarshal(data, c)
	}
	if err != nil { // its text may quote a token
		return c, fmt.Errorf("%s is not the JSON that roost login writes; mend it, or delete it and run: roost login URL", c.Path)
	}
	return c, nil
}

// For returns the logins to a server, the latest first.
func (c *Credentials) For(address string) []Login {
	return slices.DeleteFunc(slices.Clone(c.Logins), func(l Login) bool { return !SameServer(l.URL, address) })
}

// Keep saves a login as the latest. It returns the one that it replaces, if any.
func (c *Credentials) Keep(login Login) (replaced Login, _ error) {
	c.Logins = slices.DeleteFunc(c.Logins, func(l Login) bool {
		same := SameServer(l.URL, login.URL) && l.Org == login.Org
		if same {
			replaced = l
		}
		return same
	})
	c.Logins = slices.Insert(c.Logins, 0, login)
	return replaced, c.Save()
}

// Forget removes a login from the file.
func (c *Credentials) Forget(login Login) error {
	c.Logins = slices.DeleteFunc(c.Logins, func(l Login) bool { return l.URL == login.URL && l.Token == login.Token })
	return c.Save()
}

// Save writes the file, for its owner alone.
func (c *Credentials) Save() error {
	if c.Path == "" {
		return errors.New("you have no home directory to keep a login in; set ROOST_CREDENTIALS to a file")
	}
	// The rename would replace a link, or a device such as /dev/null.
	path := c.Path
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file that can keep a login; set ROOST_CREDENTIALS to one", c.Path)
	}
	data, err := json.MarshalIndent(Credentials{Logins: append([]Login{}, c.Logins...)}, "", "  ")
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err == nil {
		err = atomicfile.Write(path, append(data, '\n'), 0o600)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w; ROOST_CREDENTIALS can name another file", c.Path, err)
	}
	return nil
}
