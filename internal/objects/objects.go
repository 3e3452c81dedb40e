// Package objects reads and writes a bucket of any S3 store.
package objects

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/objects/location"
)

var (
	// ErrNotFound is the error for an object that the bucket lacks.
	ErrNotFound = errors.New("no such object")
	// ErrExists is Create's error for an object that the bucket has.
	ErrExists = errors.New("the object exists")
	// ErrTooLarge is Get's error for an object that is over the limit.
	ErrTooLarge = errors.New("the object is too large")
)

// Bucket is the objects under one prefix of a bucket. Names are relative to the prefix.
type Bucket struct {
	where     location.Location
	client    minio.Core
	transport *http.Transport
}

// Info describes an object.
type Info struct {
	Name string
	Size int64
}

// Open returns the bucket at a URL that location.Parse takes. It sends no request.
func Open(url string) (*Bucket, error) { return open(url, defaultSilence) }

func open(url string, silence time.Duration) (*Bucket, error) {
	where, err := location.Parse(url)
	if err != nil {
		return nil, err
	}
	b := &Bucket{where: where, transport: newTransport(silence)}
	options := &minio.Options{
		Secure: where.Scheme != "http", Transport: b.transport, MaxRetries: 1,
		Region: cmp.Or(where.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
	}
	switch key, secret := os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY"); {
	case where.Role:
		options.Creds = credentials.NewIAM("")
	case where.Key != "":
		options.Creds = credentials.NewStaticV4(where.Key, where.Secret, "")
	case key != "" && secret != "":
		options.Creds = credentials.NewStaticV4(key, secret, os.Getenv("AWS_SESSION_TOKEN"))
	default:
		return nil, fault.New(fault.Invalid, "there are no credentials for the object store %s; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "+
			"put KEY:SECRET@ in its URL, or add ?credentials=role for the cloud instance's role", where)
	}
	if b.client.Client, err = minio.New(cmp.Or(where.Host, "s3.amazonaws.com"), options); err != nil {
		return nil, fault.New(fault.Invalid, "the object store's URL has no valid host: %v", err)
	}
	return b, nil
}

// String is the bucket's URL without credentials.
func (b *Bucket) String() string { return b.where.String() }

// Close drops the idle connections.
func (b *Bucket) Close() { b.transport.CloseIdleConnections() }

// Addresses looks up the store's addresses. It gives none for s3://, whose addresses
// change with each look-up and serve every public bucket too.
func (b *Bucket) Addresses(ctx context.Context) ([]netip.Addr, error) {
	if b.where.Host == "" {
		return nil, nil
	}
	found, err := net.DefaultResolver.LookupNetIP(ctx, "ip", b.client.EndpointURL().Hostname())
	for i, address := range found {
		found[i] = address.Unmap()
	}
	return found, b.explain(err)
}

// Put stores an object, whole or not at all. After an error, data may still be read for a while.
func (b *Bucket) Put(ctx context.Context, name string, data []byte) error {
	return b.put(ctx, name, data, minio.PutObjectOptions{})
}

// Create is Put for an object that must not exist. A store without conditional writes replaces it.
func (b *Bucket) Create(ctx context.Context, name string, data []byte) error {
	var options minio.PutObjectOptions
	options.SetMatchETagExcept("*")
	err := b.put(ctx, name, data, options)
	if errors.Is(err, errors.ErrUnsupported) {
		return b.Put(ctx, name, data)
	}
	return err
}

func (b *Bucket) put(ctx context.Context, name string, data []byte, options minio.PutObjectOptions) error {
	// The store checks one signed sum of the whole, which more stores take than signed pieces.
	options.DisableContentSha256 = true
	sum := fmt.Sprintf("%x", sha256.Sum256(data))
	return b.try(ctx, func() error {
		_, err := b.client.PutObject(ctx, b.where.Bucket, b.where.Prefix+name, bytes.NewReader(data), int64(len(data)), "", sum, options)
		return err
	})
}

// Get returns an object of at most limit bytes. It uses buffer if that is large enough.
func (b *Bucket) Get(ctx context.Context, name string, buffer []byte, limit int64) ([]byte, error) {
	data := bytes.NewBuffer(buffer)
	err := b.try(ctx, func() error {
		body, _, _, err := b.client.GetObject(ctx, b.where.Bucket, b.where.Prefix+name, minio.GetObjectOptions{})
		if err != nil {
			return err
		}
		defer body.Close()
		data.Reset()
		_, err = data.ReadFrom(io.LimitReader(body, limit+1))
		return err
	})
	if err != nil {
		return nil, err
	} else if int64(data.Len()) > limit {
		return nil, ErrTooLarge
	}
	return data.Bytes(), nil
}

// List calls each for the objects whose names start with prefix, until it returns false.
func (b *Bucket) List(ctx context.Context, prefix string, each func(Info) bool) error {
	options := minio.ListObjectsOptions{Prefix: b.where.Prefix + prefix, Recursive: true, FetchOwner: new(false)}
	return b.try(ctx, func() error {
		for found := range b.client.ListObjectsIter(ctx, b.where.Bucket, options) {
			if found.Err != nil {
				return found.Err
			}
			options.StartAfter = found.Key // for the next try
			if !strings.HasSuffix(found.Key, "/") && !each(Info{Name: strings.TrimPrefix(found.Key, b.where.Prefix), Size: found.Size}) {
				return nil
			}
		}
		return ctx.Err() // at which the client ends a list as if it were whole
	})
}

// Delete removes an object. One that is gone is fine.
func (b *Bucket) Delete(ctx context.Context, name string) error {
	err := b.try(ctx, func() error {
		return b.client.RemoveObject(ctx, b.where.Bucket, b.where.Prefix+name, minio.RemoveObjectOptions{})
	})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}
