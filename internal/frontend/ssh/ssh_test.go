package ssh

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"

	"go.uber.org/goleak"
	gossh "golang.org/x/crypto/ssh"

	"github.com/roostvm/roost/internal/auth"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newKey(t *testing.T) gossh.Signer {
	_, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	key, err := gossh.NewSignerFromKey(private)
	must(t, err)
	return key
}

// names has the names of the known keys, by fingerprint.
type names map[string]string

func (n names) add(t *testing.T, name string) gossh.Signer {
	key := newKey(t)
	n[gossh.FingerprintSHA256(key.PublicKey())] = name
	return key
}

func (n names) SSHKeysOf(fingerprint string) []auth.SSHKey {
	if n[fingerprint] == "" {
		return nil
	}
	return []auth.SSHKey{{Token: auth.Token{Principal: auth.Principal{Org: "default", Name: n[fingerprint], UserID: n[fingerprint]}}}}
}

func (n names) UseSSHKey(string, string) (auth.SSHKey, string, error) {
	return auth.SSHKey{}, "", errors.New("these tests have no machine")
}

// configFor serves the user name roost with a command that says who runs it.
func configFor(t *testing.T, keys names) Config {
	return Config{
		HostKey: newKey(t), Keys: keys, Log: slog.New(slog.DiscardHandler),
		Commands: func(ctx context.Context, c Command) int {
			switch c.Line {
			case "wait":
				<-ctx.Done()
			case "yes":
				for {
					if _, err := io.WriteString(c.Stdout, "y\n"); err != nil {
						return 0
					}
				}
			}
			fmt.Fprint(c.Stdout, c.Caller.Principal.Name, " ", len(c.Env))
			return 0
		},
	}
}

func serve(t *testing.T, cfg Config) *Server {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	s := Start(l, cfg)
	t.Cleanup(s.Close)
	return s
}

func clientConfig(s *Server, methods ...gossh.AuthMethod) *gossh.ClientConfig {
	return &gossh.ClientConfig{User: commandUser, Auth: methods, HostKeyCallback: gossh.FixedHostKey(s.cfg.HostKey.PublicKey())}
}

