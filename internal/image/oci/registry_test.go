package oci

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image/imagetest"
	"github.com/roostvm/roost/internal/testnet"
)

var account = Credentials{Username: imagetest.Username, Password: imagetest.Password}

func TestCredentials(t *testing.T) {
	registry := imagetest.NewRegistry(t, nil)
	private := registry.Push(imagetest.Private+"app:1", sample())

	// The host's own must count for nothing.
	dir := t.TempDir()
	t.Setenv("DOCKER_CONFIG", dir)
	config := fmt.Sprintf(`{"auths":{%q:{"username":%q,"password":%q}}}`, registry.Host, account.Username, account.Password)
	must(t, os.WriteFile(dir+"/config.json", []byte(config), 0o600))

	want(t, sampleFiles)(pull(t, Remote{Reference: private, Credentials: account}))
	wantFault(t, fault.Forbidden, "without credentials")(pull(t, Remote{Reference: private}))
	wantFault(t, fault.Forbidden, "refuses these credentials")(pull(t, Remote{Reference: private, Credentials: Credentials{Username: "a", Password: "b"}}))
	if printed := fmt.Sprintf("%+v", Remote{Credentials: account}); strings.Contains(printed, account.Password) {
		t.Errorf("options print as %s", printed)
	}
}

func TestBasicAuthentication(t *testing.T) {
	registry := imagetest.NewRegistry(t, nil)
	registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if _, password, _ := r.BasicAuth(); password == account.Password {
			return false
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
		return true
	})
	reference := registry.Push("app:1", sample())
	want(t, sampleFiles)(pull(t, Remote{Reference: reference, Credentials: account}))
	wantFault(t, fault.Forbidden, "without credentials")(pull(t, Remote{Reference: reference}))
}

func TestReferences(t *testing.T) {
	registry, blobs := imagetest.NewRegistry(t, nil), imagetest.Blobs{}
	top := blobs.AddMultiPlatform(t, sample())
	registry.PushBlobs("team/app:latest", blobs, top)
	repository, digest := registry.Host+"/team/app", "@"+top.Digest.String()
	for _, suffix := range []string{"", ":latest", digest, ":ignored" + digest} {
		want(t, sampleFiles)(pull(t, Remote{Reference: repository + suffix}))
	}
	wantFault(t, fault.NotFound, "does not have "+repository+":2")(pull(t, Remote{Reference: repository + ":2"}))
	wantFault(t, fault.Invalid, `leave out "http://"`)(pull(t, Remote{Reference: "http://" + repository}))
	for _, suffix := range []string{"/App", ":a b", "@sha256:12", "/../other", "/./x"} {
		wantFault(t, fault.Invalid, "not an image's reference")(pull(t, Remote{Reference: repository + suffix}))
	}

	blobs[top.Digest] = blobs[blobs.Add(t, single("other")).Digest]
	registry.PushBlobs("team/app:latest", blobs, top)
	wantFault(t, fault.Invalid, "does not match its digest")(pull(t, Remote{Reference: repository + digest}))
}

func TestARedirectGetsNoCredentials(t *testing.T) {
	registry, storage := imagetest.NewRegistry(t, nil), imagetest.NewRegistry(t, nil)
	storage.Push("app:1", sample())
	var served atomic.Int32
	storage.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if served.Add(1); r.Header.Get("Authorization") != "" {
			t.Errorf("the storage got %q", r.Header.Get("Authorization"))
		}
		return false
	})
	registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		_, digest, isBlob := strings.Cut(r.URL.Path, "/blobs/")
		if isBlob {
			http.Redirect(w, r, "http://"+storage.Host+"/v2/app/blobs/"+digest, http.StatusTemporaryRedirect)
		}
		return isBlob
	})
	want(t, sampleFiles)(pull(t, Remote{Reference: registry.Push(imagetest.Private+"app:1", sample()), Credentials: account}))
	if served.Load() != 3 {
		t.Errorf("the storage served %d blobs", served.Load())
	}
}

// onLayer serves an image of one layer, and lets f answer for that layer.
func onLayer(t *testing.T, f func(w http.ResponseWriter, r *http.Request, layer []byte, try int32) bool) *Registry {
	t.Helper()
	registry, blobs := imagetest.NewRegistry(t, nil), imagetest.Blobs{}
	top := blobs.Add(t, single("1"))
	layer := manifestOf(t, blobs, top).Layers[0].Digest
	var tries atomic.Int32
	registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		return strings.HasSuffix(r.URL.Path, layer.Hex) && f(w, r, blobs[layer], tries.Add(1))
	})
	r, err := NewRegistry(Remote{Reference: registry.PushBlobs("app:1", blobs, top)})
	must(t, err)
	return r
}

func sendHalf(w http.ResponseWriter, layer []byte) {
	w.Header().Set("Content-Length", fmt.Sprint(len(layer)))
	_, _ = w.Write(layer[:len(layer)/2])
	_ = http.NewResponseController(w).Flush()
}

func TestDownloadsResume(t *testing.T) {
	t.Parallel()
	for _, ranges := range []bool{true, false} {
		r := onLayer(t, func(w http.ResponseWriter, r *http.Request, layer []byte, try int32) bool {
			switch {
			case try == 1 && ranges:
				sendHalf(w, layer)
			case try == 1:
				sendHalf(w, layer)
				<-r.Context().Done()
			case try == 2:
				w.WriteHeader(http.StatusBadGateway)
			case r.Header.Get("Range") != fmt.Sprintf("bytes=%d-", len(layer)/2):
				w.WriteHeader(http.StatusBadRequest)
			case ranges:
				return false
			default:
				_, _ = w.Write(layer)
			}
			return true
		})
		if !ranges {
			r.link.stall = time.Second
		}
		want(t, "f=1")(pullFrom(t.Context(), t, r))
	}
}

