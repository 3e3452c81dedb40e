package cluster

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"time"

	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/secret"
	"github.com/roostvm/roost/internal/store"
)

// authorityOwner is what the authority's key is sealed for.
const authorityOwner = "cluster/authority"

// A certificate counts as long as the database lists its key, whatever any clock says. The
// second time is RFC 5280's for never.
var validFrom, validUntil = time.Unix(0, 0), time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)

// authority signs the nodes' certificates.
type authority struct {
	key         ed25519.PrivateKey
	certificate *x509.Certificate
}

func newAuthority() (a authority, err error) {
	_, a.key, _ = ed25519.GenerateKey(rand.Reader) // which does not fail
	a.certificate = &x509.Certificate{
		Subject: pkix.Name{CommonName: "roost cluster"}, IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		KeyUsage: x509.KeyUsageCertSign,
	}
	a.certificate, err = a.sign(a.certificate, a.key.Public())
	return a, err
}

func openAuthority(ctx context.Context, q *store.Queries, secrets *secret.Box) (a authority, err error) {
	row, err := q.GetCluster(ctx)
	if err != nil {
		return a, err
	}
	seed, err := secrets.Open(authorityOwner, row.AuthorityKey)
	if err != nil {
		return a, err
	}
	a.key = ed25519.NewKeyFromSeed(seed)
	a.certificate, err = parseCertificate(row.Authority)
	return a, err
}

func (a authority) sign(template *x509.Certificate, public any) (*x509.Certificate, error) {
	template.NotBefore, template.NotAfter = validFrom, validUntil
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, public, a.key)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

func (a authority) issue(node string, public any) (storedIdentity, error) {
	certificate, err := a.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: node}, DNSNames: []string{node}, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, public)
	if err != nil {
		return storedIdentity{}, err
	}
	return storedIdentity{identityFormat, encodeCertificate(certificate), encodeCertificate(a.certificate)}, nil
}

func encodeCertificate(c *x509.Certificate) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw}))
}

func parseCertificate(text string) (*x509.Certificate, error) {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return nil, errors.New("a certificate is missing")
	}
	return x509.ParseCertificate(block.Bytes)
}

// Applicant is a node that is about to found a cluster or join one.
type Applicant struct {
	Name   string `json:"name"`
	Role   Role   `json:"role"`
	Region string `json:"region"`
}

func (a Applicant) admission(key string) store.AdmitNodeParams {
	return store.AdmitNodeParams{Name: a.Name, PublicKey: key, Role: string(a.Role), Region: a.Region}
}

// Found makes a cluster in a database that has none, and returns the identity of its first
// node. It may be repeated until that is saved. With adopt, the node gets the records that were
// copied there from a single host. Without it, there must be none.
func Found(ctx context.Context, data datadir.Dir, db *store.Store, first Applicant, adopt bool) (*Identity, error) {
	key, err := ensureKey(data)
	if err != nil {
		return nil, err
	}
	secrets := secret.At(data.SecretKey())
	var issued storedIdentity
	err = db.WriteUnfenced(ctx, func(q *store.Queries) error {
		if err := found(ctx, q, secrets, first.admission(fingerprint(key.Public())), adopt); err != nil {
			return err
		}
		a, err := openAuthority(ctx, q, secrets)
		if err == nil {
			issued, err = a.issue(first.Name, key.Public())
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return issued.with(key)
}

func found(ctx context.Context, q *store.Queries, secrets *secret.Box, first store.AdmitNodeParams, adopt bool) error {
	a, err := newAuthority()
	if err != nil {
		return err
	}
	sealed, err := secrets.Seal(authorityOwner, a.key.Seed())
	if err != nil {
		return err
	}
	rows, err := q.InsertCluster(ctx, store.InsertClusterParams{Authority: encodeCertificate(a.certificate), AuthorityKey: sealed})
	if err != nil {
		return err
	} else if rows == 0 {
		if row, err := q.GetNode(ctx, first.Name); err == nil && row.PublicKey == first.PublicKey {
			return nil
		}
		return errors.New(`this database holds a cluster already; to add this host to it, run "roost node token" on one of its nodes, and here the command that it prints`)
	}
	if _, err := q.AdmitNode(ctx, first); err != nil {
		return err
	}
	if adopt {
		return q.RenameLocalNode(ctx, first.Name)
	}
	has, err := q.NodeHoldings(ctx, store.LocalNode)
	if err == nil && has != (store.NodeHoldingsRow{}) {
		err = fmt.Errorf("this database holds the records of a single host; finish their move there with %q, or use an empty database", "roost database move")
	}
	return err
}