func connect(t *testing.T, s *Server, keys ...gossh.Signer) *gossh.Client {
	t.Helper()
	c, err := gossh.Dial("tcp", s.listener.Addr().String(), clientConfig(s, gossh.PublicKeys(keys...)))
	must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func whoRuns(t *testing.T, c *gossh.Client) string {
	t.Helper()
	session, err := c.NewSession()
	must(t, err)
	out, err := session.Output("whoami")
	must(t, err)
	return string(out)
}

// borrowed offers a public key, and signs with another.
type borrowed struct {
	gossh.Signer
	public gossh.PublicKey
	// format, if set, is one that the server turns down without ending the handshake.
	format string
}

func (b borrowed) PublicKey() gossh.PublicKey { return b.public }

func (b borrowed) Sign(rand io.Reader, data []byte) (*gossh.Signature, error) {
	signature, err := b.Signer.Sign(rand, data)
	if err == nil && b.format != "" {
		signature.Format = b.format
	}
	return signature, err
}

func TestOnlyTheKeyThatSignedCounts(t *testing.T) {
	keys := names{}
	admin, visitor := keys.add(t, "admin"), keys.add(t, "visitor")
	s := serve(t, configFor(t, keys))
	if got := whoRuns(t, connect(t, s, borrowed{visitor, admin.PublicKey(), "unknown"}, visitor)); got != "visitor 0" {
		t.Errorf("after offering another's key, the client is %q", got)
	}
	for name, method := range map[string]gossh.AuthMethod{
		"another's key":  gossh.PublicKeys(borrowed{Signer: visitor, public: admin.PublicKey()}),
		"an unknown key": gossh.PublicKeys(newKey(t)),
		"a password":     gossh.Password(""),
	} {
		if c, err := gossh.Dial("tcp", s.listener.Addr().String(), clientConfig(s, method)); err == nil {
			c.Close()
			t.Errorf("%s lets a client in", name)
		}
	}
}

func TestAttemptsAllowForAFullAgentAndAreBounded(t *testing.T) {
	keys := names{}
	own := keys.add(t, "own")
	s := serve(t, configFor(t, keys))
	var others []gossh.Signer
	for range 3 * maxAuthTries {
		others = append(others, newKey(t))
	}
	if c, err := gossh.Dial("tcp", s.listener.Addr().String(), clientConfig(s, gossh.PublicKeys(append(others, own)...))); err == nil {
		c.Close()
		t.Errorf("a client may try %d keys", len(others))
	}
	connect(t, s, append(others[:maxAuthTries], own)...)
}

func TestSilentStrangersLockNobodyOut(t *testing.T) {
	keys := names{}
	key := keys.add(t, "own")
	s := serve(t, configFor(t, keys))
	var first net.Conn
	for range maxStrangers {
		conn, err := net.Dial("tcp", s.listener.Addr().String())
		must(t, err)
		defer conn.Close()
		if _, err = conn.Read(make([]byte, 1)); first == nil {
			first = conn
		}
		must(t, err)
	}
	if got := whoRuns(t, connect(t, s, key)); got != "own 0" {
		t.Errorf("got %q", got)
	}
	if _, err := io.Copy(io.Discard, first); err != nil {
		t.Errorf("the oldest stranger was not let go in good order: %v", err)
	}
}

func TestRequestsAreAnsweredAndBounded(t *testing.T) {
	keys := names{}
	key := keys.add(t, "own")
	c := connect(t, serve(t, configFor(t, keys)), key)
	for _, kind := range []string{"keepalive@openssh.com", "unknown", "tcpip-forward"} {
		if ok, _, err := c.SendRequest(kind, true, nil); ok || err != nil {
			t.Errorf("%s: got %v, %v; want a refusal", kind, ok, err)
		}
	}
	session, err := c.NewSession()
	must(t, err)
	for _, kind := range []string{"x11-req", "pty-req", "env", "exec", "subsystem", "window-change", "signal"} {
		if ok, err := session.SendRequest(kind, true, []byte{0xff}); ok || err != nil {
			t.Errorf("a malformed %s: got %v, %v; want a refusal", kind, ok, err)
		}
	}
	must(t, session.Setenv("A", strings.Repeat("a", maxEnvBytes/2)))
	for name, value := range map[string]string{"B": strings.Repeat("b", maxEnvBytes/2), "C=D": "e", "": "f", "G": "\x00"} {
		if session.Setenv(name, value) == nil {
			t.Errorf("the variable %q was taken", name)
		}
	}
	if out, err := session.Output("whoami"); err != nil || string(out) != "own 1" {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestChannelsAreBounded(t *testing.T) {
	keys := names{}
	key, second, others := keys.add(t, "own"), keys.add(t, "own"), keys.add(t, "other")
	s := serve(t, configFor(t, keys))
	wantFull := func(c *gossh.Client, words string) {
		t.Helper()
		_, err := c.NewSession()
		if refusal, ok := errors.AsType[*gossh.OpenChannelError](err); !ok || refusal.Reason != gossh.ResourceShortage || !strings.Contains(refusal.Message, words) {
			t.Errorf("one channel too many gives %v", err)
		}
	}
	var full []*gossh.Client
	for range maxPerHolder / maxChannels {
		c := connect(t, s, key)
		full = append(full, c)
		for range maxChannels {
			_, err := c.NewSession()
			must(t, err)
		}
		wantFull(c, "this connection has 256")
	}
	wantFull(connect(t, s, second), "you have 2048")
	if got := whoRuns(t, connect(t, s, others)); got != "other 0" {
		t.Errorf("another user got %q", got)
	}
	for _, c := range full {
		c.Close()
	}
	if s.Close(); len(s.shares.open) != 0 {
		t.Errorf("%v are still counted", s.shares.open)
	}
}

func TestAClientThatIsCutOffStartsNothing(t *testing.T) {
	keys := names{}
	key, cfg := keys.add(t, "own"), configFor(t, keys)
	cfg.Commands = func(context.Context, Command) int {
		t.Error("the command was run")
		return 0
	}
	s := serve(t, cfg)
	session, err := connect(t, s, key).NewSession()
	must(t, err)
	s.stop(errStopping)
	if session.Run("whoami") == nil {
		t.Error("the session ended well")
	}
}

func TestACommandLearnsThatNobodyReads(t *testing.T) {
	keys := names{}
	key := keys.add(t, "own")
	session, err := connect(t, serve(t, configFor(t, keys)), key).NewSession()
	must(t, err)
	must(t, session.Start("yes"))
	_, err = session.SendRequest("eow@openssh.com", false, nil)
	must(t, err)
	must(t, session.Wait())
}

func TestCloseSaysWhy(t *testing.T) {
	keys := names{}
	key := keys.add(t, "own")
	s := serve(t, configFor(t, keys))
	session, err := connect(t, s, key).NewSession()
	must(t, err)
	var said strings.Builder
	session.Stderr = &said
	must(t, session.Start("wait"))
	s.Close()
	if err := session.Wait(); err == nil || !strings.Contains(said.String(), "roost: the server is shutting down") {
		t.Errorf("got %v and %q", err, &said)
	}
}
