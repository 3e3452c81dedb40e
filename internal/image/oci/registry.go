package oci

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image/rootfs"
)

const (
	maxReference = 512
	// signInTimeout bounds the first contact, with the exchange for a token.
	signInTimeout = time.Minute
)

var manifestTypes = strings.Join([]string{
	string(types.OCIImageIndex), string(types.OCIManifestSchema1), string(types.DockerManifestList), string(types.DockerManifestSchema2),
}, ", ")

// Credentials sign in to a registry. The zero value is nobody.
type Credentials struct {
	Username string `json:"username,omitempty"`
	Password string `json:"password,omitempty"`
	// IdentityToken is exchanged for a token, and RegistryToken is one.
	IdentityToken string `json:"identity_token,omitempty"`
	RegistryToken string `json:"registry_token,omitempty"`
}

// String keeps credentials out of whatever prints them by mistake.
func (Credentials) String() string { return "(credentials)" }

func (c Credentials) authenticator() authn.Authenticator {
	if c == (Credentials{}) {
		return authn.Anonymous
	}
	return authn.FromConfig(authn.AuthConfig{Username: c.Username, Password: c.Password, IdentityToken: c.IdentityToken, RegistryToken: c.RegistryToken})
}

// Remote is an image in a registry.
type Remote struct {
	// Reference is written as for "docker pull".
	Reference string
	// Credentials are the only ones used: the host's own are never looked for.
	Credentials Credentials
	// PlainHTTP lets a registry that is not on loopback do without TLS.
	PlainHTTP bool
	// Confined, if set, makes every connection, and its Control judges each address.
	// Otherwise the pull reaches what the host does, through the host's proxy.
	Confined *net.Dialer
}

// Registry is a session with the registry of one image.
type Registry struct {
	remote Remote
	ref    name.Reference
	link   *link
	client *http.Client
}

// NewRegistry checks the reference, and sends nothing.
func NewRegistry(remote Remote) (*Registry, error) {
	if scheme, _, ok := strings.Cut(remote.Reference, "://"); ok {
		return nil, fault.New(fault.Invalid, "a reference is not a URL; leave out %.20q", scheme+"://")
	}
	ref, err := name.ParseReference(remote.Reference)
	if err != nil || len(remote.Reference) > maxReference || !fs.ValidPath(ref.Context().RepositoryStr()) {
		// The text is not repeated, since it may hold a password.
		return nil, fault.New(fault.Invalid, "that is not an image's reference; write [REGISTRY/]REPOSITORY[:TAG][@sha256:DIGEST], with the repository in lower case")
	}
	link := newLink(ref.Context().RegistryStr(), remote)
	if link.plainAnywhere || link.plainOnLoopback {
		if ref, err = name.ParseReference(remote.Reference, name.Insecure); err != nil {
			return nil, err
		}
	}
	return &Registry{remote: remote, ref: ref, link: link}, nil
}

// Close drops the connections.
func (r *Registry) Close() { r.link.CloseIdleConnections() }

// Image finds the image for this host. It also returns the whole reference, with
// the digest that it has at this moment.
func (r *Registry) Image(ctx context.Context, limits rootfs.Limits) (img *Image, pinned string, err error) {
	if err := r.signIn(ctx); err != nil {
		return nil, "", err
	}
	body := r.download(ctx, "manifests/"+r.ref.Identifier())
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, maxDocument+1))
	if err != nil {
		return nil, "", err
	}
	top := blob{size: int64(len(data)), open: func(context.Context) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }}
	pinned = r.ref.Name()
	if _, byDigest := r.ref.(name.Digest); byDigest {
		top.digest, err = v1.NewHash(r.ref.Identifier())
	} else {
		top.digest, _, err = v1.SHA256(bytes.NewReader(data))
		pinned += "@" + top.digest.String()
	}
	if err != nil {
		return nil, "", fault.New(fault.Invalid, "the reference's digest is malformed: %v", err)
	}
	var doc document
	if err := top.decode(ctx, &doc); err != nil {
		return nil, "", within("the manifest", err)
	}
	img, err = follow(ctx, r, doc, limits)
	return img, pinned, err
}

func (r *Registry) signIn(ctx context.Context) error {
	bounded, cancel := context.WithTimeout(ctx, signInTimeout)
	defer cancel()
	repository := r.ref.Context()
	signed, err := transport.NewWithContext(bounded, repository.Registry, r.remote.Credentials.authenticator(),
		transport.NewUserAgent(r.link, "roost"), []string{repository.Scope(transport.PullScope)})
	if err != nil {
		if untrusted := r.link.untrusted.Load(); untrusted != nil {
			err = untrusted
		} else if r.link.refused.Load() {
			err = errConfined
		}
		if e, ok := errors.AsType[*transport.Error](err); ok && e.StatusCode == http.StatusNotFound {
			return fault.New(fault.Invalid, "%s is not a container registry", repository.RegistryStr())
		}
		return r.explain(ctx, err)
	}
	r.client = &http.Client{Transport: signed, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		// net/http would pass it on to a subdomain or another port. The registry's own gets it anew.
		next.Header.Del("Authorization")
		if len(via) >= 10 {
			return errors.New("too many redirects")
		}
		return nil
	}}
	return nil
}

func (r *Registry) manifest(d v1.Descriptor) blob { return r.blobAt("manifests/", d) }

// blob ignores the other places that a descriptor may offer.
func (r *Registry) blob(d v1.Descriptor) blob { return r.blobAt("blobs/", d) }

func (r *Registry) blobAt(dir string, d v1.Descriptor) blob {
	return blob{size: d.Size, digest: d.Digest, open: func(ctx context.Context) (io.ReadCloser, error) {
		return r.download(ctx, dir+d.Digest.String()), nil
	}}
}

// get asks for what is at a path below the repository, from an offset on.
func (r *Registry) get(ctx context.Context, path string, offset int64) (io.ReadCloser, error) {
	repository := r.ref.Context()
	// The transport changes the scheme to the one that the registry answered on.
	url := "https://" + repository.RegistryStr() + "/v2/" + repository.RepositoryStr() + "/" + path
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(path, "manifests/") {
		request.Header.Set("Accept", manifestTypes)
	}
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	response, err := r.client.Do(request)
	if err != nil {
		return nil, err
	}
	err = transport.CheckError(response, http.StatusOK, http.StatusPartialContent)
	if err == nil && response.StatusCode == http.StatusOK {
		_, err = io.CopyN(io.Discard, response.Body, offset)
	}
	if err != nil {
		response.Body.Close()
		return nil, err
	}
	return response.Body, nil
}