func TestARegistryThatKeepsFailing(t *testing.T) {
	t.Parallel()
	r := onLayer(t, func(w http.ResponseWriter, r *http.Request, _ []byte, _ int32) bool {
		if r.URL.RawQuery != "" {
			panic(http.ErrAbortHandler)
		}
		http.Redirect(w, r, r.URL.Path+"?signature=secret", http.StatusFound)
		return true
	})
	got, err := pullFrom(t.Context(), t, r)
	wantFault(t, fault.Unavailable, "cannot pull from 127.0.0.1")(got, err)
	if strings.Contains(fmt.Sprint(err), "secret") {
		t.Errorf("the error shows a signed URL: %v", err)
	}
}

func TestCancellingAPull(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	r := onLayer(t, func(w http.ResponseWriter, r *http.Request, layer []byte, _ int32) bool {
		sendHalf(w, layer)
		cancel()
		<-r.Context().Done()
		return true
	})
	if _, err := pullFrom(ctx, t, r); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestOddAnswers(t *testing.T) {
	for _, c := range []struct {
		path   string
		status int
		body   string
		kind   fault.Kind
		words  string
	}{
		{"/v2/", http.StatusNotFound, "<html>", fault.Invalid, "not a container registry"},
		{"/manifests/1", http.StatusOK, "<html>", fault.Invalid, "malformed"},
		{"/manifests/1", http.StatusOK, strings.Repeat(" ", 5<<20), fault.TooLarge, "4 MiB"},
		{"/manifests/1", http.StatusTooManyRequests, `{"errors":[{"message":"slow\u001b[2J\ndown"}]}`, fault.Unavailable, "rate of pulls (slow [2J down)"},
	} {
		registry := imagetest.NewRegistry(t, nil)
		registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			if !strings.HasSuffix(r.URL.Path, c.path) {
				return false
			}
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
			return true
		})
		wantFault(t, c.kind, c.words)(pull(t, Remote{Reference: registry.Push("app:1", sample())}))
	}
}

func TestPlainHTTPNeedsTheFlag(t *testing.T) {
	network := testnet.New(t)
	pullThrough := func(remote Remote) (string, error) {
		r, err := NewRegistry(remote)
		must(t, err)
		r.link.DialContext, r.link.Proxy = network.DialContext, nil
		return pullFrom(t.Context(), t, r)
	}
	// The library would allow it for a private address.
	for _, address := range []string{"198.51.100.7:5000", "10.1.2.3:5000"} {
		registry := imagetest.NewRegistry(t, network.Listen(address))
		var reached atomic.Bool
		registry.Intercept(func(http.ResponseWriter, *http.Request) bool { reached.Store(true); return false })
		remote := Remote{Reference: registry.Push(imagetest.Private+"app:1", sample()), Credentials: account}
		wantFault(t, fault.Invalid, "--plain-http")(pullThrough(remote))
		if reached.Load() {
			t.Errorf("%s got a request in plain HTTP", address)
		}
		remote.PlainHTTP = true
		want(t, sampleFiles)(pullThrough(remote))
	}
	wantFault(t, fault.Unavailable, "connection refused")(pullThrough(Remote{Reference: "10.1.2.3:5001/app:1"}))
}

func TestTLS(t *testing.T) {
	registry := imagetest.NewRegistry(t, nil)
	registry.Push("app:1", sample())
	registry.Intercept(func(_ http.ResponseWriter, r *http.Request) bool { return r.URL.Path == "/v2/" })
	server := httptest.NewTLSServer(registry)
	defer server.Close()
	remote := Remote{Reference: server.Listener.Addr().String() + "/app:1"}
	wantFault(t, fault.Invalid, "is not trusted")(pull(t, remote))

	r, err := NewRegistry(remote)
	must(t, err)
	r.link.TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig
	want(t, sampleFiles)(pullFrom(t.Context(), t, r))
}

// These rules are tested with no packet sent.
func TestWhereARegistryMaySendThePull(t *testing.T) {
	for _, c := range []struct {
		registry, to string
		allowed      bool
	}{
		{"registry.test", "https://storage.test/", true},
		{"registry.test", "http://registry.test/", false},
		{"registry.test", "http://127.0.0.1:5000/", false},
		{"localhost.test", "http://localhost.test/", false},
		{"localhost:5000", "http://[::1]:5001/", true},
		{"localhost:5000", "http://storage.test/", false},
		{"registry.test", "https://169.254.7.7/", false},
		{"registry.test", "https://[fe80::7%25eth0]:5000/", false},
	} {
		to, err := url.Parse(c.to)
		must(t, err)
		if err := newLink(c.registry, Remote{}).checkURL(to); (err == nil) != c.allowed {
			t.Errorf("from %s to %s: got %v", c.registry, c.to, err)
		}
	}
	for address, allowed := range map[string]bool{"10.1.2.3:443": true, "169.254.7.7:443": false, "[::ffff:169.254.7.7]:443": false, "[fe80::7%eth0]:443": false} {
		if err := checkAddress(address); (err == nil) != allowed {
			t.Errorf("%s: got %v", address, err)
		}
	}
}
