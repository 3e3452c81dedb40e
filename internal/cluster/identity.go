package cluster

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/roostvm/roost/internal/atomicfile"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/store"
)

const identityFormat = 1

// Identity is who a node is, and whose certificates it trusts.
type Identity struct {
	Name                   string
	key                    ed25519.PrivateKey
	certificate, authority *x509.Certificate
}

// storedIdentity has its certificates as PEM.
type storedIdentity struct {
	Format      int    `json:"format"`
	Certificate string `json:"certificate"`
	Authority   string `json:"authority"`
}

// LoadIdentity reads the identity of a node's data directory.
func LoadIdentity(data datadir.Dir) (*Identity, error) {
	var stored storedIdentity
	text, err := os.ReadFile(data.NodeIdentity())
	if err == nil {
		err = json.Unmarshal(text, &stored)
	}
	if stored.Format > identityFormat {
		return nil, fmt.Errorf("%s has format %d and this roost reads up to format %d; use the newer roost that wrote it", data.NodeIdentity(), stored.Format, identityFormat)
	}
	var key ed25519.PrivateKey
	if err == nil {
		key, err = readKey(data)
	}
	var id *Identity
	if err == nil {
		id, err = stored.with(key)
	}
	if err != nil {
		return nil, fmt.Errorf("%s belongs to a cluster, but its identity cannot be read (%w); restore %s from a backup", data, err, data.Cluster())
	}
	return id, nil
}

func (s storedIdentity) with(key ed25519.PrivateKey) (*Identity, error) {
	certificate, err := parseCertificate(s.Certificate)
	authority, authorityErr := parseCertificate(s.Authority)
	if err := errors.Join(err, authorityErr); err != nil {
		return nil, err
	}
	if fingerprint(certificate.PublicKey) != fingerprint(key.Public()) {
		return nil, errors.New("the certificate is for another key")
	}
	return &Identity{Name: certificate.Subject.CommonName, key: key, certificate: certificate, authority: authority}, nil
}

// Save makes the data directory a node's, for good.
func (id *Identity) Save(data datadir.Dir) error {
	text, err := json.MarshalIndent(storedIdentity{identityFormat, encodeCertificate(id.certificate), encodeCertificate(id.authority)}, "", "  ")
	if err == nil {
		err = atomicfile.Write(data.NodeIdentity(), text, 0o600)
	}
	if err != nil {
		return err
	}
	return data.MarkNode()
}

// ensureKey makes the node's key before anything records it, so that a founding or a join
// that breaks is recognized when it is repeated.
func ensureKey(data datadir.Dir) (ed25519.PrivateKey, error) {
	if key, err := readKey(data); !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	_, key, _ := ed25519.GenerateKey(rand.Reader) // which does not fail
	return key, writeKey(data, key)
}

func writeKey(data datadir.Dir, key ed25519.PrivateKey) error {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(err, os.MkdirAll(data.Cluster(), 0o700), atomicfile.Sync(string(data))); err != nil {
		return err
	}
	return atomicfile.Write(data.NodeKey(), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), 0o600)
}

func readKey(data datadir.Dir) (ed25519.PrivateKey, error) {
	text, err := os.ReadFile(data.NodeKey())
	if err != nil {
		return nil, err
	}
	if block, _ := pem.Decode(text); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes) // then it is no key
		if key, ok := parsed.(ed25519.PrivateKey); ok {
			return key, nil
		}
	}
	return nil, fmt.Errorf("%s holds no key", data.NodeKey())
}

// fingerprint is how the database knows a public key. It is "" for one of another kind.
func fingerprint(public any) string {
	key, ok := public.(ed25519.PublicKey)
	if !ok {
		return ""
	}
	sum := sha256.Sum256(key)
	return hex.EncodeToString(sum[:])
}

func (id *Identity) fingerprint() string { return fingerprint(id.key.Public()) }

// tlsConfig shows the authority too, which a joining node knows only by its hash.
func (id *Identity) tlsConfig() *tls.Config {
	trusted := x509.NewCertPool()
	trusted.AddCert(id.authority)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true, RootCAs: trusted, ClientCAs: trusted,
		Certificates: []tls.Certificate{{Certificate: [][]byte{id.certificate.Raw, id.authority.Raw}, PrivateKey: id.key}},
	}
}

// CheckDatabase refuses any but its own cluster's, by whose records every disk of the node
// would be an orphan. It changes nothing there.
func (id *Identity) CheckDatabase(ctx context.Context, address string) error {
	authority, err := store.PeekAuthority(ctx, address)
	if err != nil {
		return err
	}
	return id.checkAuthority(authority)
}

func (id *Identity) checkAuthority(authority string) error {
	const way = "give --database the address of this node's own, or for a new start use another data directory"
	switch authority {
	case encodeCertificate(id.authority):
		return nil
	case "":
		return fmt.Errorf("the node %s belongs to a cluster, and this database holds none; %s", id.Name, way)
	}
	return fmt.Errorf("the node %s belongs to another cluster than this database holds; %s", id.Name, way)
}
