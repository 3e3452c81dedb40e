package imagetest

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// The one account of every Registry.
const (
	Username = "robin"
	Password = "correct horse:battery"
)

// Private begins the names of the repositories that need that account.
const Private = "private/"

// Registry serves images over plain HTTP, and hands out tokens as public
// registries do.
type Registry struct {
	// Host is its address, with which a reference begins.
	Host string

	t     testing.TB
	token string

	mu        sync.Mutex
	blobs     Blobs
	tags      map[string]v1.Hash
	intercept func(http.ResponseWriter, *http.Request) bool
}

// NewRegistry serves until the test ends: on listener, or with nil on loopback.
func NewRegistry(t testing.TB, listener net.Listener) *Registry {
	t.Helper()
	if listener == nil {
		var err error
		listener, err = net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
	}
	r := &Registry{Host: listener.Addr().String(), t: t, token: rand.Text(), blobs: Blobs{}, tags: map[string]v1.Hash{}}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: r}}
	server.Start()
	t.Cleanup(server.Close)
	return r
}

// Push serves an image in a multi-platform index, under a name such as "app:1" or
// "private/app:1". It returns the reference.
func (r *Registry) Push(name string, img Image) string {
	r.t.Helper()
	blobs := Blobs{}
	return r.PushBlobs(name, blobs, blobs.AddMultiPlatform(r.t, img))
}

// PushBlobs serves blobs as they are, right or wrong, and gives top the name.
func (r *Registry) PushBlobs(name string, blobs Blobs, top v1.Descriptor) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.Copy(r.blobs, blobs)
	r.tags[name] = top.Digest
	return r.Host + "/" + name
}

// Intercept shows f each request first. It returns true if it has answered.
func (r *Registry) Intercept(f func(http.ResponseWriter, *http.Request) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intercept = f
}

func (r *Registry) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	intercept := r.intercept
	r.mu.Unlock()
	if intercept != nil && intercept(w, req) {
		return
	}
	path := strings.TrimPrefix(req.URL.Path, "/v2/")
	switch {
	case path == "/token":
		r.serveToken(w, req)
	case path == "", strings.HasPrefix(path, Private) && req.Header.Get("Authorization") != "Bearer "+r.token:
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="http://%s/token",service="test"`, req.Host))
		refuse(w, http.StatusUnauthorized, "UNAUTHORIZED", "authentication required")
	default:
		if data, ok := r.find(path); ok {
			http.ServeContent(w, req, "", time.Time{}, bytes.NewReader(data))
		} else {
			refuse(w, http.StatusNotFound, "MANIFEST_UNKNOWN", "manifest unknown")
		}
	}
}

func (r *Registry) serveToken(w http.ResponseWriter, req *http.Request) {
	switch username, password, given := req.BasicAuth(); {
	case !given:
		fmt.Fprint(w, `{"token":"anonymous"}`)
	case username == Username && password == Password:
		fmt.Fprintf(w, `{"token":%q}`, r.token)
	default:
		refuse(w, http.StatusUnauthorized, "UNAUTHORIZED", "incorrect username or password")
	}
}

func (r *Registry) find(path string) ([]byte, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	digest, err := v1.NewHash(path[strings.LastIndex(path, "/")+1:])
	if err != nil {
		digest = r.tags[strings.Replace(path, "/manifests/", ":", 1)]
	}
	data, ok := r.blobs[digest]
	return data, ok
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"errors":[{"code":%q,"message":%q}]}`, code, message)
}
